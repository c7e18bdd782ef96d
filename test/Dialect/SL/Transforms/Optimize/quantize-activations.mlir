// RUN: sl-opt %s --sl-quantize-activations | FileCheck %s --check-prefix=EXACT
// RUN: sl-opt %s --sl-quantize-activations=activations=int8 | FileCheck %s
// RUN: not sl-opt %s --sl-quantize-activations=activations=mxfp8 2>&1 | FileCheck %s --check-prefix=MXFP8

!w = !sl.scaled<8x48, #sl.format<nvfp4>, scales = #sl.layout<row_major>>

// EXACT-NOT: sl.quantize
// MXFP8: K = 48 is no multiple of 32; use --activations=int8
// CHECK: %[[X:.+]] = sl.quantize %arg0 rule = nearest {{.*}}<si8, scales = [f32 per [1, 16]]>
// CHECK-NEXT: sl.dot %[[X]], %arg1
// CHECK-NEXT: sl.dot %arg0, %arg0
func.func @f(%x: tensor<4x48xf32>, %w: !w) {
  %0 = sl.dot %x, %w acc f32 : tensor<4x48xf32>, !w -> tensor<4x8xf32>
  %1 = sl.dot %x, %x acc f32 : tensor<4x48xf32>, tensor<4x48xf32> -> tensor<4x4xf32>
  return
}
