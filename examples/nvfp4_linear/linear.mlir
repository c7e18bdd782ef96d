module @jit_linear attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x64x2048xf4E2M1FN>, %arg1: tensor<1x2048x2048xf4E2M1FN>, %arg2: tensor<1x64x128xf8E4M3FN>, %arg3: tensor<1x2048x128xf8E4M3FN>, %arg4: tensor<f32>, %arg5: tensor<2048xf32>) -> (tensor<1x64x2048xf32> {jax.result_info = "result"}) {
    %0 = call @_scaled_matmul(%arg0, %arg1, %arg2, %arg3) : (tensor<1x64x2048xf4E2M1FN>, tensor<1x2048x2048xf4E2M1FN>, tensor<1x64x128xf8E4M3FN>, tensor<1x2048x128xf8E4M3FN>) -> tensor<1x64x2048xf32>
    %1 = stablehlo.broadcast_in_dim %arg4, dims = [] : (tensor<f32>) -> tensor<1x64x2048xf32>
    %2 = stablehlo.multiply %0, %1 : tensor<1x64x2048xf32>
    %3 = stablehlo.broadcast_in_dim %arg5, dims = [2] : (tensor<2048xf32>) -> tensor<1x1x2048xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1, 2] : (tensor<1x1x2048xf32>) -> tensor<1x64x2048xf32>
    %5 = stablehlo.add %2, %4 : tensor<1x64x2048xf32>
    %6 = call @relu(%5) : (tensor<1x64x2048xf32>) -> tensor<1x64x2048xf32>
    return %6 : tensor<1x64x2048xf32>
  }
  func.func private @_scaled_matmul(%arg0: tensor<1x64x2048xf4E2M1FN>, %arg1: tensor<1x2048x2048xf4E2M1FN>, %arg2: tensor<1x64x128xf8E4M3FN>, %arg3: tensor<1x2048x128xf8E4M3FN>) -> tensor<1x64x2048xf32> {
    %0 = stablehlo.custom_call @__op$block_scaled_dot(%arg0, %arg1, %arg2, %arg3) {api_version = 2 : i32, backend_config = "{\22scaled_dot_backend_config\22: {\22lhs_batch_dimensions\22: [0], \22rhs_batch_dimensions\22: [0], \22dequantize_type\22: \22F32\22}}", operand_layouts = [dense<[2, 1, 0]> : tensor<3xindex>, dense<[2, 1, 0]> : tensor<3xindex>, dense<[2, 1, 0]> : tensor<3xindex>, dense<[2, 1, 0]> : tensor<3xindex>], result_layouts = [dense<[2, 1, 0]> : tensor<3xindex>]} : (tensor<1x64x2048xf4E2M1FN>, tensor<1x2048x2048xf4E2M1FN>, tensor<1x64x128xf8E4M3FN>, tensor<1x2048x128xf8E4M3FN>) -> tensor<1x64x2048xf32>
    return %0 : tensor<1x64x2048xf32>
  }
  func.func private @relu(%arg0: tensor<1x64x2048xf32>) -> tensor<1x64x2048xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x64x2048xf32>
    %1 = stablehlo.maximum %arg0, %0 : tensor<1x64x2048xf32>
    return %1 : tensor<1x64x2048xf32>
  }
}
