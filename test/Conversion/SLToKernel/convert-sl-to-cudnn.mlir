// RUN: sl-opt %s --convert-sl-to-cudnn=target=sm_100a --split-input-file --verify-diagnostics | FileCheck %s

// Global scales come first among the nodes, and then the epilogue. The cast is the result's type.
!nvfp4 = !sl.scaled<128x64, #sl.format<nvfp4>, scales = #sl.layout<swizzled_128x4>>
// CHECK:       kernel.target = #kernel.target<"sm_100a", cudnn = "9.19">
// CHECK-LABEL: @pointwise
// CHECK-SAME:    (%[[X:.*]]: !sl.scaled<{{.*}}>, %[[W:.*]]: !sl.scaled<{{.*}}>, %[[BIAS:.*]]: tensor<1x128xf32>)
// CHECK: %[[LHS:.*]], %[[G0:.*]] = kernel.split_global %[[X]]
// CHECK: %[[RHS:.*]], %[[G1:.*]] = kernel.split_global %[[W]]
// CHECK: %[[HALF:.*]] = arith.constant dense<5.000000e-01> : tensor<f32>
// CHECK: kernel.cudnn_matmul @block_scaled_matmul(%[[LHS]], %[[RHS]], %[[G0]], %[[G1]], %[[HALF]], %[[BIAS]])
// CHECK-SAME: pointwise ["mul", "mul", "mul", "add"] dequantized f32 min_version "9.13"
// CHECK-SAME: -> tensor<128x128xbf16>
func.func @pointwise(%x: !nvfp4, %w: !nvfp4, %bias: tensor<1x128xf32>) -> tensor<128x128xbf16> {
  %y = sl.dot %x, %w acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"}
      : !nvfp4, !nvfp4 -> tensor<128x128xbf16>
    epilogue (%bias : tensor<1x128xf32>) {
    ^bb0(%sum: f32, %b: f32):
      %half = arith.constant 0.5 : f32
      %0 = arith.mulf %sum, %half : f32
      %1 = arith.addf %0, %b : f32
      %2 = arith.truncf %1 : f32 to bf16
      sl.yield %2 : bf16
    }
  return %y : tensor<128x128xbf16>
}

// -----

!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>

// cuDNN swizzles row-major scales itself, which takes a later version.
// CHECK-LABEL: @own_swizzle
// CHECK-NEXT: kernel.cudnn_matmul @block_scaled_matmul(%arg0, %arg1) dequantized f32 min_version "9.19"
func.func @own_swizzle(%x: !rows, %w: !tiles) -> tensor<128x128xf32> {
  %0 = sl.relayout %x : !rows -> !tiles
  %y = sl.dot %0, %w acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"}
      : !tiles, !tiles -> tensor<128x128xf32>
  return %y : tensor<128x128xf32>
}

// A swizzle that two dots share stays, and so does the dot of another back end.
// CHECK-LABEL: @shared_swizzle
// CHECK: %[[X:.*]] = sl.relayout
// CHECK: kernel.cudnn_matmul @block_scaled_matmul(%[[X]], %arg1) dequantized f32 min_version "9.10"
// CHECK: sl.dot %[[X]], %arg1 acc f32 {backend = "nvvm"
func.func @shared_swizzle(%x: !rows, %w: !tiles) -> (tensor<128x128xf32>, tensor<128x128xf32>) {
  %0 = sl.relayout %x : !rows -> !tiles
  %y = sl.dot %0, %w acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"}
      : !tiles, !tiles -> tensor<128x128xf32>
  %z = sl.dot %0, %w acc f32 {backend = "nvvm", kernel = "tensor_core"}
      : !tiles, !tiles -> tensor<128x128xf32>
  return %y, %z : tensor<128x128xf32>, tensor<128x128xf32>
}

// Beside a plain operand, the weight is widened to that operand's type.
// CHECK-LABEL: @weight_only
// CHECK: kernel.cudnn_matmul @dequantize_matmul(%arg0, %arg1) dequantized bf16 min_version "9.19"
func.func @weight_only(%x: tensor<16x128xbf16>, %w: !rows) -> tensor<16x128xf32> {
  %y = sl.dot %x, %w acc f32 {backend = "cudnn", kernel = "dequantize_matmul"}
      : tensor<16x128xbf16>, !rows -> tensor<16x128xf32>
  return %y : tensor<16x128xf32>
}

// -----

!dirty = !sl.scaled<100x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
func.func @padding_is_not_zero(%x: !dirty) -> tensor<100x100xf32> {
  // expected-error @+1 {{is not routed; run sl-route-dots first}}
  %y = sl.dot %x, %x acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"}
      : !dirty, !dirty -> tensor<100x100xf32>
  return %y : tensor<100x100xf32>
}

// -----

!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
func.func @pinned_tile(%x: !tiles) -> tensor<128x128xf32> {
  // expected-error @+1 {{has an 'sl.tile', but cuDNN chooses its own tiles}}
  %y = sl.dot %x, %x acc f32 {backend = "cudnn", kernel = "block_scaled_matmul", sl.tile = [64, 64]}
      : !tiles, !tiles -> tensor<128x128xf32>
  return %y : tensor<128x128xf32>
}
