// RUN: sl-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{this format has no fragments<i8>: the weights' codes are not signed bytes}}
func.func private @floats_as_bytes(!sl.scaled<32x128, #sl.format<nvfp4>, fragments<i8>>)

// -----

// expected-error @+1 {{a value in fragments must have a static shape}}
func.func private @dynamic(!sl.scaled<?x128, #sl.format<nvfp4>, fragments<bf16>>)

// -----

!w = !sl.scaled<32x256, #sl.format<q4_0>, fragments<i8>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @other_mma(%x: tensor<4x256xbf16>, %w: !w) {
    // expected-error @+1 {{it reads its right operand in fragments<bf16>}}
    %y = kernel.launch @small_m_mma_dot(%x, %w) config {acc = f32} : (tensor<4x256xbf16>, !w) -> tensor<4x32xf32>
    return
  }
}

// -----

!w = !sl.scaled<32x256, #sl.format<nvfp4>, fragments<bf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @no_pieces(%x: tensor<40x256xf32>, %w: !w) {
    // expected-error @+1 {{needs, as its third input, the 'tensor<40x768xbf16>' that @split_to_bf16 makes}}
    %y = kernel.launch @wgmma_fragment_dot(%x, %w) config {acc = f32} : (tensor<40x256xf32>, !w) -> tensor<40x32xf32>
    return
  }
}

// -----

!w = !sl.scaled<32x256, #sl.format<nvfp4>, fragments<bf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @little_room(%x: tensor<4x256xf32>, %w: !w) {
    // expected-error @+1 {{needs partial sums of type 'tensor<1x2x4x32xf32>'}}
    %y:2 = kernel.launch @small_m_mma_dot(%x, %w) config {acc = f32, splits = 2} tile [4, 32]
        : (tensor<4x256xf32>, !w) -> (tensor<4x32xf32>, tensor<1x2x1x32xf32>)
    return
  }
}
