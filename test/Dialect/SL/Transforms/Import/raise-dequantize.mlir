// RUN: sl-opt %s --convert-stablehlo-to-sl --sl-raise-dequantize --canonicalize \
// RUN:   --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @blocks_and_zero_point
// CHECK: %[[W:.+]] = sl.assemble %arg1, %arg2 {{.*}}<ui4, zero = 8, scales = [f16 per [1, 32]]>
// CHECK: sl.dot %arg0, %[[W]]
func.func @blocks_and_zero_point(%x: tensor<4x64xf32>, %q: tensor<8x64xui4>, %s: tensor<8x2xf16>) -> tensor<4x8xf32> {
  %eight = stablehlo.constant dense<8.0> : tensor<8x64xf32>
  %0 = stablehlo.convert %q : (tensor<8x64xui4>) -> tensor<8x64xf32>
  %1 = stablehlo.subtract %0, %eight : tensor<8x64xf32>
  %2 = stablehlo.broadcast_in_dim %s, dims = [0, 1] : (tensor<8x2xf16>) -> tensor<8x2x32xf16>
  %3 = stablehlo.reshape %2 : (tensor<8x2x32xf16>) -> tensor<8x64xf16>
  %4 = stablehlo.convert %3 : (tensor<8x64xf16>) -> tensor<8x64xf32>
  %5 = stablehlo.multiply %4, %1 : tensor<8x64xf32>
  %6 = stablehlo.dot_general %x, %5, contracting_dims = [1] x [1] : (tensor<4x64xf32>, tensor<8x64xf32>) -> tensor<4x8xf32>
  return %6 : tensor<4x8xf32>
}

// CHECK-LABEL: @rounding_is_kept
// CHECK: linalg.transpose ins(%arg1
// CHECK: sl.assemble {{.*}}<si8, scales = [bf16 per [1, *]], round = bf16>
func.func @rounding_is_kept(%x: tensor<4x64xbf16>, %q: tensor<64x8xi8>, %s: tensor<8xbf16>) -> tensor<4x8xf32> {
  %0 = stablehlo.convert %q : (tensor<64x8xi8>) -> tensor<64x8xbf16>
  %1 = stablehlo.broadcast_in_dim %s, dims = [1] : (tensor<8xbf16>) -> tensor<64x8xbf16>
  %2 = stablehlo.multiply %0, %1 : tensor<64x8xbf16>
  %3 = stablehlo.dot %x, %2 : (tensor<4x64xbf16>, tensor<64x8xbf16>) -> tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}

// These scales have a block's shape, but alternate along K.
// CHECK-LABEL: @tiled_scales_are_no_blocks
// CHECK-NOT: sl.assemble
// CHECK: sl.dot {{.*}} : tensor<4x64xf32>, tensor<8x64xf32>
func.func @tiled_scales_are_no_blocks(%x: tensor<4x64xf32>, %q: tensor<8x64xi8>, %s: tensor<8x2xf32>) -> tensor<4x8xf32> {
  %0 = stablehlo.convert %q : (tensor<8x64xi8>) -> tensor<8x64xf32>
  %1 = stablehlo.broadcast_in_dim %s, dims = [0, 2] : (tensor<8x2xf32>) -> tensor<8x32x2xf32>
  %2 = stablehlo.reshape %1 : (tensor<8x32x2xf32>) -> tensor<8x64xf32>
  %3 = stablehlo.multiply %0, %2 : tensor<8x64xf32>
  %4 = stablehlo.dot_general %x, %3, contracting_dims = [1] x [1] : (tensor<4x64xf32>, tensor<8x64xf32>) -> tensor<4x8xf32>
  return %4 : tensor<4x8xf32>
}
