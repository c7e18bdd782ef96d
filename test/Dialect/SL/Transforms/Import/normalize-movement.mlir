// RUN: sl-opt %s --sl-normalize-movement | FileCheck %s
// RUN: sl-opt %s --sl-normalize-movement=only-assembled | FileCheck %s --check-prefix=ASSEMBLED

// Rows are padded to whole tiles, split, and moved inwards.
// CHECK-LABEL: @pack
// CHECK: %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0] high[2, 0]
// CHECK: tensor.yield %arg1
// CHECK: %[[SPLIT:.+]] = tensor.expand_shape %[[PADDED]] {{.*}} into tensor<2x4x3xf32>
// CHECK: %[[TILES:.+]] = linalg.transpose ins(%[[SPLIT]] {{.*}} permutation = [0, 2, 1]
// CHECK-NEXT: return %[[TILES]]
func.func @pack(%x: tensor<6x3xf32>, %fill: f32, %out: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = linalg.pack %x padding_value(%fill : f32) inner_dims_pos = [0] inner_tiles = [4] into %out : tensor<6x3xf32> -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// The same steps backwards, with a slice for the pad.
// CHECK-LABEL: @unpack
// CHECK: %[[SPLIT:.+]] = linalg.transpose ins(%arg0 {{.*}} permutation = [0, 2, 1]
// CHECK-NEXT: %[[PADDED:.+]] = tensor.collapse_shape %[[SPLIT]] {{.*}} into tensor<8x3xf32>
// CHECK-NEXT: tensor.extract_slice %[[PADDED]][0, 0] [6, 3] [1, 1]
// CHECK-NOT: linalg.unpack
func.func @unpack(%x: tensor<2x3x4xf32>, %out: tensor<6x3xf32>) -> tensor<6x3xf32> {
  %0 = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [4] into %out : tensor<2x3x4xf32> -> tensor<6x3xf32>
  return %0 : tensor<6x3xf32>
}

// Neither shape nests in the other, so it goes through a vector.
// CHECK-LABEL: @reshape
// CHECK-NEXT: %[[FLAT:.+]] = tensor.collapse_shape %arg0 {{.*}} into tensor<6xf32>
// CHECK-NEXT: %[[Y:.+]] = tensor.expand_shape %[[FLAT]] {{.*}} into tensor<3x2xf32>
// CHECK-NEXT: return %[[Y]]
func.func @reshape(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %shape = arith.constant dense<[3, 2]> : tensor<2xi64>
  %0 = tensor.reshape %x(%shape) : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// What surrounds the slice is one value, so this is a pad.
// CHECK-LABEL: @insert_into_a_splat
// CHECK: %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[Y:.+]] = tensor.pad %arg0 low[1] high[5]
// CHECK: tensor.yield %[[ONE]]
// CHECK: return %[[Y]]
func.func @insert_into_a_splat(%x: tensor<2xf32>) -> tensor<8xf32> {
  %ones = arith.constant dense<1.0> : tensor<8xf32>
  %0 = tensor.insert_slice %x into %ones[1] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %0 : tensor<8xf32>
}

// No static pad keeps other data, leaves gaps, or starts at a computed place.
// CHECK-LABEL: @inserts_that_are_no_pads
// CHECK-COUNT-3: tensor.insert_slice
func.func @inserts_that_are_no_pads(%x: tensor<2xf32>, %data: tensor<8xf32>, %at: index)
    -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
  %ones = arith.constant dense<1.0> : tensor<8xf32>
  %0 = tensor.insert_slice %x into %data[0] [2] [1] : tensor<2xf32> into tensor<8xf32>
  %1 = tensor.insert_slice %x into %ones[0] [2] [2] : tensor<2xf32> into tensor<8xf32>
  %2 = tensor.insert_slice %x into %ones[%at] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %0, %1, %2 : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
}

// The shape is known only when it runs.
// CHECK-LABEL: @dynamic_reshape_stays
// CHECK-NEXT: tensor.reshape
func.func @dynamic_reshape_stays(%x: tensor<?xf32>, %shape: tensor<2xi64>) -> tensor<?x2xf32> {
  %0 = tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xi64>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// With `only-assembled`, the reshape that feeds no sl.assemble is the host's.
// ASSEMBLED-LABEL: @one_of_two_is_assembled
// ASSEMBLED-NEXT: %[[CODES:.+]] = tensor.expand_shape %arg0
// ASSEMBLED-NEXT: sl.assemble %[[CODES]]
// ASSEMBLED-NEXT: tensor.reshape %arg1
func.func @one_of_two_is_assembled(%codes: tensor<64xi8>, %other: tensor<64xi8>, %shape: tensor<2xi64>) {
  %0 = tensor.reshape %codes(%shape) : (tensor<64xi8>, tensor<2xi64>) -> tensor<2x32xi8>
  %w = sl.assemble %0 : tensor<2x32xi8> -> !sl.scaled<2x32, #sl.format<si8>>
  %1 = tensor.reshape %other(%shape) : (tensor<64xi8>, tensor<2xi64>) -> tensor<2x32xi8>
  return
}
