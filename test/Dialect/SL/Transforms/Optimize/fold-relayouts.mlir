// RUN: sl-opt %s --sl-fold-relayouts | FileCheck %s

!plain = !sl.scaled<2x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!unclean = !sl.scaled<2x64, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!clean = !sl.scaled<2x64, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!tiled = !sl.scaled<2x64, #sl.format<mxfp8>, scales = #sl.layout<"r/4, c, r%4">, padding = zero>
!batched = !sl.scaled<1x2x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!batched_clean = !sl.scaled<1x2x64, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!codes = tensor<2x64xf8E4M3FN>
!scales = tensor<2x2xf8E8M0FNU>

// CHECK-LABEL: @cancel
// CHECK-NEXT: return %arg0
func.func @cancel(%w: !clean) -> !clean {
  %0 = sl.relayout %w : !clean -> !plain
  %1 = sl.relayout %0 : !plain -> !clean
  return %1 : !clean
}

// CHECK-LABEL: @merge_and_share
// CHECK-NEXT: %[[W:.+]] = sl.relayout %arg0
// CHECK-NEXT: return %[[W]], %[[W]]
func.func @merge_and_share(%w: !unclean) -> (!clean, !clean) {
  %0 = sl.relayout %w : !unclean -> !plain
  %1 = sl.relayout %0 : !plain -> !clean
  %2 = sl.relayout %0 : !plain -> !clean
  return %1, %2 : !clean, !clean
}

// CHECK-LABEL: @constant
// CHECK-NEXT: %[[S:.+]] = arith.constant dense<{{\[\[}}1.000000e+00, 4.000000e+00], [5.877470e-39, 5.877470e-39], [2.000000e+00, 8.000000e+00], [5.877470e-39, 5.877470e-39]]>
// CHECK-NEXT: %[[W:.+]] = sl.assemble %arg0, %[[S]]
// CHECK-NEXT: return %[[W]]
func.func @constant(%c: !codes) -> !tiled {
  %s = arith.constant dense<[[1.0, 2.0], [4.0, 8.0]]> : !scales
  %0 = sl.assemble %c, %s : !codes, !scales -> !plain
  %1 = sl.relayout %0 : !plain -> !tiled
  return %1 : !tiled
}

// CHECK-LABEL: @quantize
// CHECK-NEXT: %[[X:.+]] = sl.quantize {{.*}} #sl.layout<swizzled_128x4>, padding = zero>
// CHECK-NEXT: return %[[X]]
func.func @quantize(%h: tensor<2x64xf32>) -> !clean {
  %0 = sl.quantize %h rule = floor : tensor<2x64xf32> -> !plain
  %1 = sl.relayout %0 : !plain -> !clean
  return %1 : !clean
}

// CHECK-LABEL: @quantize_then_reshape
// CHECK-NEXT: tensor.expand_shape %arg0
// CHECK-NEXT: %[[X:.+]] = sl.quantize {{.*}} #sl.layout<swizzled_128x4>, padding = zero>
// CHECK-NEXT: return %[[X]]
func.func @quantize_then_reshape(%h: tensor<2x64xf32>) -> !batched_clean {
  %0 = sl.quantize %h rule = floor : tensor<2x64xf32> -> !plain
  %c, %s = sl.disassemble %0 : !plain -> !codes, !scales
  %1 = tensor.expand_shape %c [[0, 1], [2]] output_shape [1, 2, 64] : !codes into tensor<1x2x64xf8E4M3FN>
  %2 = tensor.expand_shape %s [[0, 1], [2]] output_shape [1, 2, 2] : !scales into tensor<1x2x2xf8E8M0FNU>
  %3 = sl.assemble %1, %2 : tensor<1x2x64xf8E4M3FN>, tensor<1x2x2xf8E8M0FNU> -> !batched
  %4 = sl.relayout %3 : !batched -> !batched_clean
  return %4 : !batched_clean
}

// CHECK-LABEL: @row_major_scales_are_wanted_too
// CHECK-NEXT: sl.quantize {{.*}} #sl.layout<row_major>>
// CHECK-NEXT: sl.relayout
func.func @row_major_scales_are_wanted_too(%h: tensor<2x64xf32>) -> (!clean, !scales) {
  %0 = sl.quantize %h rule = floor : tensor<2x64xf32> -> !plain
  %1 = sl.relayout %0 : !plain -> !clean
  %c, %s = sl.disassemble %0 : !plain -> !codes, !scales
  return %1, %s : !clean, !scales
}

// CHECK-LABEL: @dequantize_reads_any_layout
// CHECK-NEXT: sl.dequantize %arg0
func.func @dequantize_reads_any_layout(%w: !unclean) -> tensor<2x64xf32> {
  %0 = sl.relayout %w : !unclean -> !plain
  %1 = sl.dequantize %0 : !plain -> tensor<2x64xf32>
  return %1 : tensor<2x64xf32>
}

// CHECK-LABEL: @only_the_scales_are_weights
// CHECK: %[[EMPTY:.+]] = tensor.empty
// CHECK: sl.assemble %[[EMPTY]], %arg1
// CHECK: %[[PARTS:.+]]:2 = sl.disassemble
// CHECK: sl.assemble %arg0, %[[PARTS]]#1
func.func @only_the_scales_are_weights(%c: !codes, %s: !scales {sl.weight}) -> !clean {
  %0 = sl.assemble %c, %s : !codes, !scales -> !plain
  %1 = sl.relayout %0 : !plain -> !clean
  return %1 : !clean
}
