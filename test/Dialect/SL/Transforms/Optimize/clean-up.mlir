// RUN: sl-opt %s --sl-clean-up | FileCheck %s

!w = !sl.scaled<8x64, #sl.format<si8>>

// Both the reshapes and the round trip through a scaled value cancel.
// CHECK-LABEL: @folds
// CHECK-NEXT: return %arg0
func.func @folds(%codes: tensor<512xi8>) -> tensor<512xi8> {
  %0 = tensor.expand_shape %codes [[0, 1]] output_shape [8, 64] : tensor<512xi8> into tensor<8x64xi8>
  %1 = sl.assemble %0 : tensor<8x64xi8> -> !w
  %2 = sl.disassemble %1 : !w -> tensor<8x64xi8>
  %3 = tensor.collapse_shape %2 [[0, 1]] : tensor<8x64xi8> into tensor<512xi8>
  return %3 : tensor<512xi8>
}

// Equal ops become one, and a dead one goes.
// CHECK-LABEL: @merges_and_erases
// CHECK-NEXT: %[[V:.+]] = sl.dequantize %arg0 {{.*}} -> tensor<8x64xf32>
// CHECK-NEXT: return %[[V]], %[[V]]
func.func @merges_and_erases(%w: !w) -> (tensor<8x64xf32>, tensor<8x64xf32>) {
  %dead = sl.dequantize %w : !w -> tensor<8x64xf16>
  %0 = sl.dequantize %w : !w -> tensor<8x64xf32>
  %1 = sl.dequantize %w : !w -> tensor<8x64xf32>
  return %0, %1 : tensor<8x64xf32>, tensor<8x64xf32>
}

// A host's ops stay even if they fold, repeat or are dead.
// CHECK-LABEL: @foreign_ops_stay
// CHECK: %[[TWO:.+]] = math.sqrt
// CHECK-NEXT: %[[A:.+]] = math.exp %arg0
// CHECK-NEXT: %[[B:.+]] = math.exp %arg0
// CHECK-NEXT: math.log %arg0
// CHECK-NEXT: return %[[TWO]], %[[A]], %[[B]]
func.func @foreign_ops_stay(%x: f32) -> (f32, f32, f32) {
  %four = arith.constant 4.0 : f32
  %two = math.sqrt %four : f32
  %0 = math.exp %x : f32
  %1 = math.exp %x : f32
  %dead = math.log %x : f32
  return %two, %0, %1 : f32, f32, f32
}

// Neither op dominates the other.
// CHECK-LABEL: @branches_keep_their_own
// CHECK: arith.negf
// CHECK: else
// CHECK-NEXT: arith.negf
func.func @branches_keep_their_own(%x: f32, %first: i1) -> f32 {
  %0 = scf.if %first -> f32 {
    %1 = arith.negf %x : f32
    scf.yield %1 : f32
  } else {
    %1 = arith.negf %x : f32
    scf.yield %1 : f32
  }
  return %0 : f32
}

// These look equal, but each adds to memory.
// CHECK-LABEL: @writes_stay
// CHECK-COUNT-2: linalg.matmul
func.func @writes_stay(%a: memref<4x4xf32>, %c: memref<4x4xf32>) {
  linalg.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  linalg.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  return
}
