// RUN: sl-opt %s --split-input-file --convert-linalg-to-stablehlo --verify-diagnostics | FileCheck %s

// The moves of a swizzle. The permutation is not its own inverse, so its direction shows.
// CHECK-LABEL: @moves
// CHECK-NEXT: %[[ONE:.+]] = "stablehlo.constant"() {value = dense<1.000000e+00> : tensor<f32>}
// CHECK-NEXT: %[[PADDED:.+]] = "stablehlo.pad"(%arg0, %[[ONE]])
// CHECK-SAME: edge_padding_high = array<i64: 3>, edge_padding_low = array<i64: 1>, interior_padding = array<i64: 0>
// CHECK-NEXT: %[[SPLIT:.+]] = "stablehlo.reshape"(%[[PADDED]]) {{.*}} -> tensor<2x3x4xf32>
// CHECK-NEXT: %[[MOVED:.+]] = "stablehlo.transpose"(%[[SPLIT]]) {permutation = array<i64: 2, 0, 1>}
// CHECK-NEXT: return %[[MOVED]]
func.func @moves(%x: tensor<20xf32>) -> tensor<4x2x3xf32> {
  %one = arith.constant 1.0 : f32
  %0 = tensor.pad %x low[1] high[3] {
  ^bb0(%i: index):
    tensor.yield %one : f32
  } : tensor<20xf32> to tensor<24xf32>
  %1 = tensor.expand_shape %0 [[0, 1, 2]] output_shape [2, 3, 4] : tensor<24xf32> into tensor<2x3x4xf32>
  %empty = tensor.empty() : tensor<4x2x3xf32>
  %2 = linalg.transpose ins(%1 : tensor<2x3x4xf32>) outs(%empty : tensor<4x2x3xf32>) permutation = [2, 0, 1]
  return %2 : tensor<4x2x3xf32>
}

// StableHLO states a limit and not a size, and its slice keeps the rank.
// CHECK-LABEL: @strided_slice
// CHECK-NEXT: %[[ROW:.+]] = "stablehlo.slice"(%arg0)
// CHECK-SAME: limit_indices = array<i64: 3, 6>, start_indices = array<i64: 2, 1>, strides = array<i64: 1, 2>
// CHECK-NEXT: "stablehlo.reshape"(%[[ROW]]) : (tensor<1x3xf32>) -> tensor<3xf32>
func.func @strided_slice(%x: tensor<4x8xf32>) -> tensor<3xf32> {
  %0 = tensor.extract_slice %x[2, 1] [1, 3] [1, 2] : tensor<4x8xf32> to tensor<3xf32>
  return %0 : tensor<3xf32>
}

#same = affine_map<(n, k) -> (n, k)>
#row = affine_map<(n, k) -> (n)>

// Each scalar op becomes an op on tensors. StableHLO reads i8 as signed, hence the bitcast.
// CHECK-LABEL: @unsigned_dequantization
// CHECK-NEXT: %[[SCALES:.+]] = "stablehlo.broadcast_in_dim"(%arg1) {broadcast_dimensions = array<i64: 0>}
// CHECK-NEXT: %[[CODES:.+]] = "stablehlo.bitcast_convert"(%arg0) {{.*}} -> tensor<4x8xui8>
// CHECK-NEXT: %[[WIDE:.+]] = "stablehlo.convert"(%[[CODES]])
// CHECK-NEXT: %[[Y:.+]] = "stablehlo.multiply"(%[[WIDE]], %[[SCALES]])
// CHECK-NEXT: return %[[Y]]
func.func @unsigned_dequantization(%codes: tensor<4x8xi8>, %scales: tensor<4xf32>) -> tensor<4x8xf32> {
  %empty = tensor.empty() : tensor<4x8xf32>
  %y = linalg.generic {indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}
      ins(%codes, %scales : tensor<4x8xi8>, tensor<4xf32>) outs(%empty : tensor<4x8xf32>) {
  ^bb0(%code: i8, %scale: f32, %unused: f32):
    %0 = arith.uitofp %code : i8 to f32
    %1 = arith.mulf %0, %scale : f32
    linalg.yield %1 : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// Our hints go. The sign stays, as it says how to read the argument, and so does StableHLO.
// CHECK-LABEL: @what_stays(%arg0: tensor<4xi8> {sl.unsigned}) {
// CHECK-NEXT: "stablehlo.not"(%arg0)
func.func @what_stays(%x: tensor<4xi8> {sl.unsigned, sl.weight}) attributes {sl.max_m = 8} {
  %0 = "stablehlo.not"(%x) : (tensor<4xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @reduction(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{'linalg.matmul' op has no StableHLO form here}}
  %0 = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

func.func @dynamic_shape(%x: tensor<?x1xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{'tensor.collapse_shape' op has no StableHLO form here}}
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<?x1xf32> into tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// stablehlo.convert would round to nearest.
func.func @directed_rounding(%x: tensor<4xf32>, %out: tensor<4xf16>) -> tensor<4xf16> {
  // expected-error @+1 {{'linalg.map' op has no StableHLO form here}}
  %y = linalg.map ins(%x : tensor<4xf32>) outs(%out : tensor<4xf16>) (%wide: f32, %unused: f16) {
    %0 = arith.truncf %wide toward_zero : f32 to f16
    linalg.yield %0 : f16
  }
  return %y : tensor<4xf16>
}
