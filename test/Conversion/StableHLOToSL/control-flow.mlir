// RUN: sl-opt %s --convert-stablehlo-to-sl --split-input-file --verify-diagnostics | FileCheck %s

// What passes through is read from outside, and an update can work in place.
// CHECK-LABEL: @loop
// CHECK-SAME: (%[[MORE:.+]]: tensor<i1>, %[[AT:.+]]: tensor<i32>, %[[ROW:.+]]: tensor<1x8xf32>, %[[CACHE:.+]]: tensor<4x8xf32>)
// CHECK: scf.while (%{{[^ ]+}} = %[[CACHE]]) : (tensor<4x8xf32>) -> tensor<4x8xf32>
// CHECK: tensor.extract %[[MORE]][]
// CHECK: sl.scatter %{{.+}}[%{{.+}}], %[[ROW]] {unique}
func.func @loop(%more: tensor<i1>, %at: tensor<i32>, %row: tensor<1x8xf32>, %cache: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0:2 = stablehlo.while(%r = %row, %c = %cache) : tensor<1x8xf32>, tensor<4x8xf32>
  cond {
    stablehlo.return %more : tensor<i1>
  } do {
    %1 = stablehlo.dynamic_update_slice %c, %r, %at, %at : (tensor<4x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<4x8xf32>
    stablehlo.return %r, %1 : tensor<1x8xf32>, tensor<4x8xf32>
  }
  return %0#1 : tensor<4x8xf32>
}

// -----

// As an unsigned number, any index that is out of range reaches the last branch.
// CHECK-LABEL: @cases
// CHECK: arith.cmpi ult, %{{.+}}, %c1_i32
// CHECK: scf.yield %arg1
// CHECK: arith.cmpi ult, %{{.+}}, %c2_i32
// CHECK: scf.yield %arg2
// CHECK: scf.yield %arg3
func.func @cases(%i: tensor<i32>, %a: tensor<ui8>, %b: tensor<ui8>, %c: tensor<ui8>) -> tensor<ui8> {
  %0 = "stablehlo.case"(%i) ({
    stablehlo.return %a : tensor<ui8>
  }, {
    stablehlo.return %b : tensor<ui8>
  }, {
    stablehlo.return %c : tensor<ui8>
  }) : (tensor<i32>) -> tensor<ui8>
  return %0 : tensor<ui8>
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{needs a condition that returns a tensor<i1>}}
  %0 = stablehlo.while(%y = %x) : tensor<f32> cond {
    stablehlo.return %y : tensor<f32>
  } do {
    stablehlo.return %y : tensor<f32>
  }
  return
}

// -----

func.func @f(%p: tensor<i1>) {
  // expected-error @+1 {{two branches that take nothing and return the types of its results}}
  "stablehlo.if"(%p) ({
    stablehlo.return
  }, {
    stablehlo.return %p : tensor<i1>
  }) : (tensor<i1>) -> ()
  return
}

// -----

func.func @f(%i: tensor<i32>) {
  %0 = "stablehlo.case"(%i) ({
    // expected-error @+1 {{uses a value before it is defined}}
    %1 = stablehlo.add %1, %i : tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  return
}

// -----

// Both scatters have the same location, and only the second has unique indices.
// CHECK-LABEL: @scatters_at_one_location
// CHECK: sl.scatter
// CHECK-NOT: unique
// CHECK: sl.scatter {{.*}}unique
func.func @scatters_at_one_location(%x: tensor<4xf32>, %i: tensor<3x1xi32>, %j: tensor<3x1xi32>, %u: tensor<3xf32>, %c: tensor<i1>) -> tensor<4xf32> {
  %r:2 = "stablehlo.while"(%c, %x) ({
  ^bb0(%p: tensor<i1>, %y: tensor<4xf32>):
    "stablehlo.return"(%p) : (tensor<i1>) -> ()
  }, {
  ^bb0(%p: tensor<i1>, %y: tensor<4xf32>):
    %0 = "stablehlo.scatter"(%y, %i, %u) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %s = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "stablehlo.return"(%s) : (tensor<f32>) -> ()
    }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false} : (tensor<4xf32>, tensor<3x1xi32>, tensor<3xf32>) -> tensor<4xf32> loc(unknown)
    %1 = "stablehlo.scatter"(%0, %j, %u) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      "stablehlo.return"(%b) : (tensor<f32>) -> ()
    }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true} : (tensor<4xf32>, tensor<3x1xi32>, tensor<3xf32>) -> tensor<4xf32> loc(unknown)
    %n = "stablehlo.not"(%p) : (tensor<i1>) -> tensor<i1>
    "stablehlo.return"(%n, %1) : (tensor<i1>, tensor<4xf32>) -> ()
  }) : (tensor<i1>, tensor<4xf32>) -> (tensor<i1>, tensor<4xf32>)
  return %r#1 : tensor<4xf32>
}
