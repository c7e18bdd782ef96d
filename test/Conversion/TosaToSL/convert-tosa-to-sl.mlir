// RUN: sl-opt %s --convert-tosa-to-sl | FileCheck %s

#blocks = #tosa.block_size<BLOCK_SIZE_32>
!a = tensor<2x4x64xf8E4M3FN>
!as = tensor<2x4x2xf8E8M0FNU>
!y = tensor<2x4x8xf32>

// Each side's codes and scales become one value, with the block size that their shapes give.
// CHECK-LABEL: @batched
// CHECK-NEXT: %[[A:.+]] = sl.assemble %arg0, %arg1 {{.*}} -> !sl.scaled<2x4x64, #mxfp8, scales = #sl.layout<row_major>>
// CHECK-NEXT: %[[B:.+]] = sl.assemble %arg2, %arg3 {{.*}} -> !sl.scaled<2x8x64, #mxfp8, scales = #sl.layout<row_major>>
// CHECK-NEXT: %[[Y:.+]] = sl.dot %[[A]], %[[B]] acc f32
// CHECK-NEXT: return %[[Y]]
func.func @batched(%a: !a, %as: !as, %b: tensor<2x8x64xf8E4M3FN>, %bs: tensor<2x8x2xf8E8M0FNU>) -> !y {
  %y = tosa.matmul_t_block_scaled %a, %as, %b, %bs {block_size = #blocks}
      : (!a, !as, tensor<2x8x64xf8E4M3FN>, tensor<2x8x2xf8E8M0FNU>) -> !y
  return %y : !y
}

// A right batch of 1 meets every matrix, which sl.dot says with rank 2.
// CHECK-LABEL: @shared_weight
// CHECK-DAG: %[[CODES:.+]] = tensor.collapse_shape %arg2
// CHECK-DAG: %[[SCALES:.+]] = tensor.collapse_shape %arg3
// CHECK: %[[B:.+]] = sl.assemble %[[CODES]], %[[SCALES]] {{.*}} -> !sl.scaled<8x64,
// CHECK-NEXT: sl.dot %{{.+}}, %[[B]]
func.func @shared_weight(%a: !a, %as: !as, %b: tensor<1x8x64xf8E4M3FN>, %bs: tensor<1x8x2xf8E8M0FNU>) -> !y {
  %y = tosa.matmul_t_block_scaled %a, %as, %b, %bs {block_size = #blocks}
      : (!a, !as, tensor<1x8x64xf8E4M3FN>, tensor<1x8x2xf8E8M0FNU>) -> !y
  return %y : !y
}

// Only the left operand of sl.dot may be dynamic.
// CHECK-LABEL: @dynamic_right_operand_stays
// CHECK-NEXT: tosa.matmul_t_block_scaled
func.func @dynamic_right_operand_stays(%a: !a, %as: !as, %b: tensor<2x?x64xf8E4M3FN>, %bs: tensor<2x?x2xf8E8M0FNU>) -> tensor<2x4x?xf32> {
  %y = tosa.matmul_t_block_scaled %a, %as, %b, %bs {block_size = #blocks}
      : (!a, !as, tensor<2x?x64xf8E4M3FN>, tensor<2x?x2xf8E8M0FNU>) -> tensor<2x4x?xf32>
  return %y : tensor<2x4x?xf32>
}

// CHECK-LABEL: @fp6
// CHECK-NEXT: sl.assemble {{.*}} -> !sl.scaled<2x4x64, #mxfp6_e2m3,
// CHECK: sl.dot
func.func @fp6(%a: tensor<2x4x64xf6E2M3FN>, %as: !as) -> tensor<2x4x4xf32> {
  %y = tosa.matmul_t_block_scaled %a, %as, %a, %as {block_size = #blocks}
      : (tensor<2x4x64xf6E2M3FN>, !as, tensor<2x4x64xf6E2M3FN>, !as) -> tensor<2x4x4xf32>
  return %y : tensor<2x4x4xf32>
}
