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

// A constant costs nothing, the sum needs an input, and dequantized weights would be kept at full size.
// CHECK-LABEL: @nothing_to_hoist
// CHECK-NOT: sl.at_load
func.func @nothing_to_hoist(%w: !w {sl.weight}, %x: tensor<8x64xf32>) -> (tensor<8x64xf32>, tensor<8x64xf32>) {
  %ones = arith.constant dense<1.0> : tensor<8x64xf32>
  %sum = arith.addf %x, %ones : tensor<8x64xf32>
  %values = sl.dequantize %w : !w -> tensor<8x64xf32>
  return %sum, %values : tensor<8x64xf32>, tensor<8x64xf32>
}
