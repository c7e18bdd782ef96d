// RUN: sl-opt %s --sl-orient-dots | FileCheck %s
// RUN: sl-opt %s --sl-orient-dots=target=aarch64 | FileCheck %s

// A GPU's kernels read either side alike.
// RUN: sl-opt %s --sl-orient-dots=target=gfx906 | FileCheck %s --check-prefix=GPU
// GPU-NOT: linalg.transpose

// CHECK-LABEL: @weight_on_the_left
// CHECK: %[[Y:.+]] = sl.dot %arg1, %arg0 {{.*}} -> tensor<4x8xf32>
// CHECK: linalg.transpose ins(%[[Y]]
func.func @weight_on_the_left(%w: tensor<8x64xf32> {sl.weight}, %x: tensor<4x64xf32>) -> tensor<8x4xf32> {
  %0 = sl.dot %w, %x acc f32 : tensor<8x64xf32>, tensor<4x64xf32> -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// CHECK-LABEL: @no_weight
// CHECK-NEXT: sl.dot %arg0, %arg1
func.func @no_weight(%w: tensor<8x64xf32>, %x: tensor<4x64xf32>) -> tensor<8x4xf32> {
  %0 = sl.dot %w, %x acc f32 : tensor<8x64xf32>, tensor<4x64xf32> -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}
