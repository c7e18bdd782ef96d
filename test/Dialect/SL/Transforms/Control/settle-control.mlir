// RUN: sl-opt %s --sl-settle-control | FileCheck %s
// RUN: sl-opt %s --sl-settle-control --sl-kernel-pipeline --convert-kernel-to-plan | FileCheck %s --check-prefix=COPIED
// RUN: sl-opt %s --sl-settle-control --sl-kernel-pipeline --sl-plan-pipeline | FileCheck %s --check-prefix=ELIDED

// CHECK: %[[SQUARES:.+]] = linalg.square
// CHECK: %[[ZEROS:.+]] = linalg.fill
// CHECK: scf.while ({{.+}} = %[[ZEROS]])
// CHECK: ^bb0(%[[I:.+]]: i64, %[[CACHE:.+]]: tensor<64x8xf32>):
// CHECK-NEXT: %[[BOX:.+]] = tensor.from_elements %[[I]]
// CHECK-NEXT: %[[READ:.+]] = tensor.extract %[[BOX]]
// CHECK-NEXT: linalg.fill ins(%[[READ]] : i64)
// CHECK-NEXT: sl.scatter %[[CACHE]][%{{.+}}], %[[SQUARES]] {in_place}

// COPIED-COUNT-3: plan.copy

// ELIDED-NOT: plan.copy
// ELIDED: plan.write
// ELIDED-NOT: plan.copy
func.func @main(%x: tensor<1x8xf32>) -> tensor<64x8xf32> {
  %c1 = arith.constant 1 : i64
  %c9 = arith.constant 9 : i64
  %zeros = arith.constant dense<0.0> : tensor<64x8xf32>
  %0:2 = scf.while (%i = %c1, %cache = %zeros) : (i64, tensor<64x8xf32>) -> (i64, tensor<64x8xf32>) {
    %more = arith.cmpi slt, %i, %c9 : i64
    scf.condition(%more) %i, %cache : i64, tensor<64x8xf32>
  } do {
  ^bb0(%i: i64, %cache: tensor<64x8xf32>):
    %squares = linalg.square ins(%x : tensor<1x8xf32>) outs(%x : tensor<1x8xf32>) -> tensor<1x8xf32>
    %empty = tensor.empty() : tensor<1xi64>
    %row = linalg.fill ins(%i : i64) outs(%empty : tensor<1xi64>) -> tensor<1xi64>
    %next = sl.scatter %cache[%row], %squares : tensor<64x8xf32>, tensor<1xi64>, tensor<1x8xf32> {
    ^bb0(%old: f32, %new: f32):
      sl.yield %new : f32
    }
    %j = arith.addi %i, %c1 : i64
    scf.yield %j, %next : i64, tensor<64x8xf32>
  }
  return %0#1 : tensor<64x8xf32>
}
