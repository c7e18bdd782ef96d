// RUN: sl-opt %s --split-input-file --verify-diagnostics

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 9} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{takes up to 8 tokens; put it in a kernel.dispatch}}
    %y:2 = kernel.launch @decode_attention(%x, %x, %x) into(%cache) config {scale = 1.0 : f32, window = 16, splits = 1}
        : (!h, !h, !h, !cache) -> (!h, tensor<9x2x1x12xf32>)
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{takes 'splits' of up to 255}}
    %y:2 = kernel.launch @decode_attention(%x, %x, %x) into(%cache) config {scale = 1.0 : f32, window = 16, splits = 256}
        : (!h, !h, !h, !cache) -> (!h, tensor<4x2x256x12xf32>)
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{needs its parts to be a 'tensor<4x2x3x12xf32>'}}
    %y:2 = kernel.launch @decode_attention(%x, %x, %x) into(%cache) config {scale = 1.0 : f32, window = 16, splits = 3}
        : (!h, !h, !h, !cache) -> (!h, tensor<1x2x3x12xf32>)
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{needs the operands and results (queries, keys, values, turns) into(cache) -> queries}}
    %y = kernel.launch @prepare_heads(%x, %x, %x) into(%cache) config {rope = "halves"}
        : (!h, !h, !h, !cache) -> !h
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{the result of @rope_turns for each pair of a head}}
    %y = kernel.launch @prepare_heads(%x, %x, %x, %x) into(%cache) config {rope = "halves"}
        : (!h, !h, !h, !h, !cache) -> !h
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{needs the norms' weights to be 'tensor<8xf32>'}}
    %y = kernel.launch @prepare_heads(%x, %x, %x, %x, %x) into(%cache) config {epsilon = 1.0 : f32}
        : (!h, !h, !h, !h, !h, !cache) -> !h
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{needs the types (tensor<?xi32>, tensor<PAIRSxf32>) -> tensor<?xPAIRSx2xf32>}}
    %y = kernel.launch @rope_turns(%x, %x) : (!h, !h) -> !h
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{cannot be @mma_attention, as gfx906 has no mma.sync}}
    %y = kernel.launch @mma_attention(%x, %cache) config {scale = 1.0 : f32, window = 16} : (!h, !cache) -> !h
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<32x2x8xf16>>
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: !h) attributes {nn.context = 16, sl.max_m = 4} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{for these heads it has the tiles [64, 128], [64, 64]}}
    %y = kernel.launch @mma_attention(%x, %cache) config {scale = 1.0 : f32, window = 16} tile [32, 64] : (!h, !cache) -> !h
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}
