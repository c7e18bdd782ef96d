// RUN: sl-opt %s --convert-stablehlo-to-sl | FileCheck %s --implicit-check-not=stablehlo.

// The errors are in invalid.mlir.

!codes = tensor<4x64xf8E4M3FN>
!scales = tensor<4x2xf8E8M0FNU>
!swizzled = tensor<128x4xf8E8M0FNU>

// The flag gives the layout of one side alone, and promises nothing of its padding.
// CHECK-LABEL: @block_scaled_dot
// CHECK-NEXT: %[[X:.+]] = sl.assemble %arg0, %arg2 {{.*}} #mxfp8, scales = #sl.layout<row_major>>
// CHECK-NEXT: %[[W:.+]] = sl.assemble %arg1, %arg3 {{.*}} #mxfp8, scales = #sl.layout<swizzled_128x4>>
// CHECK-NEXT: %[[Y:.+]] = sl.dot %[[X]], %[[W]] acc f32
// CHECK-NEXT: return %[[Y]]
func.func @block_scaled_dot(%x: !codes, %w: !codes, %xs: !scales, %ws: !swizzled) -> tensor<4x4xf32> {
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%x, %w, %xs, %ws) {backend_config = "{block_size:32, rhs_scale_pre_swizzled:true}"}
      : (!codes, !codes, !scales, !swizzled) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// The shapes give the block size. The global scale is applied to the f32 sum, before it is rounded.
// CHECK-LABEL: @global_scale
// CHECK: sl.dot {{.*}} acc f32 : !sl.scaled<4x64, #mxfp8, {{.*}} -> tensor<4x4xf16> epilogue
// CHECK-NEXT: ^bb0(%[[SUM:.+]]: f32, %[[GLOBAL:.+]]: f32)
// CHECK-NEXT: %[[Y:.+]] = arith.mulf %[[SUM]], %[[GLOBAL]]
// CHECK-NEXT: arith.truncf %[[Y]] : f32 to f16
func.func @global_scale(%x: !codes, %xs: !scales, %global: tensor<f32>) -> tensor<4x4xf16> {
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%x, %x, %xs, %xs, %global)
      : (!codes, !codes, !scales, !scales, tensor<f32>) -> tensor<4x4xf16>
  return %0 : tensor<4x4xf16>
}

// XLA's own rule picks the scales, and a returned tuple becomes several results.
// CHECK-LABEL: @quantize
// CHECK-NEXT: %[[X:.+]] = sl.quantize %arg0 rule = xla
// CHECK-NEXT: %[[PARTS:.+]]:2 = sl.disassemble %[[X]]
// CHECK-NEXT: return %[[PARTS]]#0, %[[PARTS]]#1
func.func @quantize(%x: tensor<4x64xf32>) -> tuple<!codes, !scales> {
  %0 = stablehlo.custom_call @__op$quantize(%x) : (tensor<4x64xf32>) -> tuple<!codes, !scales>
  return %0 : tuple<!codes, !scales>
}

// sl.dot contracts the last dimension of both sides.
// CHECK-LABEL: @dot_general
// CHECK: %[[W:.+]] = linalg.transpose ins(%arg1 {{.*}} permutation = [1, 0]
// CHECK-NEXT: sl.dot %arg0, %[[W]] acc f32 : tensor<4x64xf32>, tensor<8x64xf32>
func.func @dot_general(%x: tensor<4x64xf32>, %w: tensor<64x8xf32>) -> tensor<4x8xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<4x64xf32>, tensor<64x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// Types lose their signs and bounds, which become attributes and pick the ops.
// CHECK-LABEL: @signs_and_bounds(%arg0: tensor<?xi8> {sl.unsigned}) -> tensor<?xf32> attributes {sl.max_m = 64 : i64}
// CHECK: arith.uitofp
func.func @signs_and_bounds(%x: tensor<?xui8, #stablehlo.bounds<64>>) -> tensor<?xf32, #stablehlo.bounds<64>> {
  %0 = stablehlo.convert %x : (tensor<?xui8, #stablehlo.bounds<64>>) -> tensor<?xf32, #stablehlo.bounds<64>>
  return %0 : tensor<?xf32, #stablehlo.bounds<64>>
}

// A composite means what its decomposition does, and that function then goes.
// CHECK-LABEL: @composite
// CHECK: arith.negf
// CHECK-NOT: @negate
func.func @composite(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.composite "my.negate" %x {decomposition = @negate} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func private @negate(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// It goes op by op: finding the codes behind a dot's operand is left to sl-raise-dequantize.
// CHECK-LABEL: @dequantization_is_not_raised
// CHECK-NOT: sl.assemble
// CHECK: sl.dot {{.*}} : tensor<4x64xf32>, tensor<4x64xf32>
func.func @dequantization_is_not_raised(%codes: !codes) -> tensor<4x4xf32> {
  %0 = stablehlo.convert %codes : (!codes) -> tensor<4x64xf32>
  %1 = stablehlo.dot_general %0, %0, contracting_dims = [1] x [1] : (tensor<4x64xf32>, tensor<4x64xf32>) -> tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// An op of another dialect stays, and reads the translation.
// CHECK-LABEL: @foreign_op_stays
// CHECK-NEXT: %[[X:.+]] = tensor.collapse_shape %arg0
// CHECK-NEXT: math.exp %[[X]] : tensor<4xf32>
func.func @foreign_op_stays(%x: tensor<2x2xf32>) -> tensor<4xf32> {
  %0 = stablehlo.reshape %x : (tensor<2x2xf32>) -> tensor<4xf32>
  %1 = math.exp %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}
