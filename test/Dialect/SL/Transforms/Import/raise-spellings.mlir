// RUN: sl-opt %s --convert-stablehlo-to-sl --canonicalize --sl-raise-dequantize --canonicalize \
// RUN:   --mlir-print-local-scope | FileCheck %s

func.func private @dequantize(%q: tensor<8x64xi8>, %s: tensor<8x2xf32>) -> tensor<8x64xf32> {
  %0 = stablehlo.convert %q : (tensor<8x64xi8>) -> tensor<8x64xf32>
  %1 = stablehlo.broadcast_in_dim %s, dims = [0, 1] : (tensor<8x2xf32>) -> tensor<8x2x32xf32>
  %2 = stablehlo.reshape %1 : (tensor<8x2x32xf32>) -> tensor<8x64xf32>
  %3 = stablehlo.multiply %0, %2 : tensor<8x64xf32>
  return %3 : tensor<8x64xf32>
}

// CHECK-LABEL: @odd_rows
// CHECK-DAG: %[[Q:.+]] = tensor.extract_slice %arg1[1, 0] [4, 64] [2, 1]
// CHECK-DAG: %[[S:.+]] = tensor.extract_slice %arg2[1, 0] [4, 2] [2, 1]
// CHECK: sl.assemble %[[Q]], %[[S]] {{.*}}<si8, scales = [f32 per [1, 32]]>
func.func @odd_rows(%x: tensor<3x64xf32>, %q: tensor<8x64xi8>, %s: tensor<8x2xf32>) -> tensor<3x4xf32> {
  %w = call @dequantize(%q, %s) : (tensor<8x64xi8>, tensor<8x2xf32>) -> tensor<8x64xf32>
  %0 = stablehlo.slice %w [1:8:2, 0:64] : (tensor<8x64xf32>) -> tensor<4x64xf32>
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [1] : (tensor<3x64xf32>, tensor<4x64xf32>) -> tensor<3x4xf32>
  return %1 : tensor<3x4xf32>
}

// CHECK-LABEL: @partial_block
// CHECK: %[[W:.+]] = sl.assemble {{.*}}<8x64, #sl.format<si8, scales = [f32 per [1, 32]]>
// CHECK: %[[X:.+]] = tensor.pad %arg0 low[0, 0] high[0, 11]
// CHECK: sl.dot %[[X]], %[[W]]
func.func @partial_block(%x: tensor<3x53xf32>, %q: tensor<8x64xi8>, %s: tensor<8x2xf32>) -> tensor<3x8xf32> {
  %w = call @dequantize(%q, %s) : (tensor<8x64xi8>, tensor<8x2xf32>) -> tensor<8x64xf32>
  %0 = stablehlo.slice %w [0:8, 0:53] : (tensor<8x64xf32>) -> tensor<8x53xf32>
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [1] : (tensor<3x53xf32>, tensor<8x53xf32>) -> tensor<3x8xf32>
  return %1 : tensor<3x8xf32>
}

// Each block of 32 outputs gets its own copy of x, times its scales.
// CHECK-LABEL: @other_axis
// CHECK: scaleloom.applies_scales
// CHECK: sl.dot {{.*}} : tensor<2x3x8xf32>, !sl.scaled<2x32x8, #sl.format<si8>>
func.func @other_axis(%x: tensor<3x8xf32>, %q: tensor<8x64xi8>, %s: tensor<8x2xf32>) -> tensor<3x64xf32> {
  %w = call @dequantize(%q, %s) : (tensor<8x64xi8>, tensor<8x2xf32>) -> tensor<8x64xf32>
  %0 = stablehlo.dot %x, %w : (tensor<3x8xf32>, tensor<8x64xf32>) -> tensor<3x64xf32>
  return %0 : tensor<3x64xf32>
}

// CHECK-LABEL: @zero_points
// CHECK: sl.assemble {{.*}}<si4, scales = [f32 per [1, *]], offset = [f32 per [1, *]]>
func.func @zero_points(%x: tensor<3x64xf32>, %q: tensor<8x64xui4>, %z: tensor<8xf32>, %s: tensor<8xf32>) -> tensor<3x8xf32> {
  %0 = stablehlo.convert %q : (tensor<8x64xui4>) -> tensor<8x64xf32>
  %1 = stablehlo.broadcast_in_dim %z, dims = [0] : (tensor<8xf32>) -> tensor<8x64xf32>
  %2 = stablehlo.broadcast_in_dim %s, dims = [0] : (tensor<8xf32>) -> tensor<8x64xf32>
  %3 = stablehlo.subtract %0, %1 : tensor<8x64xf32>
  %4 = stablehlo.multiply %3, %2 : tensor<8x64xf32>
  %5 = stablehlo.dot_general %x, %4, contracting_dims = [1] x [1] : (tensor<3x64xf32>, tensor<8x64xf32>) -> tensor<3x8xf32>
  return %5 : tensor<3x8xf32>
}

// CHECK-LABEL: @table
// CHECK: sl.assemble {{.*}}<8x64, #sl.format<f4E2M1FN>>
func.func @table(%x: tensor<3x64xf32>, %q: tensor<8x64x1xui4>) -> tensor<3x8xf32> {
  %table = stablehlo.constant dense<[0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0]> : tensor<16xf32>
  %0 = "stablehlo.gather"(%table, %q) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, slice_sizes = array<i64: 1>}> : (tensor<16xf32>, tensor<8x64x1xui4>) -> tensor<8x64xf32>
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [1] : (tensor<3x64xf32>, tensor<8x64xf32>) -> tensor<3x8xf32>
  return %1 : tensor<3x8xf32>
}

// CHECK-LABEL: @lookup
// CHECK-NOT: tensor<8x64xf32>
// CHECK-DAG: tensor.extract %arg1
// CHECK-DAG: tensor.extract %arg2
// CHECK: arith.mulf
func.func @lookup(%ids: tensor<3x1xi32>, %q: tensor<8x64xi8>, %s: tensor<8x2xf32>) -> tensor<3x64xf32> {
  %w = call @dequantize(%q, %s) : (tensor<8x64xi8>, tensor<8x2xf32>) -> tensor<8x64xf32>
  %0 = "stablehlo.gather"(%w, %ids) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 64>}> : (tensor<8x64xf32>, tensor<3x1xi32>) -> tensor<3x64xf32>
  return %0 : tensor<3x64xf32>
}
