// RUN: sl-opt %s --sl-merge-extents --canonicalize | FileCheck %s

#all = affine_map<(b, t, k) -> (b, t, k)>
#rows = affine_map<(b, t, k) -> (b, t)>
#tokens = affine_map<(b, t, k) -> (t, k)>

// Two loops meet with no reshape between them.
// CHECK-LABEL: func.func @row_by_row
// CHECK: %[[X:.*]] = tensor.collapse_shape %arg0 {{.*}} into tensor<?x8xf32>
// CHECK: %[[S:.*]] = tensor.collapse_shape %arg1 {{.*}} into tensor<?xf32>
// CHECK: %[[SCALED:.*]] = linalg.generic {{.*}} ins(%[[X]], %[[S]] : tensor<?x8xf32>, tensor<?xf32>)
// CHECK: %[[Y:.*]] = linalg.generic {{.*}} ins(%[[SCALED]] : tensor<?x8xf32>)
// CHECK: tensor.expand_shape %[[Y]] {{.*}} into tensor<?x?x8xf32>
func.func @row_by_row(%x: tensor<?x?x8xf32> {sl.extents = ["b", "t"]}, %s: tensor<?x?xf32> {sl.extents = ["b", "t"]})
    -> tensor<?x?x8xf32> attributes {sl.bounds = {b = 4, t = 16}} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %x, %c0 : tensor<?x?x8xf32>
  %t = tensor.dim %x, %c1 : tensor<?x?x8xf32>
  %empty = tensor.empty(%b, %t) : tensor<?x?x8xf32>
  %scaled = linalg.generic {indexing_maps = [#all, #rows, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %s : tensor<?x?x8xf32>, tensor<?x?xf32>) outs(%empty : tensor<?x?x8xf32>) {
  ^bb0(%a: f32, %factor: f32, %unused: f32):
    %product = arith.mulf %a, %factor : f32
    linalg.yield %product : f32
  } -> tensor<?x?x8xf32>
  %y = linalg.exp ins(%scaled : tensor<?x?x8xf32>) outs(%empty : tensor<?x?x8xf32>) -> tensor<?x?x8xf32>
  return %y : tensor<?x?x8xf32>
}

// A table for each token, as in RoPE, needs the token's own index.
// CHECK-LABEL: func.func @by_token
// CHECK-NOT: tensor.collapse_shape
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<?x?x8xf32>)
func.func @by_token(%x: tensor<?x?x8xf32> {sl.extents = ["b", "t"]}, %table: tensor<?x8xf32> {sl.extents = ["t"]})
    -> tensor<?x?x8xf32> attributes {sl.bounds = {b = 4, t = 16}} {
  %y = linalg.generic {indexing_maps = [#tokens, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%table : tensor<?x8xf32>) outs(%x : tensor<?x?x8xf32>) {
  ^bb0(%factor: f32, %a: f32):
    %product = arith.mulf %a, %factor : f32
    linalg.yield %product : f32
  } -> tensor<?x?x8xf32>
  return %y : tensor<?x?x8xf32>
}
