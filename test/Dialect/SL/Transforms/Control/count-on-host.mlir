// RUN: sl-opt %s --convert-stablehlo-to-sl --sl-count-on-host --canonicalize | FileCheck %s

// The limit is read once. %sum needs data in each round, and so stays a tensor.
// CHECK-LABEL: @counted
// CHECK: %[[LIMIT:.+]] = tensor.extract %arg0[]
// CHECK: scf.while (%[[I:[^ ]+]] = %{{.+}}) : (i32, tensor<i32>)
// CHECK-NEXT: arith.cmpi slt, %[[I]], %[[LIMIT]]
// CHECK-NEXT: scf.condition
// CHECK-NOT: tensor.extract
func.func @counted(%limit: tensor<i32>, %x: tensor<i32>) -> tensor<i32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %sum = %one) : tensor<i32>, tensor<i32>
  cond {
    %more = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %total = stablehlo.add %sum, %x : tensor<i32>
    stablehlo.return %next, %total : tensor<i32>, tensor<i32>
  }
  return %0#1 : tensor<i32>
}
