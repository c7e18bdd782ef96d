// Three steps of x = softsign(x . up^T) . down^T. All of it is upstream MLIR,
// except `toy.softsign` and the `sl.weight` attribute.

!x = tensor<2x64xf32>
!h = tensor<2x32xf32>

#same = affine_map<(r, b, j) -> (r, b, j)>
#block = affine_map<(r, b, j) -> (r, b)>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#out = affine_map<(m, n, k) -> (m, n)>

// int8, with a scale for each block of 16.
func.func private @up(%x: !x, %codes: tensor<32x64xi8>, %scales: tensor<32x4xf32>) -> !h {
  %blocks = tensor.expand_shape %codes [[0], [1, 2]] output_shape [32, 4, 16]
      : tensor<32x64xi8> into tensor<32x4x16xi8>
  %empty = tensor.empty() : tensor<32x4x16xf32>
  %values = linalg.generic {indexing_maps = [#same, #block, #same],
                            iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%blocks, %scales : tensor<32x4x16xi8>, tensor<32x4xf32>)
      outs(%empty : tensor<32x4x16xf32>) {
  ^bb0(%code: i8, %scale: f32, %unused: f32):
    %0 = arith.sitofp %code : i8 to f32
    %1 = arith.mulf %0, %scale : f32
    linalg.yield %1 : f32
  } -> tensor<32x4x16xf32>
  %w = tensor.collapse_shape %values [[0], [1, 2]] : tensor<32x4x16xf32> into tensor<32x64xf32>
  %zeros = arith.constant dense<0.0> : !h
  %h = linalg.matmul indexing_maps = [#lhs, #rhs, #out]
      ins(%x, %w : !x, tensor<32x64xf32>) outs(%zeros : !h) -> !h
  return %h : !h
}

// MXFP4.
func.func private @down(%h: !h, %codes: tensor<64x32xf4E2M1FN>, %scales: tensor<64xf8E8M0FNU>) -> !x {
  %empty = tensor.empty() : tensor<64x32xf32>
  %w = linalg.generic {indexing_maps = [affine_map<(r, j) -> (r, j)>, affine_map<(r, j) -> (r)>,
                                        affine_map<(r, j) -> (r, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%codes, %scales : tensor<64x32xf4E2M1FN>, tensor<64xf8E8M0FNU>)
      outs(%empty : tensor<64x32xf32>) {
  ^bb0(%code: f4E2M1FN, %scale: f8E8M0FNU, %unused: f32):
    %0 = arith.extf %code : f4E2M1FN to f32
    %1 = arith.extf %scale : f8E8M0FNU to f32
    %2 = arith.mulf %0, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<64x32xf32>
  %zeros = arith.constant dense<0.0> : !x
  %x = linalg.matmul indexing_maps = [#lhs, #rhs, #out]
      ins(%h, %w : !h, tensor<64x32xf32>) outs(%zeros : !x) -> !x
  return %x : !x
}

func.func @main(%input: !x,
                %upCodes: tensor<32x64xi8> {sl.weight}, %upScales: tensor<32x4xf32> {sl.weight},
                %downCodes: tensor<64x32xf4E2M1FN> {sl.weight},
                %downScales: tensor<64xf8E8M0FNU> {sl.weight}) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %result = scf.for %step = %c0 to %c3 step %c1 iter_args(%x = %input) -> !x {
    %0 = func.call @up(%x, %upCodes, %upScales) : (!x, tensor<32x64xi8>, tensor<32x4xf32>) -> !h
    %1 = "toy.softsign"(%0) : (!h) -> !h
    %2 = func.call @down(%1, %downCodes, %downScales)
        : (!h, tensor<64x32xf4E2M1FN>, tensor<64xf8E8M0FNU>) -> !x
    scf.yield %2 : !x
  }
  return %result : !x
}
