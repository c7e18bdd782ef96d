// RUN: sl-opt %s --sl-expand-narrow-floats | FileCheck %s --implicit-check-not=arith.extf --implicit-check-not=arith.truncf

// The product is rounded to bf16 before it is widened again.
// CHECK: arith.bitcast %arg0 : bf16 to i16
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.trunci {{.*}} to i16
// CHECK: arith.shli
func.func @f(%x: bf16) -> f32 {
  %0 = arith.mulf %x, %x : bf16
  %1 = arith.extf %0 : bf16 to f32
  return %1 : f32
}
