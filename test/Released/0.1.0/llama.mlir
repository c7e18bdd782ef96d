module attributes {sl.weights = {path = "test/EndToEnd/models/llama_modelopt_nvfp4"}} {
  func.func @main(%arg0: tensor<?xi32>) -> tensor<?x256xf32> attributes {nn.context = 256 : i64, sl.max_m = 256 : i64} {
    %0 = sl.parameter "model.embed_tokens.weight" : tensor<256x128xbf16>
    %1 = sl.assemble %0 : tensor<256x128xbf16> -> !sl.scaled<256x128, #sl.format<bf16>>
    %2 = sl.gather %1[%arg0] {index_name = "token"} : !sl.scaled<256x128, #sl.format<bf16>>, tensor<?xi32> -> !sl.scaled<?x128, #sl.format<bf16>>
    %3 = sl.dequantize %2 : !sl.scaled<?x128, #sl.format<bf16>> -> tensor<?x128xf32>
    %4 = nn.positions %arg0 : tensor<?xi32> -> tensor<?xi32>
    %cst = arith.constant dense<[1.000000e+00, 0.562341332, 0.316227764, 0.177827939, 1.000000e-01, 0.0562341325, 0.0316227749, 0.0177827943, 0.00999999977, 0.00562341325, 0.00316227763, 0.00177827943, 1.000000e-03, 5.62341302E-4, 3.16227757E-4, 1.7782794E-4]> : tensor<16xf32>
    %5 = sl.parameter "model.layers.0.input_layernorm.weight" : tensor<128xbf16>
    %6 = tensor.empty() : tensor<128xf32>
    %7 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%5 : tensor<128xbf16>) outs(%6 : tensor<128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %73 = arith.extf %in : bf16 to f32
      linalg.yield %73 : f32
    } -> tensor<128xf32>
    %8 = nn.rms_norm %3, %7 epsilon 9.99999997E-7 : tensor<?x128xf32>, tensor<128xf32>
    %9 = sl.parameter "model.layers.0.self_attn.q_proj.weight" : !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %10 = sl.dot %8, %9 acc f32 : tensor<?x128xf32>, !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x128xf32>
    %11 = sl.parameter "model.layers.0.self_attn.k_proj.weight" : !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %12 = sl.dot %8, %11 acc f32 : tensor<?x128xf32>, !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x64xf32>
    %13 = sl.parameter "model.layers.0.self_attn.v_proj.weight" : !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %14 = sl.dot %8, %13 acc f32 : tensor<?x128xf32>, !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x64xf32>
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?xi32>
    %expanded = tensor.expand_shape %10 [[0], [1, 2]] output_shape [%dim, 4, 32] : tensor<?x128xf32> into tensor<?x4x32xf32>
    %c0_0 = arith.constant 0 : index
    %dim_1 = tensor.dim %arg0, %c0_0 : tensor<?xi32>
    %expanded_2 = tensor.expand_shape %12 [[0], [1, 2]] output_shape [%dim_1, 2, 32] : tensor<?x64xf32> into tensor<?x2x32xf32>
    %c0_3 = arith.constant 0 : index
    %dim_4 = tensor.dim %arg0, %c0_3 : tensor<?xi32>
    %expanded_5 = tensor.expand_shape %14 [[0], [1, 2]] output_shape [%dim_4, 2, 32] : tensor<?x64xf32> into tensor<?x2x32xf32>
    %15 = nn.rope %expanded, %4, %cst : tensor<?x4x32xf32>, tensor<?xi32>, tensor<16xf32>
    %16 = nn.rope %expanded_2, %4, %cst : tensor<?x2x32xf32>, tensor<?xi32>, tensor<16xf32>
    %17 = nn.attention %15, %16, %expanded_5 scale 0.176776692 : tensor<?x4x32xf32>, tensor<?x2x32xf32>
    %collapsed = tensor.collapse_shape %17 [[0], [1, 2]] : tensor<?x4x32xf32> into tensor<?x128xf32>
    %18 = sl.parameter "model.layers.0.self_attn.o_proj.weight" : !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %19 = sl.dot %collapsed, %18 acc f32 : tensor<?x128xf32>, !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x128xf32>
    %c0_6 = arith.constant 0 : index
    %dim_7 = tensor.dim %arg0, %c0_6 : tensor<?xi32>
    %20 = tensor.empty(%dim_7) : tensor<?x128xf32>
    %21 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%3, %19 : tensor<?x128xf32>, tensor<?x128xf32>) outs(%20 : tensor<?x128xf32>) {
    ^bb0(%in: f32, %in_28: f32, %out: f32):
      %73 = arith.addf %in, %in_28 : f32
      linalg.yield %73 : f32
    } -> tensor<?x128xf32>
    %22 = sl.parameter "model.layers.0.post_attention_layernorm.weight" : tensor<128xbf16>
    %23 = tensor.empty() : tensor<128xf32>
    %24 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%22 : tensor<128xbf16>) outs(%23 : tensor<128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %73 = arith.extf %in : bf16 to f32
      linalg.yield %73 : f32
    } -> tensor<128xf32>
    %25 = nn.rms_norm %21, %24 epsilon 9.99999997E-7 : tensor<?x128xf32>, tensor<128xf32>
    %26 = sl.parameter "model.layers.0.mlp.gate_proj.weight" : !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %27 = sl.dot %25, %26 acc f32 : tensor<?x128xf32>, !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x352xf32>
    %28 = sl.parameter "model.layers.0.mlp.up_proj.weight" : !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %29 = sl.dot %25, %28 acc f32 : tensor<?x128xf32>, !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x352xf32>
    %c0_8 = arith.constant 0 : index
    %dim_9 = tensor.dim %arg0, %c0_8 : tensor<?xi32>
    %30 = tensor.empty(%dim_9) : tensor<?x352xf32>
    %31 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%27, %29 : tensor<?x352xf32>, tensor<?x352xf32>) outs(%30 : tensor<?x352xf32>) {
    ^bb0(%in: f32, %in_28: f32, %out: f32):
      %cst_29 = arith.constant 1.000000e+00 : f32
      %73 = arith.negf %in : f32
      %74 = math.exp %73 : f32
      %75 = arith.addf %74, %cst_29 : f32
      %76 = arith.divf %in, %75 : f32
      %77 = arith.mulf %76, %in_28 : f32
      linalg.yield %77 : f32
    } -> tensor<?x352xf32>
    %32 = sl.parameter "model.layers.0.mlp.down_proj.weight" : !sl.scaled<128x352, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %33 = sl.dot %31, %32 acc f32 : tensor<?x352xf32>, !sl.scaled<128x352, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x128xf32>
    %c0_10 = arith.constant 0 : index
    %dim_11 = tensor.dim %arg0, %c0_10 : tensor<?xi32>
    %34 = tensor.empty(%dim_11) : tensor<?x128xf32>
    %35 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%21, %33 : tensor<?x128xf32>, tensor<?x128xf32>) outs(%34 : tensor<?x128xf32>) {
    ^bb0(%in: f32, %in_28: f32, %out: f32):
      %73 = arith.addf %in, %in_28 : f32
      linalg.yield %73 : f32
    } -> tensor<?x128xf32>
    %36 = sl.parameter "model.layers.1.input_layernorm.weight" : tensor<128xbf16>
    %37 = tensor.empty() : tensor<128xf32>
    %38 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%36 : tensor<128xbf16>) outs(%37 : tensor<128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %73 = arith.extf %in : bf16 to f32
      linalg.yield %73 : f32
    } -> tensor<128xf32>
    %39 = nn.rms_norm %35, %38 epsilon 9.99999997E-7 : tensor<?x128xf32>, tensor<128xf32>
    %40 = sl.parameter "model.layers.1.self_attn.q_proj.weight" : !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %41 = sl.dot %39, %40 acc f32 : tensor<?x128xf32>, !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x128xf32>
    %42 = sl.parameter "model.layers.1.self_attn.k_proj.weight" : !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %43 = sl.dot %39, %42 acc f32 : tensor<?x128xf32>, !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x64xf32>
    %44 = sl.parameter "model.layers.1.self_attn.v_proj.weight" : !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %45 = sl.dot %39, %44 acc f32 : tensor<?x128xf32>, !sl.scaled<64x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x64xf32>
    %c0_12 = arith.constant 0 : index
    %dim_13 = tensor.dim %arg0, %c0_12 : tensor<?xi32>
    %expanded_14 = tensor.expand_shape %41 [[0], [1, 2]] output_shape [%dim_13, 4, 32] : tensor<?x128xf32> into tensor<?x4x32xf32>
    %c0_15 = arith.constant 0 : index
    %dim_16 = tensor.dim %arg0, %c0_15 : tensor<?xi32>
    %expanded_17 = tensor.expand_shape %43 [[0], [1, 2]] output_shape [%dim_16, 2, 32] : tensor<?x64xf32> into tensor<?x2x32xf32>
    %c0_18 = arith.constant 0 : index
    %dim_19 = tensor.dim %arg0, %c0_18 : tensor<?xi32>
    %expanded_20 = tensor.expand_shape %45 [[0], [1, 2]] output_shape [%dim_19, 2, 32] : tensor<?x64xf32> into tensor<?x2x32xf32>
    %46 = nn.rope %expanded_14, %4, %cst : tensor<?x4x32xf32>, tensor<?xi32>, tensor<16xf32>
    %47 = nn.rope %expanded_17, %4, %cst : tensor<?x2x32xf32>, tensor<?xi32>, tensor<16xf32>
    %48 = nn.attention %46, %47, %expanded_20 scale 0.176776692 : tensor<?x4x32xf32>, tensor<?x2x32xf32>
    %collapsed_21 = tensor.collapse_shape %48 [[0], [1, 2]] : tensor<?x4x32xf32> into tensor<?x128xf32>
    %49 = sl.parameter "model.layers.1.self_attn.o_proj.weight" : !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %50 = sl.dot %collapsed_21, %49 acc f32 : tensor<?x128xf32>, !sl.scaled<128x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x128xf32>
    %c0_22 = arith.constant 0 : index
    %dim_23 = tensor.dim %arg0, %c0_22 : tensor<?xi32>
    %51 = tensor.empty(%dim_23) : tensor<?x128xf32>
    %52 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%35, %50 : tensor<?x128xf32>, tensor<?x128xf32>) outs(%51 : tensor<?x128xf32>) {
    ^bb0(%in: f32, %in_28: f32, %out: f32):
      %73 = arith.addf %in, %in_28 : f32
      linalg.yield %73 : f32
    } -> tensor<?x128xf32>
    %53 = sl.parameter "model.layers.1.post_attention_layernorm.weight" : tensor<128xbf16>
    %54 = tensor.empty() : tensor<128xf32>
    %55 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%53 : tensor<128xbf16>) outs(%54 : tensor<128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %73 = arith.extf %in : bf16 to f32
      linalg.yield %73 : f32
    } -> tensor<128xf32>
    %56 = nn.rms_norm %52, %55 epsilon 9.99999997E-7 : tensor<?x128xf32>, tensor<128xf32>
    %57 = sl.parameter "model.layers.1.mlp.gate_proj.weight" : !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %58 = sl.dot %56, %57 acc f32 : tensor<?x128xf32>, !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x352xf32>
    %59 = sl.parameter "model.layers.1.mlp.up_proj.weight" : !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %60 = sl.dot %56, %59 acc f32 : tensor<?x128xf32>, !sl.scaled<352x128, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x352xf32>
    %c0_24 = arith.constant 0 : index
    %dim_25 = tensor.dim %arg0, %c0_24 : tensor<?xi32>
    %61 = tensor.empty(%dim_25) : tensor<?x352xf32>
    %62 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%58, %60 : tensor<?x352xf32>, tensor<?x352xf32>) outs(%61 : tensor<?x352xf32>) {
    ^bb0(%in: f32, %in_28: f32, %out: f32):
      %cst_29 = arith.constant 1.000000e+00 : f32
      %73 = arith.negf %in : f32
      %74 = math.exp %73 : f32
      %75 = arith.addf %74, %cst_29 : f32
      %76 = arith.divf %in, %75 : f32
      %77 = arith.mulf %76, %in_28 : f32
      linalg.yield %77 : f32
    } -> tensor<?x352xf32>
    %63 = sl.parameter "model.layers.1.mlp.down_proj.weight" : !sl.scaled<128x352, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>>
    %64 = sl.dot %62, %63 acc f32 : tensor<?x352xf32>, !sl.scaled<128x352, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>, scales = #sl.layout<row_major>> -> tensor<?x128xf32>
    %c0_26 = arith.constant 0 : index
    %dim_27 = tensor.dim %arg0, %c0_26 : tensor<?xi32>
    %65 = tensor.empty(%dim_27) : tensor<?x128xf32>
    %66 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%52, %64 : tensor<?x128xf32>, tensor<?x128xf32>) outs(%65 : tensor<?x128xf32>) {
    ^bb0(%in: f32, %in_28: f32, %out: f32):
      %73 = arith.addf %in, %in_28 : f32
      linalg.yield %73 : f32
    } -> tensor<?x128xf32>
    %67 = sl.parameter "model.norm.weight" : tensor<128xbf16>
    %68 = tensor.empty() : tensor<128xf32>
    %69 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%67 : tensor<128xbf16>) outs(%68 : tensor<128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %73 = arith.extf %in : bf16 to f32
      linalg.yield %73 : f32
    } -> tensor<128xf32>
    %70 = nn.rms_norm %66, %69 epsilon 9.99999997E-7 : tensor<?x128xf32>, tensor<128xf32>
    %71 = sl.parameter "lm_head.weight" : tensor<256x128xbf16>
    %72 = sl.dot %70, %71 acc f32 : tensor<?x128xf32>, tensor<256x128xbf16> -> tensor<?x256xf32>
    return %72 : tensor<?x256xf32>
  }
}
