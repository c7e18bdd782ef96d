// RUN: sl-opt %s --sl-prepare-entry --split-input-file --verify-diagnostics | FileCheck %s

// Only the entry function is kept, and its hoisting is undone.
// CHECK-NOT: @unused
// CHECK-LABEL: func @main
// CHECK-NEXT: %[[W:.+]] = sl.assemble %arg0
// CHECK-NEXT: sl.dequantize %[[W]]
!w = !sl.scaled<4x64, #sl.format<si8>>
func.func @unused() {
  return
}
func.func @main(%codes: tensor<4x64xi8> {sl.weight}) {
  %w = sl.at_load -> !w {
    %0 = sl.assemble %codes : tensor<4x64xi8> -> !w
    sl.yield %0 : !w
  }
  %values = sl.dequantize %w : !w -> tensor<4x64xf32>
  return
}

// -----

// With no options, a function that states its bound stays as it is.
// CHECK-LABEL: func @bounded(%arg0: tensor<?xf32>) attributes {sl.max_m = 8 : i64}
func.func @bounded(%x: tensor<?xf32>) attributes {sl.max_m = 8} {
  return
}

// -----

// expected-error @+1 {{a dynamic dimension needs a bound; pass --max-m}}
func.func @main(%x: tensor<?xf32>) {
  return
}

// -----

// expected-error @+1 {{use sl.assemble and sl.disassemble for scaled values}}
func.func @main(%x: !sl.scaled<4x64, #sl.format<si8>>) {
  return
}

// -----

func.func @f(%x: tensor<?x2xf32>) {
  // expected-error @+1 {{every '?' must be the extent of the arguments}}
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<?x2xf32> into tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %five = arith.constant 5 : index
  // expected-error @+1 {{needs a constant that names a dimension}}
  %0 = tensor.dim %x, %five : tensor<4xf32>
  return
}

// -----

func.func @f() {
  %one = arith.constant 1.0 : f32
  // expected-error @+1 {{is supported only with its default rounding}}
  %0 = arith.truncf %one toward_zero : f32 to bf16
  return
}

// -----

// So is whatever it reaches through another function.
// CHECK-LABEL: func @entry
// CHECK: func private @near
// CHECK: func private @far
func.func @entry() {
  call @near() : () -> ()
  return
}
func.func private @near() {
  call @far() : () -> ()
  return
}
func.func private @far() {
  return
}
