// RUN: sl-opt %s --kernel-add-backups=target=sm_100a | sl-opt | FileCheck %s --check-prefixes=CHECK,SWIZZLED
// RUN: sl-opt %s --kernel-add-backups=target=sm_120a | FileCheck %s --check-prefixes=CHECK,EITHER
// RUN: sl-opt %s --kernel-dispatch-on-m=target=sm_100a --kernel-add-backups | FileCheck %s --check-prefix=BOTH

!rows = !sl.scaled<?x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!x = !sl.scaled<?x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!w = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!y = tensor<?x128xf32>

// cuDNN can absorb a swizzle that is its own. The backup has one only if it needs it.
// CHECK-LABEL:   @backed_up
// CHECK-NEXT:    %[[Y:.*]] = kernel.try
// CHECK-NEXT:      %[[X:.*]] = sl.relayout %arg0
// CHECK-NEXT:      sl.dot %[[X]], %arg1 acc f32 {{.*}}backend = "cudnn", kernel = "block_scaled_matmul"}
// CHECK-NEXT:      kernel.yield
// CHECK-NEXT:    } else {
// SWIZZLED-NEXT:   %[[X:.*]] = sl.relayout %arg0
// SWIZZLED-NEXT:   sl.dot %[[X]], %arg1 acc f32 {{.*}}backend = "nvvm", kernel = "tensor_core"}
// EITHER-NEXT:     sl.dot %arg0, %arg1 acc f32 {{.*}}backend = "nvvm", kernel = "tensor_core"}
// CHECK:         return %[[Y]]

// BOTH-LABEL: @backed_up
// BOTH-NEXT:  kernel.dispatch at_most 8
// BOTH-NEXT:    kernel = "small_m"}
// BOTH-NEXT:    kernel.yield
// BOTH-NEXT:  } else {
// BOTH-NEXT:    kernel.try
func.func @backed_up(%rows: !rows, %w: !w) -> !y attributes {sl.max_m = 64} {
  %x = sl.relayout %rows : !rows -> !x
  %y = sl.dot %x, %w acc f32 {adaptive, backend = "cudnn", kernel = "block_scaled_matmul", replaceable} : !x, !w -> !y
  return %y : !y
}

// CHECK-LABEL: @shared_relayout
// CHECK-NEXT:  %[[X:.*]] = sl.relayout
// CHECK-NEXT:  kernel.try
// CHECK-COUNT-2: sl.dot %[[X]]
func.func @shared_relayout(%rows: !rows, %w: !w) -> (!y, !x) attributes {sl.max_m = 64} {
  %x = sl.relayout %rows : !rows -> !x
  %y = sl.dot %x, %w acc f32 {backend = "cudnn", kernel = "block_scaled_matmul", replaceable} : !x, !w -> !y
  return %y, %x : !y, !x
}

// CHECK-LABEL: @asked_for
// CHECK-NOT: kernel.try
// CHECK-NOT: replaceable
func.func @asked_for(%x: !x, %w: !w) -> (!y, !y) attributes {sl.max_m = 64} {
  %0 = sl.dot %x, %w acc f32 {backend = "cudnn", kernel = "block_scaled_matmul"} : !x, !w -> !y
  %1 = sl.dot %x, %w acc f32 {backend = "cudnn", kernel = "block_scaled_matmul", replaceable, sl.kernel = "block_scaled_matmul"} : !x, !w -> !y
  return %0, %1 : !y, !y
}
