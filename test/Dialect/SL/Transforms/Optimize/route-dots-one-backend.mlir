// RUN: sl-opt %s --sl-route-dots="target=sm_100a backend=cudnn" | FileCheck %s --check-prefixes=CHECK,CUDNN
// RUN: sl-opt %s --sl-route-dots="target=sm_100a backend=cudnn cudnn-version=9.12" | FileCheck %s --check-prefixes=CHECK,OLD
// RUN: sl-opt %s --sl-route-dots="target=sm_100a backend=nvvm" | FileCheck %s --check-prefixes=CHECK,TCGEN05
// RUN: sl-opt %s --sl-route-dots="target=sm_121a backend=nvvm" | FileCheck %s --check-prefixes=CHECK,ANY
// RUN: sl-opt %s --sl-route-dots="target=sm_90a backend=nvvm" | FileCheck %s --check-prefixes=CHECK,ANY

#fp4 = #sl.format<nvfp4_no_global>
!plain = !sl.scaled<16x64, #fp4, scales = #sl.layout<row_major>>
!unclean = !sl.scaled<16x64, #fp4, scales = #sl.layout<swizzled_128x4>>
!clean = !sl.scaled<16x64, #fp4, scales = #sl.layout<swizzled_128x4>, padding = zero>

// CHECK-LABEL: @layouts
// TCGEN05-COUNT-2: sl.relayout {{.*}}swizzled_128x4>, padding = zero>
// TCGEN05-NEXT: {backend = "nvvm", kernel = "tensor_core"}
// ANY-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "nvvm", kernel = "tensor_core"}
func.func @layouts(%x: !plain, %w: !unclean) -> tensor<16x16xf32> {
  %0 = sl.dot %x, %w acc f32 : !plain, !unclean -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// cuDNN takes the multiply and the add, and a loop takes the rest.
// CHECK-LABEL: @epilogue
// CUDNN: sl.dot {{.*}} -> tensor<16x16xf32> epilogue (%arg1, %arg2 :
// CUDNN: arith.addf
// CUDNN-NEXT: sl.yield
// CUDNN: linalg.generic
// CUDNN: math.tanh
// CUDNN-NEXT: arith.truncf
// OLD: sl.dot {{.*}} "cudnn"{{.*}} -> tensor<16x16xf32>{{$}}
// OLD: linalg.generic
// OLD: arith.mulf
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
