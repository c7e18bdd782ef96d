// RUN: sl-opt %s --convert-stablehlo-to-sl --canonicalize --split-input-file --verify-diagnostics | FileCheck %s

// Runs of 16 are ordered by counting. Three merges follow, each with one plan
// for every 32 outputs.
// CHECK-LABEL: func @merges
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<16xi8>) outs(%{{.*}} : tensor<128xi32>)
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<16xi8>) outs(%{{.*}} : tensor<128xi32>)
// CHECK-COUNT-3: linalg.generic {{.*}} ins(%{{.*}}) outs(%{{.*}} : tensor<4xi64>)
// CHECK-NOT: "reduction"
func.func @merges(%x: tensor<128xi32>) -> tensor<128xi32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %1 = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  }) : (tensor<128xi32>) -> tensor<128xi32>
  return %0 : tensor<128xi32>
}

// -----

// The composite's own sort is dropped. Of 512 elements, the maxima of 64 groups
// are sorted, and then the 32 members of the best four.
// CHECK-LABEL: func @composite
// CHECK-NOT: tensor<512xi
// CHECK: ins(%{{.*}} : tensor<64xi8>) outs(%{{.*}} : tensor<64xi32>)
// CHECK: ins(%{{.*}} : tensor<32xi8>) outs(%{{.*}} : tensor<32xi32>)
// CHECK-NOT: func.func
func.func @composite(%x: tensor<512xf32>) -> (tensor<4xf32>, tensor<4xi32>) {
  %0:2 = stablehlo.composite "chlo.top_k" %x {composite_attributes = {k = 4 : i64}, decomposition = @sorts} : (tensor<512xf32>) -> (tensor<4xf32>, tensor<4xi32>)
  return %0#0, %0#1 : tensor<4xf32>, tensor<4xi32>
}
func.func private @sorts(tensor<512xf32>) -> (tensor<4xf32>, tensor<4xi32>)

// -----

// CHECK-LABEL: func @call
// CHECK-NOT: stablehlo
func.func @call(%x: tensor<8xf32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %0:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 2 : i64, largest = true}} : (tensor<8xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %0#0, %0#1 : tensor<2xf32>, tensor<2xi32>
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{needs a fixed k of at most 8}}
  %0:2 = chlo.top_k(%x, k = 9) : tensor<8xf32> -> (tensor<9xf32>, tensor<9xi32>)
  return
}

// -----

func.func @f(%x: tensor<100xf32>) {
  // expected-error @+1 {{needs a region that compares two scalars of each operand's type}}
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<100xf32>) -> tensor<100xf32>
  return
}
