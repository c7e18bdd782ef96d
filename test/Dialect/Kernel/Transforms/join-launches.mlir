// RUN: sl-opt %s --kernel-choose-tiles --kernel-join-launches | FileCheck %s
// RUN: sl-opt %s --kernel-choose-tiles --kernel-join-launches --kernel-join-launches | FileCheck %s

!x = tensor<?x64xf32>
!f = tensor<64x64xf32>
!w = !sl.scaled<64x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>

module attributes {kernel.target = #kernel.target<"gfx906">} {
  // The formats differ, and a launch that reads the first dot comes between them.
  // CHECK-LABEL: @siblings
  // CHECK-NEXT: %[[F:.*]] = kernel.view
  // CHECK-NEXT: %[[Y:.*]]:2 = kernel.siblings
  // CHECK-NEXT:   kernel.launch @small_m_fma(%arg0, %arg1)
  // CHECK-NEXT:   kernel.launch @small_m_fma(%arg0, %[[F]])
  // CHECK-NEXT:   kernel.yield
  // CHECK-NEXT: }
  // CHECK-NEXT: %[[Z:.*]] = kernel.launch @small_m_fma(%[[Y]]#0, %arg1)
  // CHECK-NEXT: return %[[Z]], %[[Y]]#1
  func.func @siblings(%x: !x, %w: !w, %flat: tensor<4096xf32>) -> (!x, !x) attributes {sl.max_m = 4} {
    %0 = kernel.launch @small_m_fma(%x, %w) config {acc = f32} : (!x, !w) -> !x
    %1 = kernel.launch @small_m_fma(%0, %w) config {acc = f32} : (!x, !w) -> !x
    %f = kernel.view %flat : tensor<4096xf32> -> !f
    %2 = kernel.launch @small_m_fma(%x, %f) config {acc = f32} : (!x, !f) -> !x
    return %1, %2 : !x, !x
  }

  // One reads the first, one has other threads, and one another tile of the extent.
  // CHECK-LABEL: @cannot_join
  // CHECK-NOT: kernel.siblings
  func.func @cannot_join(%x: !x, %w: !w) -> (!x, !x, !x) attributes {sl.max_m = 4} {
    %0 = kernel.launch @small_m_fma(%x, %w) config {acc = f32} : (!x, !w) -> !x
    %1 = kernel.launch @small_m_fma(%x, %w, %0) epilogue @add config {acc = f32} : (!x, !w, !x) -> !x
    %2 = kernel.launch @small_m_dot(%x, %w) config {acc = f32} tile [4, 16] : (!x, !w) -> !x
    %3 = kernel.launch @small_m_fma(%x, %w) config {acc = f32} tile [1, 8] : (!x, !w) -> !x
    return %1, %2, %3 : !x, !x, !x
  }

  // CHECK-LABEL: @many_rows
  // CHECK-NOT: kernel.siblings
  func.func @many_rows(%x: !x, %w: !w, %f: !f) -> (!x, !x) attributes {sl.max_m = 17} {
    %0 = kernel.launch @dl_fma(%x, %w) config {acc = f32} : (!x, !w) -> !x
    %1 = kernel.launch @dl_fma(%x, %f) config {acc = f32} : (!x, !f) -> !x
    return %0, %1 : !x, !x
  }

  func.func private @add(%sum: f32, %other: f32) -> f32 attributes {kernel.outlined} {
    %0 = arith.addf %sum, %other : f32
    return %0 : f32
  }
}
