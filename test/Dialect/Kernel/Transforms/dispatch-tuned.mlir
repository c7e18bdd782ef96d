// RUN: sl-opt %s --kernel-dispatch-tuned --split-input-file --verify-diagnostics | FileCheck %s

!x = !sl.scaled<?x256, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!w = !sl.scaled<128x256, #sl.format<mxfp8>, scales = #sl.layout<row_major>>

// Two powers of two with one choice share a branch, and the gaps keep the dot as it was.
// CHECK-LABEL: @main
// CHECK:      kernel.dispatch {{.*}} 2
// CHECK-NEXT:   sl.dot {{.*}} kernel = "tensor_core"}
// CHECK:      kernel.dispatch {{.*}} 8
// CHECK-NEXT:   sl.dot {{.*}} kernel = "small_m", sl.kernel = "small_m_dot", sl.tile = [4, 16]}
// CHECK:      kernel.dispatch {{.*}} 32
// CHECK-NEXT:   sl.dot {{.*}} kernel = "tensor_core"}
// CHECK-NOT:  kernel.dispatch
// CHECK:        sl.dot {{.*}} kernel = "naive", sl.kernel = "naive_dot"}
// CHECK-NOT:  sl.dot
module attributes {kernel.target = #kernel.target<"sm_100a">} {
  func.func @main(%x: !x, %w: !w) -> tensor<?x128xf32> attributes {sl.max_m = 50} {
    // expected-remark @below {{not using the tuned tcgen05_dot for up to 64 rows: it reads scales in swizzled_128x4}}
    %y = sl.dot %x, %w acc f32 {backend = "nvvm", kernel = "tensor_core", sl.tuned = [
        {rows = 4, sl.kernel = "small_m_dot", sl.tile = [4, 16]},
        {rows = 4, sl.kernel = "naive_dot"},
        {rows = 8, sl.kernel = "small_m_dot", sl.tile = [4, 16]},
        {rows = 64, sl.kernel = "tcgen05_dot"},
        {rows = 64, sl.kernel = "naive_dot"},
        {rows = 128, sl.kernel = "small_m_dot"}]} : !x, !w -> tensor<?x128xf32>
    return %y : tensor<?x128xf32>
  }
}

// -----

!w = !sl.scaled<128x256, #sl.format<mxfp8>, scales = #sl.layout<row_major>>

// A library that the tuner chose gets a backup.
// CHECK-LABEL: @main
// CHECK: sl.dot {{.*}} kernel = "dequantize_matmul", replaceable}
module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: tensor<4x256xbf16>, %w: !w) -> tensor<4x128xf32> {
    %y = sl.dot %x, %w acc f32 {backend = "cudnn", kernel = "dequantize_matmul",
        sl.kernel = "dequantize_matmul", sl.tuned = [{rows = 4, sl.kernel = "dequantize_matmul"}]}
        : tensor<4x256xbf16>, !w -> tensor<4x128xf32>
    return %y : tensor<4x128xf32>
  }
}

// -----

module attributes {kernel.target = #kernel.target<"sm_90a">} {
  func.func @main(%x: tensor<?x32xf32>, %w: tensor<8x32xf32>) -> tensor<?x8xf32>
      attributes {sl.max_m = 8} {
    // expected-error @below {{each choice in 'sl.tuned' needs 'rows', and an 'sl.kernel' that sm_90a has}}
    %y = sl.dot %x, %w acc f32 {backend = "nvvm", kernel = "naive",
        sl.tuned = [{rows = 4, sl.kernel = "dl_fma"}]}
        : tensor<?x32xf32>, tensor<8x32xf32> -> tensor<?x8xf32>
    return %y : tensor<?x8xf32>
  }
}
