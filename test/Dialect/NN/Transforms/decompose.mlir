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

// These read the state of the sequence, which only the runtime has.
// CHECK-LABEL: func @stateful_ops_stay
// CHECK-NEXT: nn.positions
// CHECK-NEXT: nn.attention
func.func @stateful_ops_stay(%tokens: tensor<?xi32>, %q: tensor<?x2x8xf32>) -> (tensor<?xi32>, tensor<?x2x8xf32>)
    attributes {nn.context = 16} {
  %0 = nn.positions %tokens : tensor<?xi32> -> tensor<?xi32>
  %1 = nn.attention %q, %q, %q scale 0.125 : tensor<?x2x8xf32>, tensor<?x2x8xf32>
  return %0, %1 : tensor<?xi32>, tensor<?x2x8xf32>
}
