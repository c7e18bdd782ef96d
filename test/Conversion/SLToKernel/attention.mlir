// RUN: sl-opt %s --convert-sl-to-nvvm=target=sm_90a --kernel-choose-tiles --split-input-file --verify-diagnostics=only-expected \
// RUN:   | FileCheck %s --check-prefixes=CHECK,H100
// RUN: sl-opt %s --convert-sl-to-rocdl=target=gfx906 --kernel-choose-tiles --split-input-file \
// RUN:   | FileCheck %s --check-prefixes=CHECK,MI50

!q = tensor<?x32x128xf32>
!k = tensor<?x8x128xf32>
!p = tensor<?xi32>
!f = tensor<64xf32>
!w = tensor<128xf32>

// Two layers of an 8B model. To decode, each is one launch with a block for every multiprocessor.
// They share their turns, and the position moves on once.
// CHECK-LABEL: @layers
// CHECK-NEXT: %[[POSITIONS:.*]] = kernel.launch @positions
// CHECK-NEXT: %[[TURNS:.*]] = kernel.launch @rope_turns(%[[POSITIONS]], %arg4) {{.*}} -> tensor<?x64x2xf32>
// CHECK-NEXT: %[[CACHE:.*]] = kernel.state : !kernel.state<tensor<8192x8x128xf16>>
// CHECK-NEXT: kernel.dispatch at_most 8
// CHECK-NEXT:   kernel.launch @decode_attention(%arg0, %arg1, %arg2, %[[TURNS]], %arg5, %arg5) into(%[[CACHE]])
// H100-SAME:      rope = "halves", {{.*}} splits = 17 {{.*}} tile [4, 64] grid <?x8x17 by 1x1x1> threads 256
// MI50-SAME:      rope = "halves", {{.*}} splits = 8 {{.*}} tile [4, 32] grid <?x8x8 by 1x1x1> threads 256
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: } else {
// CHECK-NEXT:   %[[QUERIES:.*]] = kernel.launch @prepare_heads(%arg0, %arg1, %arg2, %[[TURNS]], %arg5, %arg5) into(%[[CACHE]])
// H100-NEXT:    kernel.launch @mma_attention(%[[QUERIES]], %[[CACHE]]) {{.*}} tile [64, 64] grid <?x32 by 64x1> threads 128
// MI50-NEXT:    kernel.launch @tiled_attention(%[[QUERIES]], %[[CACHE]]) {{.*}} tile [64, 16] grid <?x32 by 64x1> threads 256
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: kernel.state : !kernel.state<tensor<8192x8x128xf32>>
// CHECK-NEXT: kernel.dispatch at_most 8
// CHECK-NEXT:   kernel.launch @decode_attention(%{{.*}}, %arg1, %arg2, %[[TURNS]]) into
// CHECK-SAME:     rope = "interleaved", {{.*}} window = 100
// CHECK:      }
// CHECK:      kernel.launch @advance
// CHECK-NEXT: return
func.func @layers(%q: !q, %k: !k, %v: !k, %tokens: !p, %f: !f {sl.weight}, %w: !w {sl.weight}) -> !q
    attributes {nn.context = 4096, sl.max_m = 256} {
  %p = nn.positions %tokens : !p -> !p
  %0 = nn.rms_norm %q, %w epsilon 1.0e-6 : !q, !w
  %1 = nn.rms_norm %k, %w epsilon 1.0e-6 : !k, !w
  %2 = nn.rope %0, %p, %f : !q, !p, !f
  %3 = nn.rope %1, %p, %f : !k, !p, !f
  %4 = nn.attention %2, %3, %v scale 0.125 cache f16 : !q, !k
  %5 = nn.rope %4, %p, %f interleaved : !q, !p, !f
  %6 = nn.rope %k, %p, %f interleaved : !k, !p, !f
  %7 = nn.attention %5, %6, %v scale 0.125 window 100 : !q, !k
  return %7 : !q
}

// -----

// Long chunks fill the chip even with twice the rows in a block.
// CHECK-LABEL: @long_chunks
// CHECK: kernel.launch @append_to_cache
// H100-NEXT: kernel.launch @mma_attention{{.*}} tile [128, 32]
!q = tensor<?x32x128xf32>
func.func @long_chunks(%x: !q) -> !q attributes {nn.context = 4096, sl.max_m = 1024} {
  %0 = nn.attention %x, %x, %x scale 0.125 cache bf16 : !q, !q
  return %0 : !q
}

// -----

// CHECK-LABEL: @no_prompts
// CHECK-NEXT: kernel.state
// CHECK-NEXT: kernel.launch @decode_attention{{.*}} splits = 1 {{.*}} -> (tensor<?x2x64xf32>, tensor<2x2x1x68xf32>)
// CHECK-NEXT: kernel.launch @advance
!q = tensor<?x2x64xf32>
func.func @no_prompts(%x: !q) -> !q attributes {nn.context = 16, sl.max_m = 2} {
  %0 = nn.attention %x, %x, %x scale 0.125 : !q, !q
  return %0 : !q
}

// -----

// CHECK-LABEL: @slow_paths
!odd = tensor<?x2x12xf32>
!wide = tensor<?x2x256xf32>
!many = tensor<?x80x128xf32>
!one = tensor<?x1x128xf32>
func.func @slow_paths(%odd: !odd, %wide: !wide, %many: !many, %one: !one) -> (!odd, !odd, !wide, !many)
    attributes {nn.context = 64} {
  // CHECK-NOT: kernel.dispatch
  // CHECK: kernel.launch @attention
  // expected-remark @+1 {{attention takes one key at a time, which is far slower, as a cached head of 24 bytes is no multiple of 16}}
  %0 = nn.attention %odd, %odd, %odd scale 0.125 cache f16 : !odd, !odd
  // CHECK: kernel.launch @tiled_attention
  // expected-remark @+1 {{a prompt's attention gets no tensor cores, as the head size 12 is no multiple of 8 up to 256}}
  %1 = nn.attention %odd, %odd, %odd scale 0.125 : !odd, !odd
  // CHECK: kernel.launch @tiled_attention
  // expected-remark @+1 {{a prompt's attention gets no tensor cores, as heads of 256 fit a block only with a 16-bit cache}}
  %2 = nn.attention %wide, %wide, %wide scale 0.125 : !wide, !wide
  // CHECK-NOT: @decode_attention
  // expected-remark @+1 {{decoding uses a prompt's attention, which is slower, as 80 heads share a key head, and a block holds 64}}
  %3 = nn.attention %many, %one, %one scale 0.125 : !many, !one
  return %0, %1, %2, %3 : !odd, !odd, !wide, !many
}
