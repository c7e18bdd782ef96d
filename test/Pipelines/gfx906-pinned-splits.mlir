// RUN: sl-opt %s --sl-pipeline=target=gfx906 --sl-kernel-pipeline=target=gfx906 | FileCheck %s

// A pinned split becomes two launches, and the epilogue goes with the second.
// CHECK: %[[PARTS:.*]] = kernel.launch @dl_dot2{{.*}} splits = 3 {{.*}} -> tensor<3x128x256xf32>
// CHECK: kernel.launch @finish_split_dot({{.*}}, %[[PARTS]]) epilogue @{{.*}} config {acc = f32}
func.func @main(%x: tensor<128x1024xf16>, %w: tensor<256x1024xf16>) -> tensor<128x256xf32> {
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1]
      {sl.kernel = "dl_dot2", sl.tile = [64, 128], sl.splits = 3}
      : (tensor<128x1024xf16>, tensor<256x1024xf16>) -> tensor<128x256xf32>
  %z = stablehlo.negate %y : tensor<128x256xf32>
  return %z : tensor<128x256xf32>
}
