// RUN: sl-opt %s --sl-route-dots=target=sm_90a --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @f32_on_cuda_cores
// CHECK: kernel = "small_m"
func.func @f32_on_cuda_cores(%x: tensor<256x4096xf32>) -> tensor<256x256xf32> {
  // expected-remark @below {{this dot gets small_m_dot, which is slow for it}}
  %0 = sl.dot %x, %x acc f32 : tensor<256x4096xf32>, tensor<256x4096xf32> -> tensor<256x256xf32>
  return %0 : tensor<256x256xf32>
}

// CHECK-LABEL: @odd_k
// CHECK: kernel = "naive"
func.func @odd_k(%x: tensor<256x4099xf32>) -> tensor<256x256xf32> {
  // expected-remark @below {{this dot gets naive_dot, which is slow for it}}
  %0 = sl.dot %x, %x acc f32 : tensor<256x4099xf32>, tensor<256x4099xf32> -> tensor<256x256xf32>
  return %0 : tensor<256x256xf32>
}

// CHECK-LABEL: @too_small_to_matter
// CHECK: kernel = "small_m"
func.func @too_small_to_matter(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = sl.dot %x, %x acc f32 : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  return %0 : tensor<64x64xf32>
}
