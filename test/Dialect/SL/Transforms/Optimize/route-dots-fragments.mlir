// RUN: sl-opt %s --sl-route-dots="target=sm_100a cudnn-version=9.29" --verify-diagnostics | FileCheck %s

!mxfp4 = !sl.scaled<256x512, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
!q4_0 = !sl.scaled<256x512, #sl.format<q4_0>, scales = #sl.layout<row_major>>
!q8_0 = !sl.scaled<64x512, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!to_f16 = !sl.scaled<256x512, #sl.format<si4, scales = [f16 per [1, 32]], round = f16>, scales = #sl.layout<row_major>>

// cuDNN keeps a static M. With a dynamic one, the weights are stored once, for our kernels.
// CHECK-LABEL: @weight_only
// CHECK: kernel = "dequantize_matmul"
// CHECK: sl.relayout {{.*}} fragments<bf16>>
// CHECK-NEXT: {adaptive, backend = "nvvm", kernel = "tensor_core"}
func.func @weight_only(%fixed: tensor<64x512xbf16>, %any: tensor<?x512xbf16>,
                       %codes: tensor<256x512xf4E2M1FN> {sl.weight}, %scales: tensor<256x16xf8E8M0FNU> {sl.weight})
    -> (tensor<64x256xf32>, tensor<?x256xf32>) attributes {sl.max_m = 512} {
  %w = sl.assemble %codes, %scales : tensor<256x512xf4E2M1FN>, tensor<256x16xf8E8M0FNU> -> !mxfp4
  %0 = sl.dot %fixed, %w acc f32 : tensor<64x512xbf16>, !mxfp4 -> tensor<64x256xf32>
  %1 = sl.dot %any, %w acc f32 : tensor<?x512xbf16>, !mxfp4 -> tensor<?x256xf32>
  return %0, %1 : tensor<64x256xf32>, tensor<?x256xf32>
}

// CHECK-LABEL: @integers
// CHECK: sl.relayout {{.*}} fragments<i8>>
// CHECK-NEXT: kernel = "tensor_core"
func.func @integers(%x: !q8_0, %codes: tensor<256x512xi4> {sl.weight}, %scales: tensor<256x16xf16> {sl.weight})
    -> tensor<64x256xf32> {
  %w = sl.assemble %codes, %scales : tensor<256x512xi4>, tensor<256x16xf16> -> !q4_0
  %y = sl.dot %x, %w acc f32 : !q8_0, !q4_0 -> tensor<64x256xf32>
  return %y : tensor<64x256xf32>
}

// CHECK-LABEL: @no_fragments
// CHECK-NOT: sl.relayout
func.func @no_fragments(%x: tensor<4x512xf16>, %codes: tensor<256x512xi4> {sl.weight},
                        %scales: tensor<256x16xf16> {sl.weight}) -> tensor<4x256xf32> {
  %w = sl.assemble %codes, %scales : tensor<256x512xi4>, tensor<256x16xf16> -> !to_f16
  // expected-remark @+1 {{gets the slower small_m_dot, as its weights cannot be repacked: the weights are rounded to a type other than bf16}}
  %y = sl.dot %x, %w acc f32 : tensor<4x512xf16>, !to_f16 -> tensor<4x256xf32>
  return %y : tensor<4x256xf32>
}
