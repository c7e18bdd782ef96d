func.func @main(%i: tensor<i32>, %x: tensor<2x64xf32>, %codes: tensor<3x32x64xi8>, %scales: tensor<3x32xf32>) -> tensor<2x32xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.convert %codes : (tensor<3x32x64xi8>) -> tensor<3x32x64xf32>
  %1 = stablehlo.broadcast_in_dim %scales, dims = [0, 1] : (tensor<3x32xf32>) -> tensor<3x32x64xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<3x32x64xf32>
  %3 = stablehlo.dynamic_slice %2, %i, %zero, %zero, sizes = [1, 32, 64]
      : (tensor<3x32x64xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x32x64xf32>
  %w = stablehlo.reshape %3 : (tensor<1x32x64xf32>) -> tensor<32x64xf32>
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<2x64xf32>, tensor<32x64xf32>) -> tensor<2x32xf32>
  return %y : tensor<2x32xf32>
}
