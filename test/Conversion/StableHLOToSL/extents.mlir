// RUN: sl-opt %s --split-input-file --convert-stablehlo-to-sl --canonicalize --cse --verify-diagnostics | FileCheck %s

// The sum says that the arguments' sizes are equal, and the slice needs three tokens.
// CHECK-LABEL: func.func @equal_sizes
// CHECK-SAME: {sl.extents = ["d0", "d1"]}
// CHECK-SAME: {sl.extents = ["d0", "d1"]}
// CHECK-SAME: sl.conditions = ["d0 >= 2", "d1 >= 3"]
func.func @equal_sizes(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> tensor<2x2xf32> {
  %sum = stablehlo.add %x, %y : tensor<?x?xf32>
  %corner = stablehlo.slice %sum [0:2, 1:3] : (tensor<?x?xf32>) -> tensor<2x2xf32>
  return %corner : tensor<2x2xf32>
}

// -----

// One extent needs no names.
// CHECK-LABEL: func.func @one_extent
// CHECK-NOT: sl.extents
// CHECK-SAME: attributes {sl.max_m = 8 : i64}
func.func @one_extent(%x: tensor<?x4xf32, #stablehlo.bounds<8, ?>>) -> tensor<?x4xf32, #stablehlo.bounds<8, ?>> {
  %y = stablehlo.negate %x : tensor<?x4xf32, #stablehlo.bounds<8, ?>>
  return %y : tensor<?x4xf32, #stablehlo.bounds<8, ?>>
}

// -----

// Each extent has its own bound, and a dot takes their product as its rows.
// CHECK-LABEL: func.func @merged_rows
// CHECK-SAME: sl.bounds = {b = 8 : i64, t = 512 : i64}
// CHECK: %[[ROWS:.*]] = tensor.collapse_shape %arg0 {{\[}}[0, 1], [2]]
// CHECK: %[[SUMS:.*]] = sl.dot %[[ROWS]]
// CHECK: tensor.expand_shape %[[SUMS]] {{\[}}[0, 1], [2]]
func.func @merged_rows(%x: tensor<?x?x4xf32, #stablehlo.bounds<8, 512, ?>> {sl.extents = ["b", "t"]},
                       %w: tensor<6x4xf32>) -> tensor<?x?x6xf32> {
  %y = stablehlo.dot_general %x, %w, contracting_dims = [2] x [1]
      : (tensor<?x?x4xf32, #stablehlo.bounds<8, 512, ?>>, tensor<6x4xf32>) -> tensor<?x?x6xf32>
  return %y : tensor<?x?x6xf32>
}

// -----

// The third argument's size follows from the join.
// CHECK-LABEL: func.func @joined
// CHECK-SAME: tensor<?xf32> {sl.extents = ["past + t"]}
func.func @joined(%old: tensor<?xf32> {sl.extents = ["past"]}, %new: tensor<?xf32> {sl.extents = ["t"]},
                  %mask: tensor<?xf32>) -> tensor<?xf32> {
  %all = stablehlo.concatenate %old, %new, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %y = stablehlo.multiply %all, %mask : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @scores
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "parallel", "reduction"]
func.func @scores(%q: tensor<?x4xf32>, %k: tensor<?x4xf32>) -> tensor<?x?xf32> {
  // expected-remark @below {{no kernel takes this dot_general of two operands with dynamic sizes}}
  %y = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

func.func @never_equal(%x: tensor<?xf32> {sl.extents = ["t"]}, %y: tensor<?xf32> {sl.extents = ["t + 1"]}) -> tensor<?xf32> {
  // expected-error @below {{needs the sizes t and t + 1 to be equal}}
  %sum = stablehlo.add %x, %y : tensor<?xf32>
  return %sum : tensor<?xf32>
}

// -----

func.func @size_from_data(%x: tensor<?xf32>, %size: tensor<1xi32>) -> tensor<?xi32> {
  // expected-error @below {{has a '?' whose size does not follow from those of the arguments}}
  %y = stablehlo.dynamic_iota %size, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// -----

// A size that is less than its name says nothing about that name's bound.
// CHECK-LABEL: func.func @shorter
// CHECK-SAME: sl.bounds = {t = 32 : i64}
func.func @shorter(%x: tensor<?xf32> {sl.extents = ["t - 1"]}) -> tensor<?xf32> attributes {sl.bounds = {t = 32}} {
  %y = stablehlo.negate %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @unknown_call(%x: tensor<?x?xf32>) -> tensor<?xf32> {
  // expected-error @below {{is not supported with the target @mystery and these dynamic sizes}}
  %y = stablehlo.custom_call @mystery(%x) : (tensor<?x?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// The last equation to be solved still reaches the arguments.
// CHECK-LABEL: func.func @twice_an_unnamed_extent
// CHECK-SAME: {sl.extents = ["2*d0"]}
// CHECK-SAME: {sl.extents = ["d0"]}
func.func @twice_an_unnamed_extent(%a: tensor<?xf32> {sl.extents = ["t"]}, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = "stablehlo.concatenate"(%b, %b) {dimension = 0 : i64} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %1 = "stablehlo.add"(%a, %0) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
