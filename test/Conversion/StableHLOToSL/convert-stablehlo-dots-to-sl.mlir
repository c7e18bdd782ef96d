// RUN: sl-opt %s --split-input-file --convert-stablehlo-dots-to-sl --verify-diagnostics | FileCheck %s

!codes = tensor<4x64xf8E4M3FN>
!scales = tensor<4x2xf8E8M0FNU>
!values = tensor<4x64xf32>
!y = tensor<4x4xf32>

// The call is taken with the move in front of it. What follows it stays StableHLO.
// CHECK-LABEL: @call_and_its_moves
// CHECK-NOT: stablehlo.transpose
// CHECK: %[[SCALES:.+]] = linalg.transpose ins(%arg2
// CHECK-NEXT: %[[X:.+]] = sl.assemble %arg0, %arg1
// CHECK-NEXT: %[[W:.+]] = sl.assemble %arg0, %[[SCALES]]
// CHECK-NEXT: %[[Y:.+]] = sl.dot %[[X]], %[[W]] acc f32
// CHECK-NEXT: "stablehlo.negate"(%[[Y]])
func.func @call_and_its_moves(%codes: !codes, %scales: !scales, %columns: tensor<2x4xf8E8M0FNU>) -> !y {
  %0 = stablehlo.transpose %columns, dims = [1, 0] : (tensor<2x4xf8E8M0FNU>) -> !scales
  %1 = stablehlo.custom_call @__op$block_scaled_dot(%codes, %codes, %scales, %0) : (!codes, !codes, !scales, !scales) -> !y
  %2 = stablehlo.negate %1 : !y
  return %2 : !y
}

func.func private @dequantize(%codes: !codes, %scales: !scales) -> !values {
  %0 = stablehlo.convert %codes : (!codes) -> !values
  %1 = stablehlo.convert %scales : (!scales) -> tensor<4x2xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<4x2xf32>) -> tensor<4x2x32xf32>
  %3 = stablehlo.reshape %2 : (tensor<4x2x32xf32>) -> !values
  %4 = stablehlo.multiply %0, %3 : !values
  return %4 : !values
}

// Both operands are MXFP8, which shows once the call is inlined.
// CHECK-LABEL: @both_dequantized
// CHECK-NEXT: %[[X:.+]] = sl.assemble %arg0, %arg1 {{.*}} #mxfp8,
// CHECK-NEXT: %[[W:.+]] = sl.assemble %arg0, %arg1 {{.*}} #mxfp8,
// CHECK-NEXT: %[[Y:.+]] = sl.dot %[[X]], %[[W]] acc f32
// CHECK-NEXT: return %[[Y]]
func.func @both_dequantized(%codes: !codes, %scales: !scales) -> !y {
  %0 = call @dequantize(%codes, %scales) : (!codes, !scales) -> !values
  %1 = stablehlo.dot_general %0, %0, contracting_dims = [1] x [1] : (!values, !values) -> !y
  return %1 : !y
}

// cuDNN needs two scaled operands, so XLA keeps this dot, and nothing is left of the attempt.
// CHECK-LABEL: @plain_operand_stays
// CHECK-NOT: {{sl\.|linalg\.|tensor\.}}
// CHECK: %[[W:.+]] = "stablehlo.multiply"
// CHECK-NEXT: %[[Y:.+]] = "stablehlo.dot_general"(%arg0, %[[W]])
// CHECK-NEXT: return %[[Y]]
func.func @plain_operand_stays(%x: !values, %codes: !codes, %scales: !scales) -> !y {
  %0 = call @dequantize(%codes, %scales) : (!codes, !scales) -> !values
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [1] : (!values, !values) -> !y
  return %1 : !y
}

// What convert-stablehlo-to-sl would refuse is no error here.
// CHECK-LABEL: @unsupported_ops_stay
// CHECK-NEXT: "stablehlo.custom_call"(%arg0) {call_target_name = "Sharding"}
// CHECK-NEXT: "stablehlo.dot"
func.func @unsupported_ops_stay(%x: tensor<4x4xi32>) -> tensor<4x4xi32> {
  %0 = stablehlo.custom_call @Sharding(%x) : (tensor<4x4xi32>) -> tensor<4x4xi32>
  %1 = stablehlo.dot %0, %0 : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
  return %1 : tensor<4x4xi32>
}

// -----

// XLA would ignore a flag that says that scales are swizzled, so no such call may stay.
func.func @dynamic_call(%x: tensor<?x32xf8E4M3FN>, %w: tensor<4x32xf32>, %s: tensor<?x1xf8E8M0FNU>) {
  // expected-error @+1 {{is supported here only with static shapes}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%x, %w, %s)
      : (tensor<?x32xf8E4M3FN>, tensor<4x32xf32>, tensor<?x1xf8E8M0FNU>) -> tensor<?x4xf32>
  return
}

// -----

func.func @malformed_call(%x: tensor<4x32xf8E4M3FN>) {
  // expected-error @+1 {{needs 3, 4 or 5 operands and one result}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%x, %x) : (tensor<4x32xf8E4M3FN>, tensor<4x32xf8E4M3FN>) -> tensor<4x4xf32>
  return
}
