// RUN: sl-opt %s --convert-sl-to-nvvm=target=sm_120a --split-input-file --verify-diagnostics | FileCheck %s

!x = !sl.scaled<?x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!w = !sl.scaled<32x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>

// The family `tensor_core` is one kernel for these operands, and another for a plain one. Equal
// epilogues share a function. A global scale that is not given takes a launch of its own.
// CHECK-LABEL: @dots
// CHECK: %[[MAXIMA:.*]] = kernel.launch @find_maxima(%arg0)
// CHECK: %[[X:.*]] = kernel.launch @quantize(%arg0, %[[MAXIMA]]) config {lanes = 4 : i64, rule = "nearest"}
// CHECK: kernel.launch @warp_mma_dot(%[[X]], %arg1) epilogue @epilogue_0 config {acc = f32} {label
// CHECK: kernel.launch @decoded_mma_dot(%arg0, %arg1) epilogue @epilogue_0 config {acc = f32} tile [128, 128]
// CHECK: func.func private @epilogue_0(%[[SUM:.*]]: f32) -> f16 attributes {kernel.outlined}
// CHECK-NEXT: arith.truncf %[[SUM]]
// CHECK-NOT: @epilogue_1
func.func @dots(%h: tensor<?x64xbf16>, %w: !w) -> (tensor<?x32xf16>, tensor<?x32xf16>) {
  %x = sl.quantize %h rule = nearest : tensor<?x64xbf16> -> !x
  %y = sl.dot %x, %w acc f32 {backend = "nvvm", kernel = "tensor_core"} : !x, !w -> tensor<?x32xf16>
    epilogue () {
    ^bb0(%sum: f32):
      %0 = arith.truncf %sum : f32 to f16
      sl.yield %0 : f16
    }
  %z = sl.dot %h, %w acc f32 {backend = "nvvm", kernel = "tensor_core", sl.tile = [128, 128]}
      : tensor<?x64xbf16>, !w -> tensor<?x32xf16>
    epilogue () {
    ^bb0(%sum: f32):
      %0 = arith.truncf %sum : f32 to f16
      sl.yield %0 : f16
    }
  return %y, %z : tensor<?x32xf16>, tensor<?x32xf16>
}

// -----

// A warp shares a long sum along a row. The reshape and the aligned slice copy nothing.
// CHECK-LABEL: @loops
// CHECK: %[[HALF:.*]] = kernel.view %arg0 offset 128 : tensor<4x64xf32> -> tensor<2x64xf32>
// CHECK: %[[SUMS:.*]] = kernel.launch @loop(%[[HALF]], %arg1) body @loop_0 config {lanes = 32 : i64}
// CHECK: kernel.view %[[SUMS]] : tensor<2xf32> -> tensor<2x1xf32>
// CHECK: kernel.launch @loop(%arg0) body @loop_1 config {lanes = 1 : i64}
// CHECK: func.func private @loop_0
// CHECK-NEXT: linalg.reduce
func.func @loops(%a: tensor<4x64xf32>, %start: tensor<2xf32>) -> (tensor<2x1xf32>, tensor<4x2xf32>) {
  %half = tensor.extract_slice %a[2, 0] [2, 64] [1, 1] : tensor<4x64xf32> to tensor<2x64xf32>
  %sums = linalg.reduce { arith.addf } ins(%half : tensor<2x64xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
  %column = tensor.expand_shape %sums [[0, 1]] output_shape [2, 1] : tensor<2xf32> into tensor<2x1xf32>
  %strided = tensor.extract_slice %a[0, 0] [4, 2] [1, 1] : tensor<4x64xf32> to tensor<4x2xf32>
  return %column, %strided : tensor<2x1xf32>, tensor<4x2xf32>
}

// -----

// The work at load is the host's, and the dot is cuDNN's.
!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
// CHECK-LABEL: @not_ours
// CHECK:      sl.at_load
// CHECK-NEXT:   sl.relayout
// CHECK:      %[[X:.*]] = kernel.launch @relayout(%arg0) {label = "{{.*}}", scales_only}
// CHECK-NEXT: sl.dot %[[X]]
func.func @not_ours(%x: !rows, %w: !rows {sl.weight}) -> tensor<128x128xf32> {
  %0 = sl.at_load -> !tiles {
    %1 = sl.relayout %w : !rows -> !tiles
    sl.yield %1 : !tiles
  }
  %2 = sl.relayout %x : !rows -> !tiles
  %y = sl.dot %2, %0 acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"}
      : !tiles, !tiles -> tensor<128x128xf32>
  return %y : tensor<128x128xf32>
}

// -----

!rows = !sl.scaled<8x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!panels = !sl.scaled<8x64, #sl.format<mxfp8>, panels>
func.func @routed_for_a_cpu(%w: !rows) -> !panels {
  // expected-error @+1 {{packs panels, which only a CPU reads}}
  %0 = sl.relayout %w : !rows -> !panels
  return %0 : !panels
}
