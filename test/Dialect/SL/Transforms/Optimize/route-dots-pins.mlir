// RUN: sl-opt %s --sl-route-dots=target=sm_100a --split-input-file --verify-diagnostics | FileCheck %s
// A pin overrides the option.
// RUN: sl-opt %s --sl-route-dots="target=sm_100a kernel=naive" --split-input-file --verify-diagnostics | FileCheck %s

!x = !sl.scaled<?x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!w = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!y = tensor<?x128xf32>

// Unpinned, these would go to cuDNN and be adaptive. Each kernel gets the layout that it reads.
// CHECK-LABEL: @pinned
// CHECK-COUNT-2: sl.relayout
// CHECK-NEXT: sl.dot {{.*}} {backend = "nvvm", kernel = "tensor_core", sl.kernel = "tensor_core"}
// CHECK-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "nvvm", kernel = "tensor_core", sl.kernel = "decoded_mma_dot"}
// CHECK-NEXT: sl.dot %arg2, %arg3 acc f32 {backend = "nvvm", kernel = "small_m", sl.kernel = "small_m"}
func.func @pinned(%x: !x, %w: !w, %h: !y, %v: tensor<128x128xf32>) -> (!y, !y, !y) {
  %family = sl.dot %x, %w acc f32 {sl.kernel = "tensor_core"} : !x, !w -> !y
  %launch = sl.dot %x, %w acc f32 {sl.kernel = "decoded_mma_dot"} : !x, !w -> !y
  %plain = sl.dot %h, %v acc f32 {sl.kernel = "small_m"} : !y, tensor<128x128xf32> -> !y
  return %family, %launch, %plain : !y, !y, !y
}

// -----

!f = tensor<16x16xf32>
func.func @cannot_hold(%x: !f) -> !f {
  // expected-error @+1 {{the kernel 'wgmma_dot' cannot take this dot: sm_100a has no wgmma}}
  %y = sl.dot %x, %x acc f32 {sl.kernel = "wgmma_dot"} : !f, !f -> !f
  return %y : !f
}

// -----

!f = tensor<16x16xf32>
func.func @malformed(%x: !f) -> !f {
  // expected-error @+1 {{sl.tile = [ROWS, COLUMNS]}}
  %y = sl.dot %x, %x acc f32 {sl.tile = [16, 0]} : !f, !f -> !f
  return %y : !f
}
