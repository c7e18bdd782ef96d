// RUN: sl-opt %s --sl-hoist-to-load | FileCheck %s

!w = !sl.scaled<8x64, #sl.format<si8>>
!packed = !sl.scaled<8x64, #sl.format<si8>, panels>

// CHECK: %[[KEPT:.+]]:2 = sl.at_load
// CHECK-NEXT: sl.assemble %arg0
// CHECK-NEXT: sl.relayout
// CHECK-NEXT: sl.yield
// CHECK: sl.dequantize %[[KEPT]]#0
// CHECK-NEXT: %[[X:.+]] = sl.assemble %arg1
// CHECK-NEXT: sl.dot %[[X]], %[[KEPT]]#1
func.func @f(%codes: tensor<8x64xi8> {sl.weight}, %input: tensor<8x64xi8>) -> (tensor<8x8xi32>, tensor<8x64xf32>) {
  %w = sl.assemble %codes : tensor<8x64xi8> -> !w
  %values = sl.dequantize %w : !w -> tensor<8x64xf32>
  %x = sl.assemble %input : tensor<8x64xi8> -> !w
  %packed = sl.relayout %w : !w -> !packed
  %y = sl.dot %x, %packed acc i32 : !w, !packed -> tensor<8x8xi32>
  return %y, %values : tensor<8x8xi32>, tensor<8x64xf32>
}
