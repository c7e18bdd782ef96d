// RUN: sl-opt %s --split-input-file --sl-mark-weights=weight-args=0,2 --verify-diagnostics | FileCheck %s
// RUN: sl-opt %s --split-input-file --sl-mark-weights | FileCheck %s --check-prefix=NONE

// With no list nothing is marked, and a module needs no entry function.
// NONE-NOT: sl.weight

// @main is the entry, so another public function is not marked.
// CHECK-LABEL: func @other(%arg0: f32, %arg1: f32, %arg2: f32)
func.func @other(%a: f32, %b: f32, %c: f32) {
  return
}

// Only the listed arguments are marked, and they keep their other attributes.
// CHECK-LABEL: func @main(%arg0: f32 {sl.weight}, %arg1: f32, %arg2: tensor<4xi8> {sl.unsigned, sl.weight})
func.func @main(%a: f32, %b: f32, %c: tensor<4xi8> {sl.unsigned}) {
  return
}

// -----

// Without @main, the entry is the one public function.
// CHECK-LABEL: func private @helper(%arg0: f32)
// CHECK-LABEL: func @layer(%arg0: f32 {sl.weight}, %arg1: f32, %arg2: f32 {sl.weight})
func.func private @helper(%a: f32) {
  return
}
func.func @layer(%a: f32, %b: f32, %c: f32) {
  return
}

// -----

// expected-error @+1 {{weight-args names argument 2, but the function has 2 arguments, numbered from 0}}
func.func @main(%a: f32, %b: f32) {
  return
}

// -----

// expected-error @+1 {{expected a function named @main, or a single public function, but found 2}}
module {
  func.func @f() {
    return
  }
  func.func @g() {
    return
  }
}
