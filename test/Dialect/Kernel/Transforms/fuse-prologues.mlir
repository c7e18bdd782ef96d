// RUN: sl-opt %s --nn-decompose --sl-fuse-elementwise --convert-sl-to-rocdl=target=gfx906 \
// RUN:     --kernel-fuse-prologues | FileCheck %s

!x = tensor<?x64xf32>
!g = tensor<64xf32>
!q = !sl.scaled<?x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!fp4 = !sl.scaled<?x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!w = !sl.scaled<64x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>

// Five launches go: the zeros, the sums, the factors, the products and the quantizer.
// CHECK-LABEL: @few_rows
// CHECK-NOT:  kernel.launch
// CHECK:      %[[Q:.*]] = kernel.prologue(%arg0) vectors(%arg1)
// CHECK-SAME:     term @term_0 factor @factor_0 value @value_0 rule "ggml"
// CHECK-NEXT: kernel.launch @small_m_dot4(%[[Q]], %arg2)
// CHECK-NEXT: return
func.func @few_rows(%x: !x, %gamma: !g, %w: !w) -> !x attributes {sl.max_m = 8} {
  %n = nn.rms_norm %x, %gamma epsilon 1.0e-6 : !x, !g
  %q = sl.quantize %n rule = ggml : !x -> !q
  %y = sl.dot %q, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !q, !w -> !x
  return %y : !x
}

// Each block of a dot would repeat too much, so the norm is a launch.
// CHECK-LABEL: @many_rows
// CHECK-NOT:  kernel.launch
// CHECK:      %[[P:.*]] = kernel.prologue(%arg0) vectors(%arg1) {{.*}} rule "ggml"
// CHECK-NEXT: %[[Q:.*]] = kernel.launch @store_rows(%[[P]])
// CHECK-NEXT: kernel.launch @small_m_dot4(%[[Q]], %arg2)
func.func @many_rows(%x: !x, %gamma: !g, %w: !w) -> !x attributes {sl.max_m = 17} {
  %n = nn.rms_norm %x, %gamma epsilon 1.0e-6 : !x, !g
  %q = sl.quantize %n rule = ggml : !x -> !q
  %y = sl.dot %q, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !q, !w -> !x
  return %y : !x
}

// A dot of few rows finds a global scale itself. With many rows, that takes its own launch.
// CHECK-LABEL: @global_scale
// CHECK:      %[[N:.*]] = kernel.launch @store_rows
// CHECK-NEXT: kernel.launch @find_maxima(%[[N]])
// CHECK-NEXT: %[[STORED:.*]] = kernel.launch @quantize(%[[N]]
// CHECK-NEXT: %[[Q:.*]] = kernel.prologue(%arg0) vectors(%arg1) {{.*}} rule "nearest"
// CHECK:      @small_m_dot4(%[[Q]],
// CHECK:      @dl_dot4(%[[STORED]],
func.func @global_scale(%x: !x, %gamma: !g, %w: !w) -> !x attributes {sl.max_m = 64} {
  %n = nn.rms_norm %x, %gamma epsilon 1.0e-6 : !x, !g
  %q = sl.quantize %n rule = nearest : !x -> !fp4
  %y = kernel.dispatch at_most 8 -> !x {
    %0 = sl.dot %q, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !fp4, !w -> !x
    kernel.yield %0 : !x
  } else {
    %0 = sl.dot %q, %w acc f32 {backend = "rocdl", kernel = "dot4"} : !fp4, !w -> !x
    kernel.yield %0 : !x
  }
  return %y : !x
}

// A value that every call stores anyway is read from there.
// CHECK-LABEL: @also_returned
// CHECK-NEXT: %[[Q:.*]] = kernel.launch @quantize(%arg0)
// CHECK-NEXT: kernel.launch @small_m_dot4(%[[Q]], %arg1)
func.func @also_returned(%x: !x, %w: !w) -> (!x, !q) attributes {sl.max_m = 8} {
  %q = sl.quantize %x rule = ggml : !x -> !q
  %y = sl.dot %q, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !q, !w -> !x
  return %y, %q : !x, !q
}

// An exponential is too slow to repeat, and a sum of two tensors has two sources.
// CHECK-LABEL: @only_the_quantizer
// CHECK-NEXT: %[[E:.*]] = kernel.launch @loop(%arg0)
// CHECK-NEXT: %[[S:.*]] = kernel.launch @loop(%arg0, %arg1)
// CHECK-NEXT: kernel.prologue(%[[E]]) rule "ggml"
// CHECK-NEXT: @small_m_dot4
// CHECK-NEXT: @small_m_fma(%[[S]],
func.func @only_the_quantizer(%x: !x, %z: !x, %w: !w) -> (!x, !x) attributes {sl.max_m = 8} {
  %e = linalg.exp ins(%x : !x) outs(%x : !x) -> !x
  %s = linalg.add ins(%x, %z : !x, !x) outs(%x : !x) -> !x
  %q = sl.quantize %e rule = ggml : !x -> !q
  %0 = sl.dot %q, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !q, !w -> !x
  %1 = sl.dot %s, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !x, !w -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func private @term_0(%arg0: f32) -> f32
// CHECK-NEXT:    arith.mulf %arg0, %arg0
// CHECK-LABEL: func private @factor_0(%arg0: f32) -> f32
// CHECK:         math.rsqrt
// CHECK-LABEL: func private @value_0(%arg0: f32, %arg1: f32, %arg2: f32) -> f32
// CHECK-NEXT:    %[[UNIT:.*]] = arith.mulf %arg0, %arg1
// CHECK-NEXT:    arith.mulf %[[UNIT]], %arg2
