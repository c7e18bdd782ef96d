// RUN: sl-opt %s --convert-stablehlo-to-sl --sl-fuse-epilogues --canonicalize | FileCheck %s

// The bias stays a vector, and the sum is narrowed last.
// CHECK-LABEL: @through_a_reshape
// CHECK-NOT: linalg
// CHECK: sl.dot {{.*}} -> tensor<1x4x8xf16> epilogue (%{{.+}} : tensor<1x1x8xf32>)
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[BIAS:.+]]: f32)
// CHECK-NEXT: %[[Y:.+]] = arith.addf %[[SUM]], %[[BIAS]]
// CHECK-NEXT: arith.mulf %[[Y]], %[[Y]]
// CHECK-NEXT: arith.truncf
// CHECK-NOT: linalg
func.func @through_a_reshape(%x: tensor<1x4x64xf32>, %w: tensor<8x64xf32>, %b: tensor<8xf32>) -> tensor<4x8xf16> {
  %0 = sl.dot %x, %w acc f32 : tensor<1x4x64xf32>, tensor<8x64xf32> -> tensor<1x4x8xf32>
  %1 = stablehlo.reshape %0 : (tensor<1x4x8xf32>) -> tensor<4x8xf32>
  %2 = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<8xf32>) -> tensor<4x8xf32>
  %3 = stablehlo.add %1, %2 : tensor<4x8xf32>
  %4 = stablehlo.multiply %3, %3 : tensor<4x8xf32>
  %5 = stablehlo.convert %4 : (tensor<4x8xf32>) -> tensor<4x8xf16>
  return %5 : tensor<4x8xf16>
}

// CHECK-LABEL: @stops_at_a_value_that_is_needed
// CHECK: sl.dot
// CHECK: arith.negf
// CHECK-NEXT: sl.yield
// CHECK: linalg.generic
// CHECK: math.exp
func.func @stops_at_a_value_that_is_needed(%x: tensor<4x64xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %0 = sl.dot %x, %x acc f32 : tensor<4x64xf32>, tensor<4x64xf32> -> tensor<4x4xf32>
  %1 = stablehlo.negate %0 : tensor<4x4xf32>
  %2 = stablehlo.exponential %1 : tensor<4x4xf32>
  return %1, %2 : tensor<4x4xf32>, tensor<4x4xf32>
}

// CHECK-LABEL: @a_transpose_is_not_elementwise
// CHECK-NOT: epilogue
// CHECK: linalg.transpose
func.func @a_transpose_is_not_elementwise(%x: tensor<4x64xf32>, %w: tensor<4x64xf32>) -> tensor<4x4xf32> {
  %0 = sl.dot %x, %w acc f32 : tensor<4x64xf32>, tensor<4x64xf32> -> tensor<4x4xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.add %0, %1 : tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}
