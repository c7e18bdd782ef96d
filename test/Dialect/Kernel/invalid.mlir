// RUN: sl-opt %s --split-input-file --verify-diagnostics

// A tile that the chip cannot hold.
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{@dl_fma with the tile [128, 128] needs 76032 bytes of shared memory, and gfx906 has 65536; use a smaller tile}}
    %0 = kernel.launch @dl_fma(%x, %x) config {acc = f32} tile [128, 128] : (!f, !f) -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs 2048 threads, and a block has 1024 at most}}
    %0 = kernel.launch @naive_dot(%x, %x) config {acc = f32} tile [32, 64] : (!f, !f) -> !f
    return
  }
}

// -----

// A tile that the kernel does not have.
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !tiles) {
    // expected-error @+1 {{with the tile [64, 256] does not exist: it takes 16, 32 or 64 rows by 32 to 128 columns}}
    %0 = kernel.launch @tcgen05_dot(%x, %x) config {acc = f32} tile [64, 256] : (!tiles, !tiles) -> !f
    return
  }
}

// -----

// A grid that would leave half of the result unwritten.
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs grid #kernel.grid<128x128 by 64x64> threads 256 shared_bytes 39168; write those, or leave them to kernel-choose-tiles}}
    %0 = kernel.launch @dl_fma(%x, %x) config {acc = f32} tile [64, 64] grid <64x128 by 64x64> : (!f, !f) -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{follow from a tile; give it one, or remove them}}
    %0 = kernel.launch @dl_fma(%x, %x) config {acc = f32} threads 256 : (!f, !f) -> !f
    return
  }
}

// -----

// Layouts that the kernel does not read.
!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !rows) {
    // expected-error @+1 {{@tcgen05_dot cannot take this dot: it reads scales in swizzled_128x4; relayout the operand first}}
    %0 = kernel.launch @tcgen05_dot(%x, %x) config {acc = f32} : (!rows, !rows) -> !f
    return
  }
}

// -----

!dirty = !sl.scaled<128x32, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !dirty) {
    // expected-error @+1 {{it reads scales in swizzled_128x4, with zero padding}}
    %0 = kernel.launch @tcgen05_dot(%x, %x) config {acc = f32} : (!dirty, !dirty) -> !f
    return
  }
}

// -----

!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !tiles) {
    // expected-error @+1 {{@dl_dot2 cannot take this dot: it reads scales in row_major}}
    %0 = kernel.launch @dl_dot2(%x, %x) config {acc = f32} : (!tiles, !tiles) -> !f
    return
  }
}

// -----

!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"x86-64">} {
  func.func @main(%x: !rows) {
    // expected-error @+1 {{it reads its right operand in panels}}
    %0 = kernel.cpu_dot @fma(%x, %x) acc f32 : (!rows, !rows) -> !f
    return
  }
}

// -----

!columns = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<"c, r">>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !columns) {
    // expected-error @+1 {{reads scales in row_major, or in swizzled_128x4 with zero padding}}
    %0 = kernel.cudnn_matmul @block_scaled_matmul(%x, %x) dequantized f32 min_version "9.10" : (!columns, !columns) -> !f
    return
  }
}

// -----

// Kernels that the chip, or the operands, rule out.
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_121a">} {
  func.func @main(%x: !tiles) {
    // expected-error @+1 {{sm_121a has no tcgen05; use another kernel}}
    %0 = kernel.launch @tcgen05_dot(%x, %x) config {acc = f32} : (!tiles, !tiles) -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_121a">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{names @dl_fma, but sm_121a has only tcgen05_dot, warp_mma_dot}}
    %0 = kernel.launch @dl_fma(%x, %x) config {acc = f32} : (!f, !f) -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{the left operand's values are not scaled signed bytes}}
    %0 = kernel.launch @dl_dot4(%x, %x) config {acc = f32} : (!f, !f) -> !f
    return
  }
}

// -----

!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !tiles) {
    // expected-error @+1 {{gfx906 has no tcgen05 or block-scaled-mma.sync}}
    %0 = kernel.cudnn_matmul @block_scaled_matmul(%x, %x) dequantized f32 min_version "9.10" : (!tiles, !tiles) -> !f
    return
  }
}

// -----

// A step obeys the rules of the op that it computes.
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f, %w: tensor<128x64xf32>) {
    // expected-error @+1 {{contracts the last dimension of both operands, but they are 128 and 64}}
    %0 = kernel.launch @dl_fma(%x, %w) config {acc = f32} : (!f, tensor<128x64xf32>) -> !f
    return
  }
}

// -----

!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"x86-64">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{cannot produce this format by 'rule = ggml'}}
    %0 = kernel.cpu_call @quantize(%x) config {rule = "ggml"} : (!f) -> !rows
    return
  }
}

// -----

// Each kernel has a config of its own.
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_121a">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs the config {acc = TYPE}}}
    %0 = kernel.launch @naive_dot(%x, %x) config {acc = f32, splits = 2} : (!f, !f) -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs the result type 'tensor<2x128x128xf32>'}}
    %0 = kernel.launch @dl_fma(%x, %x) config {acc = f32, splits = 2} : (!f, !f) -> tensor<4x128x128xf32>
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f, %parts: tensor<2x128x128xi32>) {
    // expected-error @+1 {{needs the partial sums that a DL GEMM gives for these factors}}
    %0 = kernel.launch @finish_split_dot(%x, %x, %parts) config {acc = f32} : (!f, !f, tensor<2x128x128xi32>) -> !f
    return
  }
}

// -----

// Outlined functions.
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs an epilogue of type '(f32) -> f32'}}
    %0 = kernel.launch @dl_fma(%x, %x) epilogue @f config {acc = f32} : (!f, !f) -> !f
    return
  }
  func.func private @f(%sum: i32) -> i32 attributes {kernel.outlined} {
    return %sum : i32
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs @missing to be a function of one block, with the attribute 'kernel.outlined'}}
    %0 = kernel.launch @dl_fma(%x, %x) epilogue @missing config {acc = f32} : (!f, !f) -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"x86-64">} {
  func.func @main(%x: !f) {
    %0 = kernel.cpu_loop @f(%x) : (!f) -> !f
    return
  }
  // expected-error @+1 {{an outlined loop must return one linalg op, slice, pad, concatenation or scatter of its arguments}}
  func.func private @f(%x: !f) -> !f attributes {kernel.outlined} {
    %0 = linalg.abs ins(%x : !f) outs(%x : !f) -> !f
    %1 = linalg.exp ins(%0 : !f) outs(%x : !f) -> !f
    return %1 : !f
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs 'lanes = 1', or 32 for an f32 sum}}
    %0 = kernel.launch @loop(%x) body @f config {lanes = 32} : (!f) -> !f
    return
  }
  func.func private @f(%x: !f) -> !f attributes {kernel.outlined} {
    %0 = linalg.abs ins(%x : !f) outs(%x : !f) -> !f
    return %0 : !f
  }
}

// -----

// cuDNN before 9.13 builds this graph, and leaves the node out.
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a", cudnn = "9.10">} {
  func.func @main(%x: !tiles, %g: tensor<f32>) {
    // expected-error @+1 {{needs cuDNN 9.13 for a global scale or a bias, and the plan is for 9.10}}
    %0 = kernel.cudnn_matmul @block_scaled_matmul(%x, %x, %g) pointwise ["mul"] dequantized f32 min_version "9.13" : (!tiles, !tiles, tensor<f32>) -> !f
    return
  }
}

// -----

!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !rows) {
    // expected-error @+1 {{needs min_version "9.19", for row-major scales}}
    %0 = kernel.cudnn_matmul @block_scaled_matmul(%x, %x) dequantized f32 min_version "9.10" : (!rows, !rows) -> !f
    return
  }
}

// -----

!nvfp4 = !sl.scaled<128x128, #sl.format<nvfp4>, scales = #sl.layout<swizzled_128x4>>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !nvfp4) {
    // expected-error @+1 {{make a global scale a node, with kernel.split_global}}
    %0 = kernel.cudnn_matmul @block_scaled_matmul(%x, %x) dequantized f32 min_version "9.10" : (!nvfp4, !nvfp4) -> !f
    return
  }
}

// -----

// State.
!h = tensor<?x2x8xf32>
!cache = !kernel.state<tensor<8x2x8xf32>>
module attributes {kernel.target = #kernel.target<"sm_121a">} {
  func.func @main(%x: !h) attributes {nn.context = 16} {
    %cache = kernel.state : !cache
    // expected-error @+1 {{needs its cache to be a state that holds a 'tensor<32x2x8xf32>'}}
    kernel.launch @append_to_cache(%x, %x) into(%cache) : (!h, !h, !cache) -> ()
    return
  }
}

// -----

!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    // expected-error @+1 {{can write 'into' only a state or a buffer}}
    kernel.launch @dl_fma(%x, %x) into(%x) config {acc = f32} : (!f, !f, !f) -> ()
    return
  }
}

// -----

// Siblings.
!panels = !sl.scaled<128x128, #sl.format<mxfp8>, panels>
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"x86-64">} {
  func.func @main(%x: !f, %other: !f, %w: !panels) {
    kernel.siblings {
      %0 = kernel.cpu_dot @fma(%x, %w) acc f32 : (!f, !panels) -> !f
      // expected-error @+1 {{needs the left operand, kernel, accumulator and weight format of its siblings}}
      %1 = kernel.cpu_dot @fma(%other, %w) acc f32 : (!f, !panels) -> !f
    }
    return
  }
}

// -----

// Views.
!f = tensor<128x128xf32>
module {
  func.func @main(%x: !f) {
    // expected-error @+1 {{reaches past the 16384 elements of its input}}
    %0 = kernel.view %x offset 16 : !f -> !f
    return
  }
}

// -----

!f = tensor<128x128xf32>
module {
  func.func @main(%x: !f) {
    // expected-error @+1 {{must start on a multiple of 16 bytes}}
    %0 = kernel.view %x offset 1 : !f -> tensor<4xf32>
    return
  }
}

// -----

// The module's target.
!f = tensor<128x128xf32>
module {
  func.func @main(%x: !f) {
    // expected-error @+1 {{needs to know its chip; give the module the attribute kernel.target}}
    %0 = kernel.launch @dl_fma(%x, %x) config {acc = f32} : (!f, !f) -> !f
    return
  }
}

// -----

// expected-error @+1 {{unknown target 'sm_1'}}
module attributes {kernel.target = #kernel.target<"sm_1">} {}

// -----

// The position moves on once in each call, after everything that reads it.
module attributes {kernel.target = #kernel.target<"sm_121a">} {
  func.func @main() attributes {nn.context = 16} {
    kernel.launch @advance() {ends_state} : () -> ()
    // expected-error @+1 {{reads the sequence's position, so a launch of @advance must follow it}}
    %0 = kernel.launch @positions() : () -> tensor<?xi32>
    return
  }
}

// -----

module attributes {kernel.target = #kernel.target<"sm_121a">} {
  func.func @main() attributes {nn.context = 16} {
    // expected-error @+1 {{must run once in each call}}
    kernel.launch @advance() {ends_state} : () -> ()
    kernel.launch @advance() {ends_state} : () -> ()
    return
  }
}

// -----

// Generated code would round to nearest.
!f = tensor<128x128xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !f) {
    %0 = kernel.launch @dl_fma(%x, %x) epilogue @f config {acc = f32} : (!f, !f) -> tensor<128x128xbf16>
    return
  }
  func.func private @f(%sum: f32) -> bf16 attributes {kernel.outlined} {
    // expected-error @+1 {{is supported only with its default rounding}}
    %0 = arith.truncf %sum downward : f32 to bf16
    return %0 : bf16
  }
}
