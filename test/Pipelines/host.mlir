// RUN: sl-opt %s --allow-unregistered-dialect --split-input-file --sl-host-pipeline="target=sm_100a" | FileCheck %s

#same = affine_map<(k, n) -> (k, n)>
#column = affine_map<(k, n) -> (n)>

// The two `?` are not one extent, and the other ops are none of our business:
// not even those that fold, repeat or are dead.
// CHECK-LABEL: func.func @among_foreign_ops
// CHECK: math.sqrt
// CHECK-NEXT: math.exp %arg0
// CHECK-NEXT: math.exp %arg0
// CHECK-NEXT: "host.region"
// CHECK-NOT: linalg.matmul
// CHECK:   %[[Y:.+]] = sl.dot %arg1, %{{.*}} acc f32 {{.*}}tensor<?x64xf32>, !sl.scaled<8x64, #int8_channel
// CHECK:   tensor.dim %arg1
// CHECK:   linalg.generic {{.*}} ins(%[[Y]], %arg4 :
// CHECK:   arith.addf
// CHECK:   "host.use"
func.func @among_foreign_ops(%other: tensor<?xf64>, %x: tensor<?x64xf32>, %codes: tensor<64x8xi8>,
                             %scales: tensor<8xf32>, %y: tensor<?x8xf32>) {
  %four = arith.constant 4.0 : f32
  %two = math.sqrt %four : f32
  %0 = math.exp %other : tensor<?xf64>
  %1 = math.exp %other : tensor<?xf64>
  "host.region"(%two) ({
    %empty = tensor.empty() : tensor<64x8xf32>
    %w = linalg.generic {indexing_maps = [#same, #column, #same], iterator_types = ["parallel", "parallel"]}
        ins(%codes, %scales : tensor<64x8xi8>, tensor<8xf32>) outs(%empty : tensor<64x8xf32>) {
    ^bb0(%code: i8, %scale: f32, %unused: f32):
      %2 = arith.sitofp %code : i8 to f32
      %3 = arith.mulf %2, %scale : f32
      linalg.yield %3 : f32
    } -> tensor<64x8xf32>
    %sum = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x8xf32>) outs(%y : tensor<?x8xf32>) -> tensor<?x8xf32>
    "host.use"(%sum, %1) : (tensor<?x8xf32>, tensor<?xf64>) -> ()
  }) : (f32) -> ()
  return
}

// CHECK-LABEL: func.func @other_matmuls_stay
// CHECK-NOT: sl.
// CHECK-COUNT-4: linalg.matmul
// CHECK-NOT: sl.
// CHECK: return
func.func @other_matmuls_stay(%a: tensor<4x4xf32>, %b: tensor<4x4xcomplex<f32>>, %c: memref<4x4xf32>,
                              %odd: tensor<4x4xi7>) -> (tensor<4x4xf32>, tensor<4x4xcomplex<f32>>) {
  %0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = linalg.matmul ins(%b, %b : tensor<4x4xcomplex<f32>>, tensor<4x4xcomplex<f32>>) outs(%b : tensor<4x4xcomplex<f32>>) -> tensor<4x4xcomplex<f32>>
  linalg.matmul ins(%c, %c : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  %w = linalg.copy ins(%odd : tensor<4x4xi7>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = linalg.matmul ins(%0, %w : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %2, %1 : tensor<4x4xf32>, tensor<4x4xcomplex<f32>>
}

// -----

!codes = tensor<1x128x128xf8E4M3FN>
!scales = tensor<1x128x4xf8E8M0FNU>
!y = tensor<1x128x128xf32>

// CHECK-LABEL: func.func private @layer(%arg0: !sl.scaled<{{.*}}swizzled_128x4>>, %arg1: !sl.scaled<{{.*}}swizzled_128x4>>)
// CHECK-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "cudnn"
func.func private @layer(%a: !codes, %as: !scales, %b: !codes, %bs: !scales) -> !y {
  %y = tosa.matmul_t_block_scaled %a, %as, %b, %bs {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (!codes, !scales, !codes, !scales) -> !y
  return %y : !y
}

// The weight is swizzled once. The caller's unswizzle meets the callee's swizzle, and both go.
// CHECK-LABEL: func.func @prepare
// CHECK: sl.relayout
// CHECK-LABEL: func.func @run
// CHECK-NOT: linalg.transpose
// CHECK-NOT: sl.relayout
// CHECK: call @layer
func.func @main(%a: !codes, %swizzled: tensor<32x4x4xf8E8M0FNU>, %b: !codes {sl.weight}, %bs: !scales {sl.weight}) -> !y {
  %empty = tensor.empty() : tensor<4x32x4xf8E8M0FNU>
  %0 = linalg.transpose ins(%swizzled : tensor<32x4x4xf8E8M0FNU>) outs(%empty : tensor<4x32x4xf8E8M0FNU>) permutation = [1, 0, 2]
  %1 = tensor.collapse_shape %0 [[0, 1], [2]] : tensor<4x32x4xf8E8M0FNU> into tensor<128x4xf8E8M0FNU>
  %as = tensor.expand_shape %1 [[0, 1], [2]] output_shape [1, 128, 4] : tensor<128x4xf8E8M0FNU> into !scales
  %y = call @layer(%a, %as, %b, %bs) : (!codes, !scales, !codes, !scales) -> !y
  return %y : !y
}
