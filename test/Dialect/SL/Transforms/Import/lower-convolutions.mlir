// RUN: sl-opt %s --sl-lower-convolutions --canonicalize --cse | FileCheck %s

!w = !sl.scaled<6x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>

// Position p, tap t reads the padded input at 2p + 3t. The kernel stays scaled.
// CHECK-LABEL: @strided_and_dilated
// CHECK-DAG: %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG: %[[STRIDE:.+]] = arith.constant 2 : index
// CHECK-DAG: %[[DILATION:.+]] = arith.constant 3 : index
// CHECK: %[[PADDED:.+]] = tensor.pad %arg0 low[0, 1, 0] high[0, 2, 0]
// CHECK: tensor.yield %[[ZERO]]
// CHECK: %[[PATCHES:.+]] = linalg.generic {{.*}} tensor<1x1x4x2x32xf32>
// CHECK-DAG: %[[P:.+]] = linalg.index 2
// CHECK-DAG: %[[T:.+]] = linalg.index 3
// CHECK-DAG: %[[START:.+]] = arith.muli %[[P]], %[[STRIDE]]
// CHECK-DAG: %[[STEP:.+]] = arith.muli %[[T]], %[[DILATION]]
// CHECK: %[[AT:.+]] = arith.addi %[[START]], %[[STEP]]
// CHECK: tensor.extract %[[PADDED]][%{{.+}}, %[[AT]], %{{.+}}]
// CHECK: %[[ROWS:.+]] = tensor.collapse_shape %[[PATCHES]] {{.*}} into tensor<1x4x64xf32>
// CHECK-NEXT: %[[Y:.+]] = sl.dot %[[ROWS]], %arg1 acc f32
// CHECK-NEXT: return %[[Y]]
func.func @strided_and_dilated(%x: tensor<1x7x32xf32>, %w: !w) -> tensor<1x4x6xf32> {
  %0 = sl.conv %x, %w window [2] strides [2] dilations [3] padding [1] [2] : tensor<1x7x32xf32>, !w -> tensor<1x4x6xf32>
  return %0 : tensor<1x4x6xf32>
}

// K runs over the channels and then the window, and the outputs move in front of the positions.
// CHECK-LABEL: @channels_first
// CHECK: linalg.generic {{.*}} tensor<1x1x4x32x2xf32>
// CHECK: sl.dot {{.*}} -> tensor<1x4x6xf32>
// CHECK: linalg.transpose {{.*}} outs(%{{.+}} : tensor<1x1x6x4xf32>)
func.func @channels_first(%x: tensor<1x32x5xf32>, %w: !w) -> tensor<1x6x4xf32> {
  %0 = sl.conv %x, %w window [2] strides [1] dilations [1] padding [0] [0] {channels_first} : tensor<1x32x5xf32>, !w -> tensor<1x6x4xf32>
  return %0 : tensor<1x6x4xf32>
}

// The groups are the batch of one dot.
// CHECK-LABEL: @groups
// CHECK: %[[W:.+]] = sl.reshape %arg1 {{.*}} -> !sl.scaled<2x3x64,
// CHECK: sl.dot %{{.+}}, %[[W]] acc f32 : tensor<2x4x64xf32>, {{.*}} -> tensor<2x4x3xf32>
// CHECK: linalg.transpose {{.*}} outs(%{{.+}} : tensor<1x4x2x3xf32>)
func.func @groups(%x: tensor<1x5x64xf32>, %w: !w) -> tensor<1x4x6xf32> {
  %0 = sl.conv %x, %w window [2] strides [1] dilations [1] padding [0] [0] {groups = 2} : tensor<1x5x64xf32>, !w -> tensor<1x4x6xf32>
  return %0 : tensor<1x4x6xf32>
}

// Only sl.conv is lowered.
// CHECK-LABEL: @upstream_convolution_stays
// CHECK-NEXT: %[[Y:.+]] = linalg.conv_1d
// CHECK-NEXT: return %[[Y]]
func.func @upstream_convolution_stays(%x: tensor<5xf32>, %w: tensor<2xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.conv_1d ins(%x, %w : tensor<5xf32>, tensor<2xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// Patches would be nine times this input, and each would meet one output.
// CHECK-LABEL: @depthwise
// CHECK-NOT: sl.dot
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} outs({{.*}} : tensor<1x64x64x32xf32>)
// CHECK-NOT: sl.dot
func.func @depthwise(%x: tensor<1x64x64x32xf32>, %w: tensor<32x9xf32>) -> tensor<1x64x64x32xf32> {
  %y = sl.conv %x, %w window [3, 3] strides [1, 1] dilations [1, 1] padding [1, 1] [1, 1] {groups = 32}
      : tensor<1x64x64x32xf32>, tensor<32x9xf32> -> tensor<1x64x64x32xf32>
  return %y : tensor<1x64x64x32xf32>
}
