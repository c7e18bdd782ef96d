// RUN: sl-opt %s --kernel-merge-dispatches | FileCheck %s

!y = tensor<?x64xf32>
!w = tensor<64x64xf32>
!q = !sl.scaled<?x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>

module attributes {kernel.target = #kernel.target<"gfx906">} {
  // The quantizer moves into the branch that reads it. Only the second dot reads the first.
  // CHECK-LABEL: @gate_and_up
  // CHECK-NEXT: %[[Y:.*]] = kernel.dispatch at_most 8 -> tensor<?x64xf32> {
  // CHECK-NEXT:   %[[P:.*]] = kernel.prologue(%arg0)
  // CHECK-NEXT:   %[[UP:.*]] = kernel.launch @small_m_fma(%[[P]], %arg1)
  // CHECK-NEXT:   kernel.launch @small_m_fma(%[[P]], %arg1, %[[UP]])
  // CHECK-NEXT:   kernel.yield
  // CHECK-NEXT: } else {
  // CHECK-NEXT:   %[[Q:.*]] = kernel.launch @quantize(%arg0)
  // CHECK-NEXT:   %[[UP:.*]] = kernel.launch @dl_fma(%[[Q]], %arg1)
  // CHECK-NEXT:   kernel.launch @dl_fma(%[[Q]], %arg1, %[[UP]])
  // CHECK:      return %[[Y]]
  func.func @gate_and_up(%x: !y, %w: !w) -> !y {
    %p = kernel.prologue(%x) rule "ggml" : (!y) -> !q
    %q = kernel.launch @quantize(%x) config {lanes = 8, rule = "ggml"} : (!y) -> !q
    %up = kernel.dispatch at_most 8 -> !y {
      %0 = kernel.launch @small_m_fma(%p, %w) config {acc = f32} : (!q, !w) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @dl_fma(%q, %w) config {acc = f32} : (!q, !w) -> !y
      kernel.yield %0 : !y
    }
    %y = kernel.dispatch at_most 8 -> !y {
      %0 = kernel.launch @small_m_fma(%p, %w, %up) epilogue @product config {acc = f32} : (!q, !w, !y) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @dl_fma(%q, %w, %up) epilogue @product config {acc = f32} : (!q, !w, !y) -> !y
      kernel.yield %0 : !y
    }
    return %y : !y
  }

  // The dot with the higher limit branches twice.
  // CHECK-LABEL: @two_limits
  // CHECK-NEXT: %[[Y:.*]]:2 = kernel.dispatch at_most 4
  // CHECK-NEXT:   @small_m_fma(%arg0, %arg1)
  // CHECK-NEXT:   @small_m_fma(%arg0, %arg2)
  // CHECK-NEXT:   kernel.yield
  // CHECK-NEXT: } else {
  // CHECK-NEXT:   kernel.dispatch at_most 8
  // CHECK:        @dl_fma(%arg0, %arg2)
  // CHECK:      return %[[Y]]#0, %[[Y]]#1
  func.func @two_limits(%x: !y, %v: !w, %w: !w) -> (!y, !y) {
    %a = kernel.dispatch at_most 8 -> !y {
      %0 = kernel.launch @small_m_fma(%x, %v) config {acc = f32} : (!y, !w) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @dl_fma(%x, %v) config {acc = f32} : (!y, !w) -> !y
      kernel.yield %0 : !y
    }
    %b = kernel.dispatch at_most 4 -> !y {
      %0 = kernel.launch @small_m_fma(%x, %w) config {acc = f32} : (!y, !w) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @dl_fma(%x, %w) config {acc = f32} : (!y, !w) -> !y
      kernel.yield %0 : !y
    }
    return %a, %b : !y, !y
  }

  // The second dot needs a step that comes between them.
  // CHECK-LABEL: @stay_apart
  // CHECK-COUNT-2: kernel.dispatch
  func.func @stay_apart(%x: !y, %w: !w) -> (!y, !y) {
    %a = kernel.dispatch at_most 8 -> !y {
      %0 = kernel.launch @small_m_fma(%x, %w) config {acc = f32} : (!y, !w) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @dl_fma(%x, %w) config {acc = f32} : (!y, !w) -> !y
      kernel.yield %0 : !y
    }
    %between = kernel.launch @dl_fma(%a, %w) config {acc = f32} : (!y, !w) -> !y
    %b = kernel.dispatch at_most 8 -> !y {
      %0 = kernel.launch @small_m_fma(%x, %w, %between) epilogue @product config {acc = f32} : (!y, !w, !y) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @dl_fma(%x, %w, %between) epilogue @product config {acc = f32} : (!y, !w, !y) -> !y
      kernel.yield %0 : !y
    }
    return %a, %b : !y, !y
  }

  func.func private @product(%sum: f32, %other: f32) -> f32 attributes {kernel.outlined} {
    %0 = arith.mulf %sum, %other : f32
    return %0 : f32
  }
}
