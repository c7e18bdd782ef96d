// RUN: sl-opt %s --sl-widen-reductions | FileCheck %s

// CHECK-LABEL: @sum
// CHECK: %[[ZERO:.*]] = arith.constant dense<0.000000e+00> : tensor<f32>
// CHECK: linalg.generic {{.*}} outs(%[[ZERO]] : tensor<f32>)
// CHECK: arith.extf
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf {{.*}} : f32 to bf16
func.func @sum(%x: tensor<1024xbf16>) -> tensor<bf16> {
  %zero = arith.constant dense<0.0> : tensor<bf16>
  %sum = linalg.reduce {arith.addf} ins(%x : tensor<1024xbf16>) outs(%zero : tensor<bf16>) dimensions = [0]
  return %sum : tensor<bf16>
}

// A maximum rounds nothing.
// CHECK-LABEL: @maximum
// CHECK-NOT: f32
func.func @maximum(%x: tensor<1024xbf16>, %start: tensor<bf16>) -> tensor<bf16> {
  %most = linalg.reduce {arith.maximumf} ins(%x : tensor<1024xbf16>) outs(%start : tensor<bf16>) dimensions = [0]
  return %most : tensor<bf16>
}
