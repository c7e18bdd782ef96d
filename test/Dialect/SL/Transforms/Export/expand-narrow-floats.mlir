// RUN: sl-opt %s --sl-expand-narrow-floats | FileCheck %s --implicit-check-not=arith.extf --implicit-check-not=arith.truncf

// The product is rounded to bf16 before it is widened again.
// CHECK-LABEL: @f
// CHECK: arith.bitcast %arg0 : bf16 to i16
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.trunci {{.*}} to i16
// CHECK: arith.shli
func.func @f(%x: bf16) -> f32 {
  %0 = arith.mulf %x, %x : bf16
  %1 = arith.extf %0 : bf16 to f32
  return %1 : f32
}

// f32 needs no expansion, and a tensor is no scalar.
// CHECK-LABEL: @wide_scalars_and_tensors_stay
// CHECK-NEXT: %[[X:.+]] = arith.mulf %arg0, %arg0 : f32
// CHECK-NEXT: %[[T:.+]] = arith.mulf %arg1, %arg1 : tensor<4xbf16>
// CHECK-NEXT: return %[[X]], %[[T]]
func.func @wide_scalars_and_tensors_stay(%x: f32, %t: tensor<4xbf16>) -> (f32, tensor<4xbf16>) {
  %0 = arith.mulf %x, %x : f32
  %1 = arith.mulf %t, %t : tensor<4xbf16>
  return %0, %1 : f32, tensor<4xbf16>
}
