// RUN: sl-opt %s --nn-decompose --cse | FileCheck %s

// CHECK-LABEL: func @norm
// CHECK: linalg.reduce
// CHECK: math.rsqrt
// CHECK-NOT: nn.rms_norm
func.func @norm(%x: tensor<?x8xf32>, %w: tensor<8xf32>) -> tensor<?x8xf32> {
  %0 = nn.rms_norm %x, %w epsilon 1.0e-5 : tensor<?x8xf32>, tensor<8xf32>
  return %0 : tensor<?x8xf32>
}

// Queries and keys share their tables.
// CHECK-LABEL: func @rope
// CHECK: math.cos
// CHECK: math.sin
// CHECK-NOT: {{math.cos|math.sin|nn.rope}}
func.func @rope(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %p: tensor<?xi32>, %f: tensor<4xf32>)
    -> (tensor<?x4x8xf32>, tensor<?x2x8xf32>) {
  %0 = nn.rope %q, %p, %f : tensor<?x4x8xf32>, tensor<?xi32>, tensor<4xf32>
  %1 = nn.rope %k, %p, %f : tensor<?x2x8xf32>, tensor<?xi32>, tensor<4xf32>
  return %0, %1 : tensor<?x4x8xf32>, tensor<?x2x8xf32>
}
