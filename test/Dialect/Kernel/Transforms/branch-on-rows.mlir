// RUN: sl-opt %s --kernel-branch-on-rows | FileCheck %s
// A launch that is in its range already gets no further branch.
// RUN: sl-opt %s --kernel-branch-on-rows --kernel-branch-on-rows | FileCheck %s

!w = !sl.scaled<4096x4096, #sl.format<nvfp4>, fragments<bf16>>
!x = tensor<?x4096xbf16>
!y = tensor<?x4096xf32>

module attributes {kernel.target = #kernel.target<"sm_90a">} {
  // CHECK-LABEL: @every_range
  // CHECK-NEXT: kernel.dispatch at_most 64
  // CHECK-NEXT:   @wgmma_fragment_dot
  // CHECK:      } else {
  // CHECK-NEXT:   kernel.dispatch at_most 512
  // CHECK-NEXT:     @wgmma_fragment_dot
  // CHECK:        } else {
  // CHECK-NEXT:     @wgmma_fragment_dot
  func.func @every_range(%x: !x, %w: !w) -> !y attributes {sl.max_m = 4096} {
    %y = kernel.launch @wgmma_fragment_dot(%x, %w) config {acc = f32} : (!x, !w) -> !y
    return %y : !y
  }

  // No call has more than 64 rows, and a tile is the user's choice.
  // CHECK-LABEL: @one_range
  // CHECK-NOT: kernel.dispatch
  func.func @one_range(%x: !x, %w: !w) -> (!y, !y) attributes {sl.max_m = 64} {
    %0 = kernel.launch @wgmma_fragment_dot(%x, %w) config {acc = f32} : (!x, !w) -> !y
    %1 = kernel.launch @small_m_mma_dot(%x, %w) config {acc = f32} tile [8, 64] : (!x, !w) -> !y
    return %0, %1 : !y, !y
  }
}
