// RUN: sl-opt %s --split-input-file --sl-split-prepare --verify-diagnostics | FileCheck %s

!rows = !sl.scaled<8x32, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!packed = !sl.scaled<8x32, #sl.format<q8_0>, panels>
!y = tensor<1x8xf32>

// CHECK-LABEL: func.func @layer_prepare(%arg0: tensor<8x32xi8> {sl.weight}, %arg1: tensor<8x1xf16> {sl.weight}, %arg2: tensor<1x8xf32> {sl.weight})
// CHECK: %[[W:.+]] = sl.relayout
// CHECK-NEXT: return %arg2, %[[W]]

// What the host computes from a weight stays where it was.
// CHECK-LABEL: func.func @layer_run(%arg0: tensor<1x32xf32>, %arg1: tensor<1x8xf32> {sl.weight}, %arg2: !sl.scaled<8x32, #q8_0, panels>)
// CHECK-NEXT: math.exp %arg1
// CHECK-NEXT: sl.dot %arg0, %arg2

// CHECK-LABEL: func.func @layer(
// CHECK-NEXT: %[[STATE:.+]]:2 = call @layer_prepare(%arg0, %arg2, %arg3)
// CHECK-NEXT: call @layer_run(%arg1, %[[STATE]]#0, %[[STATE]]#1)
func.func @layer(%codes: tensor<8x32xi8> {sl.weight}, %x: tensor<1x32xf32>,
                 %scales: tensor<8x1xf16> {sl.weight}, %bias: !y {sl.weight}) -> !y {
  %0 = sl.assemble %codes, %scales : tensor<8x32xi8>, tensor<8x1xf16> -> !rows
  %1 = sl.relayout %0 : !rows -> !packed
  %2 = math.exp %bias : !y
  %3 = sl.dot %x, %1 acc f32 : tensor<1x32xf32>, !packed -> !y
  %4 = arith.addf %3, %2 : !y
  return %4 : !y
}

// CHECK-LABEL: func.func @has_no_weights
func.func @has_no_weights(%codes: tensor<8x32xi8>, %x: tensor<1x32xf32>, %scales: tensor<8x1xf16>, %bias: !y) -> !y {
  %0 = call @layer(%codes, %x, %scales, %bias) : (tensor<8x32xi8>, tensor<1x32xf32>, tensor<8x1xf16>, !y) -> !y
  return %0 : !y
}

// -----

// No one outside could call the halves of a private function.
// CHECK-NOT: func.func
// CHECK-LABEL: func.func private @inner(
// CHECK-NOT: func.func
func.func private @inner(%w: tensor<8xf32> {sl.weight}) {
  return
}

// -----

func.func private @run()

// expected-error @+1 {{cannot be split: the name @run is taken}}
func.func @main(%w: tensor<8xf32> {sl.weight}) {
  return
}

// -----

// expected-error @+1 {{cannot be split, as it has branches; use scf}}
func.func @main(%w: tensor<8xf32> {sl.weight}) {
  cf.br ^end
^end:
  return
}
