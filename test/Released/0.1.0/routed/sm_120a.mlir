#map = affine_map<() -> ()>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d1)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map6 = affine_map<(d0, d1) -> ()>
#mxfp8 = #sl.format<f8E4M3FN, scales = [f8E8M0FNU per [1, 32]]>
module @jit_swiglu_mlp attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<8x128xf32>, %arg1: tensor<128xf32> {sl.weight}, %arg2: tensor<256x128xf8E4M3FN> {sl.weight}, %arg3: tensor<256x4xf8E8M0FNU> {sl.weight}, %arg4: tensor<256x128xf8E4M3FN> {sl.weight}, %arg5: tensor<256x4xf8E8M0FNU> {sl.weight}, %arg6: tensor<128x256xf8E4M3FN> {sl.weight}, %arg7: tensor<128x8xf8E8M0FNU> {sl.weight}) -> (tensor<8x128xf32> {jax.result_info = "result"}) {
    %cst = arith.constant 0.693147182 : f32
    %cst_0 = arith.constant dense<0xFF800000> : tensor<8x8xf32>
    %cst_1 = arith.constant -4.480000e+02 : f32
    %c0_i8 = arith.constant 0 : i8
    %cst_2 = arith.constant 0.000000e+00 : f32
    %c-1_i8 = arith.constant -1 : i8
    %cst_3 = arith.constant 2.560000e+02 : f32
    %cst_4 = arith.constant 1.270000e+02 : f32
    %cst_5 = arith.constant 4.480000e+02 : f32
    %cst_6 = arith.constant 1.000000e-30 : f32
    %cst_7 = arith.constant dense<0xFF800000> : tensor<8x4xf32>
    %cst_8 = arith.constant 9.99999997E-7 : f32
    %cst_9 = arith.constant 1.280000e+02 : f32
    %cst_10 = arith.constant dense<0.000000e+00> : tensor<8xf32>
    %0 = tensor.empty() : tensor<8x128xf32>
    %1 = tensor.empty() : tensor<8x1xf32>
    %2 = tensor.empty() : tensor<8x4xf32>
    %3 = tensor.empty() : tensor<f32>
    %4 = tensor.empty() : tensor<8x4xf8E8M0FNU>
    %5 = tensor.empty() : tensor<8x4x32xf8E4M3FN>
    %6 = tensor.empty() : tensor<8x8xf32>
    %7 = tensor.empty() : tensor<8x8xf8E8M0FNU>
    %8 = tensor.empty() : tensor<8x8x32xf8E4M3FN>
    %9:4 = sl.at_load -> tensor<f32>, !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x128x256, #mxfp8, scales = #sl.layout<row_major>> {
      %26 = linalg.generic {indexing_maps = [#map], iterator_types = []} outs(%3 : tensor<f32>) {
      ^bb0(%out: f32):
        linalg.yield %cst : f32
      } -> tensor<f32>
      %expanded_22 = tensor.expand_shape %arg2 [[0, 1], [2]] output_shape [1, 256, 128] : tensor<256x128xf8E4M3FN> into tensor<1x256x128xf8E4M3FN>
      %expanded_23 = tensor.expand_shape %arg3 [[0, 1], [2]] output_shape [1, 256, 4] : tensor<256x4xf8E8M0FNU> into tensor<1x256x4xf8E8M0FNU>
      %27 = sl.assemble %expanded_22, %expanded_23 : tensor<1x256x128xf8E4M3FN>, tensor<1x256x4xf8E8M0FNU> -> !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>>
      %expanded_24 = tensor.expand_shape %arg4 [[0, 1], [2]] output_shape [1, 256, 128] : tensor<256x128xf8E4M3FN> into tensor<1x256x128xf8E4M3FN>
      %expanded_25 = tensor.expand_shape %arg5 [[0, 1], [2]] output_shape [1, 256, 4] : tensor<256x4xf8E8M0FNU> into tensor<1x256x4xf8E8M0FNU>
      %28 = sl.assemble %expanded_24, %expanded_25 : tensor<1x256x128xf8E4M3FN>, tensor<1x256x4xf8E8M0FNU> -> !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>>
      %expanded_26 = tensor.expand_shape %arg6 [[0, 1], [2]] output_shape [1, 128, 256] : tensor<128x256xf8E4M3FN> into tensor<1x128x256xf8E4M3FN>
      %expanded_27 = tensor.expand_shape %arg7 [[0, 1], [2]] output_shape [1, 128, 8] : tensor<128x8xf8E8M0FNU> into tensor<1x128x8xf8E8M0FNU>
      %29 = sl.assemble %expanded_26, %expanded_27 : tensor<1x128x256xf8E4M3FN>, tensor<1x128x8xf8E8M0FNU> -> !sl.scaled<1x128x256, #mxfp8, scales = #sl.layout<row_major>>
      sl.yield %26, %27, %28, %29 : tensor<f32>, !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x128x256, #mxfp8, scales = #sl.layout<row_major>>
    }
    %10 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "reduction"]} ins(%arg0 : tensor<8x128xf32>) outs(%cst_10 : tensor<8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.mulf %in, %in : f32
      %27 = arith.addf %out, %26 : f32
      linalg.yield %27 : f32
    } -> tensor<8xf32>
    %expanded = tensor.expand_shape %10 [[0, 1]] output_shape [8, 1] : tensor<8xf32> into tensor<8x1xf32>
    %11 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%expanded : tensor<8x1xf32>) outs(%1 : tensor<8x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.divf %in, %cst_9 : f32
      %27 = arith.addf %26, %cst_8 : f32
      %28 = math.rsqrt %27 : f32
      linalg.yield %28 : f32
    } -> tensor<8x1xf32>
    %collapsed = tensor.collapse_shape %11 [[0, 1]] : tensor<8x1xf32> into tensor<8xf32>
    %12 = linalg.generic {indexing_maps = [#map1, #map2, #map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0, %collapsed, %arg1 : tensor<8x128xf32>, tensor<8xf32>, tensor<128xf32>) outs(%0 : tensor<8x128xf32>) {
    ^bb0(%in: f32, %in_22: f32, %in_23: f32, %out: f32):
      %26 = arith.mulf %in, %in_22 : f32
      %27 = arith.mulf %26, %in_23 : f32
      linalg.yield %27 : f32
    } -> tensor<8x128xf32>
    %expanded_11 = tensor.expand_shape %12 [[0], [1, 2]] output_shape [8, 4, 32] : tensor<8x128xf32> into tensor<8x4x32xf32>
    %13 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%expanded_11 : tensor<8x4x32xf32>) outs(%cst_7 : tensor<8x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = math.absf %in : f32
      %27 = arith.maximumf %out, %26 : f32
      linalg.yield %27 : f32
    } -> tensor<8x4xf32>
    %14 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel"]} ins(%13, %9#0 : tensor<8x4xf32>, tensor<f32>) outs(%4 : tensor<8x4xf8E8M0FNU>) {
    ^bb0(%in: f32, %in_22: f32, %out: f8E8M0FNU):
      %26 = arith.maximumf %in, %cst_6 : f32
      %27 = arith.divf %26, %cst_5 : f32
      %28 = math.log %27 : f32
      %29 = arith.divf %28, %in_22 : f32
      %30 = math.ceil %29 : f32
      %31 = arith.addf %30, %cst_4 : f32
      %32 = arith.fptoui %31 : f32 to i8
      %33 = arith.cmpf oge, %31, %cst_3 : f32
      %34 = arith.select %33, %c-1_i8, %32 : i8
      %35 = arith.cmpf ole, %31, %cst_2 : f32
      %36 = arith.select %35, %c0_i8, %34 : i8
      %37 = arith.cmpf uno, %31, %cst_2 : f32
      %38 = arith.select %37, %c0_i8, %36 : i8
      %39 = arith.bitcast %38 : i8 to f8E8M0FNU
      linalg.yield %39 : f8E8M0FNU
    } -> tensor<8x4xf8E8M0FNU>
    %15 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%14 : tensor<8x4xf8E8M0FNU>) outs(%2 : tensor<8x4xf32>) {
    ^bb0(%in: f8E8M0FNU, %out: f32):
      %26 = arith.extf %in : f8E8M0FNU to f32
      linalg.yield %26 : f32
    } -> tensor<8x4xf32>
    %16 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_11, %15 : tensor<8x4x32xf32>, tensor<8x4xf32>) outs(%5 : tensor<8x4x32xf8E4M3FN>) {
    ^bb0(%in: f32, %in_22: f32, %out: f8E4M3FN):
      %26 = arith.divf %in, %in_22 : f32
      %27 = arith.maximumf %26, %cst_1 : f32
      %28 = arith.minimumf %27, %cst_5 : f32
      %29 = arith.truncf %28 : f32 to f8E4M3FN
      linalg.yield %29 : f8E4M3FN
    } -> tensor<8x4x32xf8E4M3FN>
    %collapsed_12 = tensor.collapse_shape %16 [[0], [1, 2]] : tensor<8x4x32xf8E4M3FN> into tensor<8x128xf8E4M3FN>
    %expanded_13 = tensor.expand_shape %collapsed_12 [[0, 1], [2]] output_shape [1, 8, 128] : tensor<8x128xf8E4M3FN> into tensor<1x8x128xf8E4M3FN>
    %expanded_14 = tensor.expand_shape %14 [[0, 1], [2]] output_shape [1, 8, 4] : tensor<8x4xf8E8M0FNU> into tensor<1x8x4xf8E8M0FNU>
    %17 = sl.assemble %expanded_13, %expanded_14 : tensor<1x8x128xf8E4M3FN>, tensor<1x8x4xf8E8M0FNU> -> !sl.scaled<1x8x128, #mxfp8, scales = #sl.layout<row_major>>
    %18 = sl.dot %17, %9#2 acc f32 {backend = "nvvm", kernel = "small_m"} : !sl.scaled<1x8x128, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>> -> tensor<1x8x256xf32>
    %19 = sl.dot %17, %9#1 acc f32 {backend = "nvvm", kernel = "small_m"} : !sl.scaled<1x8x128, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x256x128, #mxfp8, scales = #sl.layout<row_major>> -> tensor<1x8x256xf32> epilogue (%18 : tensor<1x8x256xf32>) {
    ^bb0(%arg8: f32, %arg9: f32):
      %cst_22 = arith.constant 1.000000e+00 : f32
      %26 = arith.negf %arg8 : f32
      %27 = math.exp %26 : f32
      %28 = arith.addf %27, %cst_22 : f32
      %29 = arith.divf %cst_22, %28 : f32
      %30 = arith.mulf %arg8, %29 : f32
      %31 = arith.mulf %30, %arg9 : f32
      sl.yield %31 : f32
    }
    %collapsed_15 = tensor.collapse_shape %19 [[0, 1], [2]] : tensor<1x8x256xf32> into tensor<8x256xf32>
    %expanded_16 = tensor.expand_shape %collapsed_15 [[0], [1, 2]] output_shape [8, 8, 32] : tensor<8x256xf32> into tensor<8x8x32xf32>
    %20 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel", "reduction"]} ins(%expanded_16 : tensor<8x8x32xf32>) outs(%cst_0 : tensor<8x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = math.absf %in : f32
      %27 = arith.maximumf %out, %26 : f32
      linalg.yield %27 : f32
    } -> tensor<8x8xf32>
    %21 = linalg.generic {indexing_maps = [#map1, #map6, #map1], iterator_types = ["parallel", "parallel"]} ins(%20, %9#0 : tensor<8x8xf32>, tensor<f32>) outs(%7 : tensor<8x8xf8E8M0FNU>) {
    ^bb0(%in: f32, %in_22: f32, %out: f8E8M0FNU):
      %26 = arith.maximumf %in, %cst_6 : f32
      %27 = arith.divf %26, %cst_5 : f32
      %28 = math.log %27 : f32
      %29 = arith.divf %28, %in_22 : f32
      %30 = math.ceil %29 : f32
      %31 = arith.addf %30, %cst_4 : f32
      %32 = arith.fptoui %31 : f32 to i8
      %33 = arith.cmpf oge, %31, %cst_3 : f32
      %34 = arith.select %33, %c-1_i8, %32 : i8
      %35 = arith.cmpf ole, %31, %cst_2 : f32
      %36 = arith.select %35, %c0_i8, %34 : i8
      %37 = arith.cmpf uno, %31, %cst_2 : f32
      %38 = arith.select %37, %c0_i8, %36 : i8
      %39 = arith.bitcast %38 : i8 to f8E8M0FNU
      linalg.yield %39 : f8E8M0FNU
    } -> tensor<8x8xf8E8M0FNU>
    %22 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%21 : tensor<8x8xf8E8M0FNU>) outs(%6 : tensor<8x8xf32>) {
    ^bb0(%in: f8E8M0FNU, %out: f32):
      %26 = arith.extf %in : f8E8M0FNU to f32
      linalg.yield %26 : f32
    } -> tensor<8x8xf32>
    %23 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_16, %22 : tensor<8x8x32xf32>, tensor<8x8xf32>) outs(%8 : tensor<8x8x32xf8E4M3FN>) {
    ^bb0(%in: f32, %in_22: f32, %out: f8E4M3FN):
      %26 = arith.divf %in, %in_22 : f32
      %27 = arith.maximumf %26, %cst_1 : f32
      %28 = arith.minimumf %27, %cst_5 : f32
      %29 = arith.truncf %28 : f32 to f8E4M3FN
      linalg.yield %29 : f8E4M3FN
    } -> tensor<8x8x32xf8E4M3FN>
    %collapsed_17 = tensor.collapse_shape %23 [[0], [1, 2]] : tensor<8x8x32xf8E4M3FN> into tensor<8x256xf8E4M3FN>
    %expanded_18 = tensor.expand_shape %collapsed_17 [[0, 1], [2]] output_shape [1, 8, 256] : tensor<8x256xf8E4M3FN> into tensor<1x8x256xf8E4M3FN>
    %expanded_19 = tensor.expand_shape %21 [[0, 1], [2]] output_shape [1, 8, 8] : tensor<8x8xf8E8M0FNU> into tensor<1x8x8xf8E8M0FNU>
    %24 = sl.assemble %expanded_18, %expanded_19 : tensor<1x8x256xf8E4M3FN>, tensor<1x8x8xf8E8M0FNU> -> !sl.scaled<1x8x256, #mxfp8, scales = #sl.layout<row_major>>
    %expanded_20 = tensor.expand_shape %arg0 [[0, 1], [2]] output_shape [1, 8, 128] : tensor<8x128xf32> into tensor<1x8x128xf32>
    %25 = sl.dot %24, %9#3 acc f32 {backend = "nvvm", kernel = "small_m"} : !sl.scaled<1x8x256, #mxfp8, scales = #sl.layout<row_major>>, !sl.scaled<1x128x256, #mxfp8, scales = #sl.layout<row_major>> -> tensor<1x8x128xf32> epilogue (%expanded_20 : tensor<1x8x128xf32>) {
    ^bb0(%arg8: f32, %arg9: f32):
      %26 = arith.addf %arg9, %arg8 : f32
      sl.yield %26 : f32
    }
    %collapsed_21 = tensor.collapse_shape %25 [[0, 1], [2]] : tensor<1x8x128xf32> into tensor<8x128xf32>
    return %collapsed_21 : tensor<8x128xf32>
  }
}

