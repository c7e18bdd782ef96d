// RUN: sl-opt %s --convert-linalg-to-sl --mlir-print-local-scope | FileCheck %s

#x = affine_map<(m, n, k) -> (m, k)>
#w = affine_map<(m, n, k) -> (n, k)>
#y = affine_map<(m, n, k) -> (m, n)>
#same = affine_map<(k, n) -> (k, n)>
#column = affine_map<(k, n) -> (n)>
!scaled = !sl.scaled<8x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// The codes are transposed to [N, K], the dequantization goes, and `outs` is added to the sum.
// CHECK-LABEL: @dequantize_then_matmul
// CHECK-NOT: arith.mulf
// CHECK: %[[CODES:.+]] = linalg.transpose ins(%arg1 : tensor<64x8xi8>)
// CHECK: %[[W:.+]] = sl.assemble %[[CODES]], {{.*}}<si8, scales = [f32 per [1, *]]>
// CHECK-NEXT: %[[SUM:.+]] = sl.dot %arg0, %[[W]] acc f32
// CHECK: %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUM]], %arg3 :
// CHECK: arith.addf
// CHECK: return %[[Y]]
func.func @dequantize_then_matmul(%x: !x, %codes: tensor<64x8xi8>, %scales: tensor<8xf32>, %y: !y) -> !y {
  %empty = tensor.empty() : tensor<64x8xf32>
  %w = linalg.generic {indexing_maps = [#same, #column, #same], iterator_types = ["parallel", "parallel"]}
      ins(%codes, %scales : tensor<64x8xi8>, tensor<8xf32>) outs(%empty : tensor<64x8xf32>) {
  ^bb0(%code: i8, %scale: f32, %unused: f32):
    %0 = arith.sitofp %code : i8 to f32
    %1 = arith.mulf %0, %scale : f32
    linalg.yield %1 : f32
  } -> tensor<64x8xf32>
  %sum = linalg.matmul ins(%x, %w : !x, tensor<64x8xf32>) outs(%y : !y) -> !y
  return %sum : !y
}

// A generic contraction counts too, and an `outs` of zeros needs no addition.
// CHECK-LABEL: @generic_from_zero
// CHECK-NEXT: %[[Y:.+]] = sl.dot %arg0, %arg1 acc f32
// CHECK-NEXT: return %[[Y]]
func.func @generic_from_zero(%x: !x, %scaled: !scaled) -> !y {
  %w = sl.dequantize %scaled : !scaled -> !w
  %zeros = arith.constant dense<0.0> : !y
  %y = linalg.generic {indexing_maps = [#x, #w, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : !x, !w) outs(%zeros : !y) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  } -> !y
  return %y : !y
}

// Neither operand is dequantized, and nothing is left of the attempt.
// CHECK-LABEL: @plain_matmul_stays
// CHECK-NEXT: %[[Y:.+]] = linalg.matmul
// CHECK-NEXT: return %[[Y]]
func.func @plain_matmul_stays(%x: !x, %w: tensor<64x8xf32>, %y: !y) -> !y {
  %0 = linalg.matmul ins(%x, %w : !x, tensor<64x8xf32>) outs(%y : !y) -> !y
  return %0 : !y
}

// It has the loops of a matmul, but keeps the largest product.
// CHECK-LABEL: @maximum_stays
// CHECK-NOT: sl.dot
// CHECK: arith.maximumf
func.func @maximum_stays(%x: !x, %scaled: !scaled, %y: !y) -> !y {
  %w = sl.dequantize %scaled : !scaled -> !w
  %largest = linalg.generic {indexing_maps = [#x, #w, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : !x, !w) outs(%y : !y) {
  ^bb0(%a: f32, %b: f32, %max: f32):
    %0 = arith.mulf %a, %b : f32
    %1 = arith.maximumf %max, %0 : f32
    linalg.yield %1 : f32
  } -> !y
  return %largest : !y
}

// An sl.dot would narrow the sum to f32.
// CHECK-LABEL: @f64_sum_stays
// CHECK-NEXT: sl.dequantize
// CHECK-NEXT: linalg.contract
func.func @f64_sum_stays(%x: !x, %scaled: !scaled, %y: tensor<4x8xf64>) -> tensor<4x8xf64> {
  %w = sl.dequantize %scaled : !scaled -> !w
  %0 = linalg.contract indexing_maps = [#x, #w, #y] ins(%x, %w : !x, !w) outs(%y : tensor<4x8xf64>) -> tensor<4x8xf64>
  return %0 : tensor<4x8xf64>
}
