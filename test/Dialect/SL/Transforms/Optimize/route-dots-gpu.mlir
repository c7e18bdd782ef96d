// RUN: sl-opt %s --sl-route-dots="target=sm_100a" | FileCheck %s --check-prefixes=CHECK,CUDA,BLACKWELL
// RUN: sl-opt %s --sl-route-dots="target=sm_121" | FileCheck %s --check-prefixes=CHECK,CUDA,BLACKWELL
// RUN: sl-opt %s --sl-route-dots="target=sm_90a" | FileCheck %s --check-prefixes=CHECK,CUDA,HOPPER
// RUN: sl-opt %s --sl-route-dots="target=gfx906" | FileCheck %s --check-prefixes=CHECK,AMD
// RUN: sl-opt %s --sl-route-dots="target=sm_100a cudnn-version=9.12" | FileCheck %s --check-prefixes=CHECK,OLD
// RUN: sl-opt %s --sl-route-dots="target=sm_100a cudnn-version=9.23.1" | FileCheck %s --check-prefixes=CHECK,NEW

#fp4 = #sl.format<nvfp4_no_global>
!plain = !sl.scaled<16x64, #fp4, scales = #sl.layout<row_major>>
!unclean = !sl.scaled<16x64, #fp4, scales = #sl.layout<swizzled_128x4>>
!clean = !sl.scaled<16x64, #fp4, scales = #sl.layout<swizzled_128x4>, padding = zero>
!global = !sl.scaled<16x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!k48 = !sl.scaled<16x48, #fp4, scales = #sl.layout<row_major>>
!dynamic = !sl.scaled<?x64, #fp4, scales = #sl.layout<row_major>>
!y = tensor<16x16xf32>

// CHECK-LABEL: @both_swizzled
// BLACKWELL-NEXT: sl.dot %arg0, %arg0 acc f32 {backend = "cudnn", kernel = "block_scaled_matmul", replaceable}
// HOPPER-NEXT: sl.relayout %arg0 {{.*}} #sl.layout<row_major>>
// HOPPER: {backend = "cudnn", kernel = "dequantize_matmul", replaceable}
// AMD-NEXT: sl.relayout %arg0 {{.*}} #sl.layout<row_major>>
// AMD: {backend = "rocdl", kernel = "dot4"}
func.func @both_swizzled(%x: !clean) -> !y {
  %0 = sl.dot %x, %x acc f32 : !clean, !clean -> !y
  return %0 : !y
}

// CHECK-LABEL: @each_side_on_its_own
// BLACKWELL-NEXT: %[[X:.+]] = sl.relayout %arg0 {{.*}} padding = zero>
// BLACKWELL-NEXT: %[[W:.+]] = sl.relayout %arg1 {{.*}} padding = zero>
// BLACKWELL-NEXT: sl.dot %[[X]], %[[W]]
// HOPPER-NEXT: %[[W:.+]] = sl.relayout %arg1
// HOPPER-NEXT: sl.dot %arg0, %[[W]]
func.func @each_side_on_its_own(%x: !plain, %w: !unclean) -> !y {
  %0 = sl.dot %x, %w acc f32 : !plain, !unclean -> !y
  return %0 : !y
}

// CHECK-LABEL: @weight_only
// CUDA-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "nvvm", kernel = "tensor_core"}
// NEW-NEXT: %[[W:.+]] = sl.relayout %arg1 {{.*}} #sl.layout<row_major>>
// NEW-NEXT: sl.dot %arg0, %[[W]] acc f32 {backend = "cudnn", kernel = "dequantize_matmul", replaceable}
// AMD: {backend = "rocdl", kernel = "fma"}
func.func @weight_only(%x: tensor<16x64xbf16>, %w: !clean) -> !y {
  %0 = sl.dot %x, %w acc f32 : tensor<16x64xbf16>, !clean -> !y
  return %0 : !y
}

// CHECK-LABEL: @not_for_cudnn
// CUDA-COUNT-2: {backend = "nvvm", kernel = "tensor_core"}
func.func @not_for_cudnn(%x: tensor<16x64xf32>, %w: !plain, %short: !k48) -> (!y, !y) {
  %0 = sl.dot %x, %w acc f32 : tensor<16x64xf32>, !plain -> !y
  %1 = sl.dot %short, %short acc f32 : !k48, !k48 -> !y
  return %0, %1 : !y, !y
}

// CHECK-LABEL: @global_scale_in_the_format
// CUDA: backend = "cudnn"
// OLD: backend = "nvvm"
func.func @global_scale_in_the_format(%x: !global) -> !y {
  %0 = sl.dot %x, %x acc f32 : !global, !global -> !y
  return %0 : !y
}

// CHECK-LABEL: @few_rows_take_any_layout
// CUDA-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "nvvm", kernel = "small_m"}
func.func @few_rows_take_any_layout(%x: tensor<8x64xbf16>, %w: !unclean) -> tensor<8x16xf32> {
  %0 = sl.dot %x, %w acc f32 : tensor<8x64xbf16>, !unclean -> tensor<8x16xf32>
  return %0 : tensor<8x16xf32>
}

// CHECK-LABEL: @dynamic_rows
// BLACKWELL: {adaptive, backend = "cudnn", kernel = "block_scaled_matmul", replaceable}
// HOPPER: {adaptive, backend = "nvvm", kernel = "tensor_core"}
func.func @dynamic_rows(%x: !dynamic, %w: !plain) -> tensor<?x16xf32> {
  %0 = sl.dot %x, %w acc f32 : !dynamic, !plain -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}

// cuDNN could take only the multiply and the add.
// CHECK-LABEL: @epilogue
// CUDA: sl.dot {{.*}} {backend = "nvvm", kernel = "tensor_core"}
// CHECK-NOT: linalg.generic
func.func @epilogue(%x: !clean, %g: tensor<1x1xf32>, %b: tensor<1x16xf32>) -> tensor<16x16xf16> {
  %y = sl.dot %x, %x acc f32 : !clean, !clean -> tensor<16x16xf16> epilogue (%g, %b : tensor<1x1xf32>, tensor<1x16xf32>) {
  ^bb0(%sum: f32, %factor: f32, %bias: f32):
    %0 = arith.mulf %sum, %factor : f32
    %1 = arith.addf %bias, %0 : f32
    %2 = math.tanh %1 : f32
    %3 = arith.truncf %2 : f32 to f16
    sl.yield %3 : f16
  }
  return %y : tensor<16x16xf16>
}
