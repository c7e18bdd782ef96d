// Named extents from the source to plan IR, and what is refused on the way.

// RUN: split-file %s %t
// RUN: sl-compile %t/linear.mlir --bounds=b=4,t=16 --weight-args=1 --emit=plan-ir -o - | FileCheck %s
// RUN: sl-compile %t/linear.mlir --bounds=b=4,t=16 --weight-args=1 --target=gfx906 --emit=plan-ir -o - \
// RUN:   | FileCheck %s --check-prefix=GPU
// RUN: not sl-compile %t/unequal.mlir -o %t/plan 2>&1 | FileCheck %s --check-prefix=UNEQUAL
// RUN: not sl-compile %t/hidden.mlir -o %t/plan 2>&1 | FileCheck %s --check-prefix=HIDDEN

// The reshapes are views, and the activation is the dot's epilogue.
// CHECK: plan.program @main extents {b = 4 : i64, t = 16 : i64}
// CHECK: plan.argument 0 extents ["b", "t"]
// CHECK: plan.result 0 extents ["b", "t"]
// CHECK: plan.call
// CHECK-NEXT: plan.view %{{.*}} extents ["b*t"] : !plan.buffer<tensor<?x32xf32>>
// CHECK-NOT: kernel.cpu_loop
// CHECK: kernel.cpu_dot {{.*}} epilogue
// CHECK-NOT: kernel.cpu_loop

// GPU: plan.if_extent "b*t" at_most

// UNEQUAL: error: 'linalg.add' op needs the sizes a and b to be equal
// HIDDEN: error: no argument has a size such as b or 2*b + 1, from which a call could find b

//--- linear.mlir
func.func @main(%x: tensor<?x?x32xf32> {sl.extents = ["b", "t"]}, %w: tensor<16x32xf8E4M3FN>) -> tensor<?x?x16xf32> {
  %wide = stablehlo.convert %w : (tensor<16x32xf8E4M3FN>) -> tensor<16x32xf32>
  %sums = stablehlo.dot_general %x, %wide, contracting_dims = [2] x [1] : (tensor<?x?x32xf32>, tensor<16x32xf32>) -> tensor<?x?x16xf32>
  %y = stablehlo.tanh %sums : tensor<?x?x16xf32>
  return %y : tensor<?x?x16xf32>
}

//--- unequal.mlir
func.func @main(%x: tensor<?xf32> {sl.extents = ["a"]}, %y: tensor<?xf32> {sl.extents = ["b"]}) -> tensor<?xf32>
    attributes {sl.bounds = {a = 4, b = 4}} {
  %sum = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %sum : tensor<?xf32>
}

//--- hidden.mlir
func.func @main(%x: tensor<?x?xf32> {sl.extents = ["b*t", "t"]}) -> tensor<?x?xf32> attributes {sl.bounds = {b = 4, t = 4}} {
  return %x : tensor<?x?xf32>
}
