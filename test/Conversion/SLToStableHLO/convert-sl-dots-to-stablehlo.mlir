// RUN: sl-opt %s --split-input-file --convert-sl-dots-to-stablehlo --verify-diagnostics | FileCheck %s

!x = !sl.scaled<4x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!w = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!nvfp4 = !sl.scaled<128x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>

// cuDNN takes whole tiles of 128 rows, and reads the padding of the scales.
// CHECK-LABEL: @ragged_rows
// CHECK-NEXT: %[[X_TILES:.+]] = sl.relayout %arg0 {{.*}}swizzled_128x4>, padding = zero>
// CHECK-NEXT: %[[X:.+]]:2 = sl.disassemble %[[X_TILES]]
// CHECK: %[[PADDED:.+]] = tensor.pad %[[X]]#0 low[0, 0] high[124, 0]
// CHECK: %[[W_TILES:.+]] = sl.relayout %arg1 {{.*}}swizzled_128x4>>
// CHECK-NEXT: %[[W:.+]]:2 = sl.disassemble %[[W_TILES]]
// CHECK-NEXT: %[[CALL:.+]]:2 = "stablehlo.custom_call"(%[[PADDED]], %[[W]]#0, %[[X]]#1, %[[W]]#1)
// CHECK-SAME: "__cudnn$blockScaledDot"{{.*}} -> (tensor<128x128xf32>, tensor<0xui8>)
// CHECK-NEXT: %[[Y:.+]] = tensor.extract_slice %[[CALL]]#0[0, 0] [4, 128] [1, 1]
// CHECK-NEXT: return %[[Y]]
func.func @ragged_rows(%x: !x, %w: !w) -> tensor<4x128xf32> {
  %0 = sl.dot %x, %w acc f32 : !x, !w -> tensor<4x128xf32>
  return %0 : tensor<4x128xf32>
}

// An epilogue that only rounds is the type of the call.
// CHECK-LABEL: @only_rounds
// CHECK: %[[CALL:.+]]:2 = "stablehlo.custom_call"{{.*}} -> (tensor<128x128xbf16>,
// CHECK-NEXT: return %[[CALL]]#0
func.func @only_rounds(%w: !w) -> tensor<128x128xbf16> {
  %0 = sl.dot %w, %w acc f32 : !w, !w -> tensor<128x128xbf16> epilogue () {
  ^bb0(%sum: f32):
    %1 = arith.truncf %sum : f32 to bf16
    sl.yield %1 : bf16
  }
  return %0 : tensor<128x128xbf16>
}

// Without its global scales the sum could overflow f16, so the call must not round.
// CHECK-LABEL: @global_scales_come_before_rounding
// CHECK: %[[X:.+]]:3 = sl.disassemble
// CHECK: %[[W:.+]]:3 = sl.disassemble
// CHECK: %[[CALL:.+]]:2 = "stablehlo.custom_call"{{.*}} -> (tensor<128x128xf32>,
// CHECK: %[[ONCE:.+]] = linalg.generic {{.*}} ins(%[[CALL]]#0, %[[X]]#2 :
// CHECK: arith.mulf
// CHECK: %[[TWICE:.+]] = linalg.generic {{.*}} ins(%[[ONCE]], %[[W]]#2 :
// CHECK: arith.mulf
// CHECK: linalg.generic {{.*}} ins(%[[TWICE]] :
// CHECK: arith.truncf
func.func @global_scales_come_before_rounding(%x: !nvfp4, %w: !nvfp4) -> tensor<128x128xf16> {
  %0 = sl.dot %x, %w acc f32 : !nvfp4, !nvfp4 -> tensor<128x128xf16> epilogue () {
  ^bb0(%sum: f32):
    %1 = arith.truncf %sum : f32 to f16
    sl.yield %1 : f16
  }
  return %0 : tensor<128x128xf16>
}

// This is no call of cuDNN. HIGHEST keeps XLA from rounding the operands to TF32.
// CHECK-LABEL: @plain_operand
// CHECK-NEXT: %[[X:.+]] = "stablehlo.convert"(%arg0) {{.*}} -> tensor<4x128xf32>
// CHECK-NEXT: %[[W:.+]] = sl.dequantize %arg1
// CHECK-NEXT: %[[Y:.+]] = "stablehlo.dot_general"(%[[X]], %[[W]])
// CHECK-SAME: lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]
// CHECK-SAME: [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]
// CHECK-NEXT: return %[[Y]]
func.func @plain_operand(%x: tensor<4x128xbf16>, %w: !w) -> tensor<4x128xf32> {
  // expected-remark @+1 {{falling back to dequantize, then dot: it needs two scaled operands, and one is plain bf16}}
  %0 = sl.dot %x, %w acc f32 : tensor<4x128xbf16>, !w -> tensor<4x128xf32>
  return %0 : tensor<4x128xf32>
}

// Whatever is no dot is left to convert-sl-to-linalg.
// CHECK-LABEL: @dequantize_stays
// CHECK-NEXT: sl.dequantize %arg0
func.func @dequantize_stays(%x: !x) -> tensor<4x128xf32> {
  %0 = sl.dequantize %x : !x -> tensor<4x128xf32>
  return %0 : tensor<4x128xf32>
}

// -----

func.func @dynamic_rows(%x: tensor<?x64xf32>, %w: tensor<8x64xf32>) {
  // expected-error @+1 {{becomes StableHLO only with static shapes and an f32 sum}}
  %0 = sl.dot %x, %w acc f32 : tensor<?x64xf32>, tensor<8x64xf32> -> tensor<?x8xf32>
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<si8>>

func.func @integer_sum(%w: !w) {
  // expected-error @+1 {{becomes StableHLO only with static shapes and an f32 sum}}
  %0 = sl.dot %w, %w acc i32 : !w, !w -> tensor<8x8xi32>
  return
}
