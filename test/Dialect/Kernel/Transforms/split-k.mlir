// RUN: sl-opt %s --kernel-choose-tiles --kernel-split-k | FileCheck %s
// A dot is split once.
// RUN: sl-opt %s --kernel-choose-tiles --kernel-split-k --kernel-split-k | FileCheck %s

!bytes = !sl.scaled<128x4096, #sl.format<si8>>
!blocks = !sl.scaled<128x4096, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!y = tensor<128x128xf32>

module attributes {kernel.target = #kernel.target<"gfx906">} {
  // The epilogue and its operand go to the second launch. Integer sums stay exact until then.
  // CHECK-LABEL: @integers
  // CHECK-NEXT: %[[PARTS:.*]] = kernel.launch @dl_dot4(%arg0, %arg0) config {acc = f32, splits = 8 : i64}
  // CHECK-SAME:     tile [128, 128] grid <8x128x128 by 1x128x128> {{.*}} -> tensor<8x128x128xi32>
  // CHECK-NEXT: %[[Y:.*]] = kernel.launch @finish_split_dot(%arg0, %arg0, %[[PARTS]], %arg1) epilogue @add
  // CHECK-NEXT: return %[[Y]]
  func.func @integers(%x: !bytes, %bias: tensor<1x128xf32>) -> !y {
    %y = kernel.launch @dl_dot4(%x, %x, %bias) epilogue @add config {acc = f32}
        : (!bytes, !bytes, tensor<1x128xf32>) -> !y
    return %y : !y
  }

  // With a scale for each block, they are floats.
  // CHECK-LABEL: @blocks
  // CHECK-NEXT: @dl_dot4{{.*}} -> tensor<8x128x128xf32>
  func.func @blocks(%x: !blocks) -> !y {
    %y = kernel.launch @dl_dot4(%x, %x) config {acc = f32} : (!blocks, !blocks) -> !y
    return %y : !y
  }

  // Enough blocks, a short K, and a kernel that cannot split.
  // CHECK-LABEL: @stays
  // CHECK-NOT: splits
  func.func @stays(%tall: tensor<1024x4096xf32>, %short: tensor<128x512xf32>, %x: !bytes)
      -> (tensor<1024x1024xf32>, !y, !y) {
    %0 = kernel.launch @dl_fma(%tall, %tall) config {acc = f32}
        : (tensor<1024x4096xf32>, tensor<1024x4096xf32>) -> tensor<1024x1024xf32>
    %1 = kernel.launch @dl_fma(%short, %short) config {acc = f32} : (tensor<128x512xf32>, tensor<128x512xf32>) -> !y
    %2 = kernel.launch @naive_dot(%x, %x) config {acc = f32} : (!bytes, !bytes) -> !y
    return %0, %1, %2 : tensor<1024x1024xf32>, !y, !y
  }

  // CHECK-LABEL: @kept_whole
  // CHECK-NEXT: @dl_dot4{{.*}} splits = 1 {{.*}} -> tensor<128x128xf32>
  // CHECK-NEXT: return
  func.func @kept_whole(%x: !bytes) -> !y {
    %y = kernel.launch @dl_dot4(%x, %x) config {acc = f32, splits = 1} : (!bytes, !bytes) -> !y
    return %y : !y
  }

  func.func private @add(%sum: f32, %bias: f32) -> f32 attributes {kernel.outlined} {
    %0 = arith.addf %sum, %bias : f32
    return %0 : f32
  }
}
