// RUN: sl-opt %s --sl-kernel-pipeline=target=sm_90a --verify-diagnostics | FileCheck %s

// CHECK: kernel.launch @loop({{.+}}"copy of a layer"
// CHECK: sl.pick %arg1[%c1]
func.func @main(%i: tensor<i32>, %stack: tensor<3x8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %given = tensor.extract %i[] : tensor<i32>
  %index = arith.index_cast %given : i32 to index
  // expected-remark @+1 {{each call copies this layer}}
  %0 = sl.pick %stack[%index] : tensor<3x8xf32> -> tensor<8xf32>
  %c1 = arith.constant 1 : index
  %1 = sl.pick %stack[%c1] : tensor<3x8xf32> -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
