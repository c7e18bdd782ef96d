// RUN: sl-opt %s --split-input-file --verify-diagnostics

!w = !sl.scaled<256x128, #sl.format<nvfp4>, scales = #sl.layout<swizzled_128x4>>
!part = !sl.scaled<256x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
func.func @f(%w: !w) {
  // expected-error @+1 {{cuts a block of 16 at K = 8; cut at 0 or 16}}
  %0 = sl.slice %w [0, 8] : !w -> !part
  return
}

// -----

!w = !sl.scaled<256x128, #sl.format<fp8_128x128>, scales = #sl.layout<row_major>>
!a = !sl.scaled<100x128, #sl.format<fp8_128x128>, scales = #sl.layout<row_major>>
!b = !sl.scaled<156x128, #sl.format<fp8_128x128>, scales = #sl.layout<row_major>>
func.func @f(%w: !w) {
  // expected-error @+1 {{cuts a block of 128 at row 100}}
  %0:2 = sl.split %w axis = 0 : !w -> !a, !b
  return
}

// -----

!w = !sl.scaled<256x128, #sl.format<fp8_128x128>, scales = #sl.layout<row_major>>
func.func @f(%w: !w) {
  // expected-error @+1 {{cuts a block of rows that share a scale at row 64}}
  %0 = sl.reshape %w : !w -> !sl.scaled<4x64x128, #sl.format<fp8_128x128>, scales = #sl.layout<row_major>>
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
func.func @merged_global(%w: !w) {
  // expected-error @+1 {{give the result the format #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [1, *]]>}}
  %0 = sl.concat %w, %w axis = 0 : !w, !w -> !sl.scaled<16x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
  return
}

// -----

!q = !sl.scaled<8x64, #sl.format<bf16>>
!k = !sl.scaled<8x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
func.func @mixed_formats(%q: !q, %k: !k) {
  // expected-error @+1 {{cannot join bf16 and nvfp4}}
  %0 = sl.concat %q, %k axis = 0 : !q, !k -> !sl.scaled<16x64, #sl.format<bf16>>
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
func.func @rows_are_never_padded(%w: !w) {
  // expected-error @+1 {{can only lengthen K}}
  %0 = sl.pad %w : !w -> !sl.scaled<16x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
func.func @f(%w: !w) {
  // expected-error @+1 {{must keep K}}
  %0 = sl.reshape %w : !w -> !sl.scaled<16x32, #sl.format<q4_0>, scales = #sl.layout<row_major>>
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
func.func @f(%w: !w) {
  // expected-error @+1 {{cannot take 8 from 1 in a dimension of 8}}
  %0 = sl.slice %w [1, 0] : !w -> !w
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
func.func @f(%w: !w, %i: tensor<3xi32>) {
  // expected-error @+1 {{needs a result of the indices' shape, and then K}}
  %0 = sl.gather %w[%i] : !w, tensor<3xi32> -> !w
  return
}

// -----

!w = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
func.func @f(%w: !w, %x: tensor<1x9x32xf32>) {
  // expected-error @+1 {{needs a kernel whose K is the window's 3 times a group's 32 channels, not 64}}
  %0 = sl.conv %x, %w window [3] strides [1] dilations [1] padding [0] [0] : tensor<1x9x32xf32>, !w -> tensor<1x7x8xf32>
  return
}

// -----

// expected-error @+1 {{an offset goes with scales}}
#f = #sl.format<ui4, offset = [f16 per [1, 32]]>

// -----

// expected-error @+1 {{write sl.weights = }}
module attributes {sl.weights = "model"} {}
