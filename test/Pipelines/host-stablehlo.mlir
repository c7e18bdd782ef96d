// RUN: sl-opt %s --sl-host-pipeline=exit=linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @pure
// CHECK-NOT: stablehlo
// CHECK: linalg.generic
// CHECK-NOT: stablehlo
func.func @pure(%x: tensor<4x8xf32>) -> tensor<4x4xf32> {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @mixed
// CHECK: stablehlo.dot_general
func.func @mixed(%x: tensor<4x8xf32>) -> tensor<4x4xf32> {
  %e = math.exp %x : tensor<4x8xf32>
  // expected-warning @below {{StableHLO among other dialects stays as it is}}
  %y = stablehlo.dot_general %e, %x, contracting_dims = [1] x [1] : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
