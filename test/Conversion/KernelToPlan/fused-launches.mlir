// RUN: sl-opt %s --sl-plan-pipeline | FileCheck %s

!x = tensor<?x64xf32>
!w = tensor<64x64xf32>
!q = !sl.scaled<?x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>

// A prologue's source is in use for as long as the prologue is, so the dots' results get other
// memory. Siblings write a branch's results in place.
// CHECK:      plan.alloc arena bytes 2048 at 0
// CHECK:      kernel.launch @dl_fma({{.*}}) into(%[[X:[0-9]+]])
// CHECK:      %[[P:.*]] = kernel.prologue(%[[X]]) rule "ggml" : (!plan.buffer<
// CHECK:      plan.alloc arena bytes 2048 at 2048
// CHECK:      plan.alloc arena bytes 2048 at 4096
// CHECK:      plan.if_extent "m" at_most 1 {
// CHECK-NEXT:   kernel.siblings {
// CHECK-NEXT:     kernel.launch @small_m_fma(%[[P]], {{.*}}) into(%[[A:[0-9]+]])
// CHECK-NEXT:     kernel.launch @small_m_fma(%[[P]], {{.*}}) into(%[[B:[0-9]+]])
// CHECK-NEXT:   {{^ *[}]$}}
// CHECK-NEXT: } else {
// CHECK-NEXT:   kernel.launch @small_m_fma(%[[P]], {{.*}}) into(%[[A]])
// CHECK-NEXT:   plan.copy(%[[A]]) into(%[[B]])
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%input: !x, %w: !w) -> !x attributes {sl.max_m = 8} {
    %x = kernel.launch @dl_fma(%input, %w) config {acc = f32} : (!x, !w) -> !x
    %p = kernel.prologue(%x) rule "ggml" : (!x) -> !q
    %a, %b = kernel.dispatch at_most 1 -> !x, !x {
      %both:2 = kernel.siblings -> !x, !x {
        %0 = kernel.launch @small_m_fma(%p, %w) config {acc = f32} : (!q, !w) -> !x
        %1 = kernel.launch @small_m_fma(%p, %w) config {acc = f32} : (!q, !w) -> !x
        kernel.yield %0, %1 : !x, !x
      }
      kernel.yield %both#0, %both#1 : !x, !x
    } else {
      %0 = kernel.launch @small_m_fma(%p, %w) config {acc = f32} : (!q, !w) -> !x
      kernel.yield %0, %0 : !x, !x
    }
    %y = kernel.launch @dl_fma(%a, %w, %b) epilogue @add config {acc = f32} : (!x, !w, !x) -> !x
    return %y : !x
  }
  func.func private @add(%sum: f32, %other: f32) -> f32 attributes {kernel.outlined} {
    %0 = arith.addf %sum, %other : f32
    return %0 : f32
  }
}
