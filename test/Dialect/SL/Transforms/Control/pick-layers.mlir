// RUN: sl-opt %s --convert-stablehlo-to-sl --canonicalize --sl-pick-layers --canonicalize | FileCheck %s
// RUN: sl-opt %s --sl-pipeline | FileCheck %s --check-prefix=ROUTED

// The index moves to the codes and the scale. A row of activations is not worth a wait.
// CHECK-DAG: sl.pick %arg2[%{{.+}}] : tensor<3x8x32xi8> -> tensor<8x32xi8>
// CHECK-DAG: sl.pick %arg3[%{{.+}}] : tensor<3xf32> -> tensor<f32>
// CHECK-NOT: sl.pick

// ROUTED: %[[PACKED:.+]] = sl.at_load -> !sl.stack<3 x !sl.scaled<8x32, {{.+}}, panels>>
// ROUTED-NEXT: sl.stack
// ROUTED: sl.relayout
// ROUTED: %[[LAYER:.+]] = sl.pick %[[PACKED]]
// ROUTED: sl.dot %{{.+}}, %[[LAYER]]
func.func @main(%i: tensor<i32>, %rows: tensor<5x32xf32> {sl.weight}, %codes: tensor<3x8x32xi8> {sl.weight},
                %scales: tensor<3xf32> {sl.weight}) -> tensor<1x8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %x = stablehlo.dynamic_slice %rows, %i, %zero, sizes = [1, 32] : (tensor<5x32xf32>, tensor<i32>, tensor<i32>) -> tensor<1x32xf32>
  %0 = stablehlo.convert %codes : (tensor<3x8x32xi8>) -> tensor<3x8x32xf32>
  %1 = stablehlo.broadcast_in_dim %scales, dims = [0] : (tensor<3xf32>) -> tensor<3x8x32xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<3x8x32xf32>
  %3 = stablehlo.dynamic_slice %2, %i, %zero, %zero, sizes = [1, 8, 32]
      : (tensor<3x8x32xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x8x32xf32>
  %w = stablehlo.reshape %3 : (tensor<1x8x32xf32>) -> tensor<8x32xf32>
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<1x32xf32>, tensor<8x32xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}
