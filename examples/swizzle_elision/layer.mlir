// An NVFP4 layer whose weight's scales are stored swizzled. XLA's custom call
// takes only row-major scales, so the graph has to unswizzle them first.

!codes = tensor<64x2048xf4E2M1FN>
!scales = tensor<64x128xf8E4M3FN>
!w_codes = tensor<2048x2048xf4E2M1FN>
!w_scales = tensor<2048x128xf8E4M3FN>

func.func @main(%x: tensor<64x2048xbf16>, %w: !w_codes, %stored: !w_scales) -> tensor<64x2048xbf16> {
  %0 = stablehlo.reshape %stored : (!w_scales) -> tensor<16x32x32x4x4xf8E4M3FN>
  %1 = stablehlo.transpose %0, dims = [0, 3, 2, 1, 4]
      : (tensor<16x32x32x4x4xf8E4M3FN>) -> tensor<16x4x32x32x4xf8E4M3FN>
  %w_scales = stablehlo.reshape %1 : (tensor<16x4x32x32x4xf8E4M3FN>) -> !w_scales
  %q:2 = stablehlo.custom_call @__op$quantize(%x) : (tensor<64x2048xbf16>) -> (!codes, !scales)
  %y = stablehlo.custom_call @__op$block_scaled_dot(%q#0, %w, %q#1, %w_scales)
      : (!codes, !w_codes, !scales, !w_scales) -> tensor<64x2048xbf16>
  return %y : tensor<64x2048xbf16>
}
