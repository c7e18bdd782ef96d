// RUN: sl-opt %s --kernel-dispatch-on-m=target=sm_100a | FileCheck %s

!rows = !sl.scaled<?x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!x = !sl.scaled<?x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!w = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!y = tensor<?x128xf32>

// small_m reads any layout, so only calls with many rows pay for the swizzle.
// CHECK-LABEL: @dispatches
// CHECK-NEXT: %[[Y:.*]] = kernel.dispatch at_most 8
// CHECK-NEXT:   sl.dot %arg0, %arg1 acc f32 {backend = "nvvm", kernel = "small_m"}
// CHECK-NEXT:   kernel.yield
// CHECK-NEXT: } else {
// CHECK-NEXT:   %[[X:.*]] = sl.relayout %arg0
// CHECK-NEXT:   sl.dot %[[X]], %arg1 acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"}
// CHECK:      return %[[Y]]
func.func @dispatches(%rows: !rows, %w: !w) -> !y attributes {sl.max_m = 64} {
  %x = sl.relayout %rows : !rows -> !x
  %y = sl.dot %x, %w acc f32 {adaptive, backend = "cudnn", kernel = "block_scaled_matmul"} : !x, !w -> !y
  return %y : !y
}

// A relayout with another user stays in front.
// CHECK-LABEL: @shared_relayout
// CHECK-NEXT: %[[X:.*]] = sl.relayout
// CHECK-NEXT: kernel.dispatch
// CHECK-NEXT:   sl.dot %[[X]]
func.func @shared_relayout(%rows: !rows, %w: !w) -> (!y, !x) attributes {sl.max_m = 64} {
  %x = sl.relayout %rows : !rows -> !x
  %y = sl.dot %x, %w acc f32 {adaptive, backend = "nvvm", kernel = "tensor_core"} : !x, !w -> !y
  return %y, %x : !y, !x
}

// CHECK-LABEL: @never_many_rows
// CHECK-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "nvvm", kernel = "small_m"}
// CHECK-NEXT: return
func.func @never_many_rows(%rows: !rows, %w: !w) -> !y attributes {sl.max_m = 8} {
  %x = sl.relayout %rows : !rows -> !x
  %y = sl.dot %x, %w acc f32 {adaptive, backend = "nvvm", kernel = "tensor_core"} : !x, !w -> !y
  return %y : !y
}

// A dot must be adaptive, not pinned, and one that small_m takes: its K is a multiple of 16.
// CHECK-LABEL: @stays
// CHECK-NOT: kernel.dispatch
// CHECK-NOT: small_m
func.func @stays(%x: !x, %w: !w, %odd: tensor<?x7xf32>, %v: tensor<128x7xf32>) -> (!y, !y, !y)
    attributes {sl.max_m = 64} {
  %0 = sl.dot %x, %w acc f32 {backend = "nvvm", kernel = "tensor_core"} : !x, !w -> !y
  %1 = sl.dot %x, %w acc f32 {adaptive, backend = "nvvm", kernel = "tensor_core", sl.kernel = "tcgen05_dot"} : !x, !w -> !y
  %2 = sl.dot %odd, %v acc f32 {adaptive, backend = "nvvm", kernel = "naive"} : tensor<?x7xf32>, tensor<128x7xf32> -> !y
  return %0, %1, %2 : !y, !y, !y
}
