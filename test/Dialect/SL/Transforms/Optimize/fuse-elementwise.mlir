// RUN: sl-opt %s --convert-stablehlo-to-sl --sl-fuse-elementwise | FileCheck %s

// The exponential is not repeated for each row; the rest is one loop.
// CHECK-LABEL: @f
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK-NEXT: linalg.yield
// CHECK: linalg.generic
// CHECK: arith.mulf
// CHECK-NEXT: arith.negf
// CHECK-NOT: linalg.generic
func.func @f(%x: tensor<4x8xf32>, %s: tensor<8xf32>) -> tensor<4x8xf32> {
  %0 = stablehlo.exponential %s : tensor<8xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<8xf32>) -> tensor<4x8xf32>
  %2 = stablehlo.multiply %x, %1 : tensor<4x8xf32>
  %3 = stablehlo.negate %2 : tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}

// Fusing would compute the exponential once for each of its users.
// CHECK-LABEL: @two_users
// CHECK: %[[EXP:.+]] = linalg.generic
// CHECK: math.exp
// CHECK-NEXT: linalg.yield
// CHECK-COUNT-2: linalg.generic {{.*}} ins(%[[EXP]] :
func.func @two_users(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = stablehlo.exponential %x : tensor<8xf32>
  %1 = stablehlo.negate %0 : tensor<8xf32>
  %2 = stablehlo.abs %0 : tensor<8xf32>
  return %1, %2 : tensor<8xf32>, tensor<8xf32>
}
