// What the dialect can say and the file cannot yet: it is read and printed, and is never written.

// RUN: sl-opt %s | sl-opt | FileCheck %s
// RUN: sl-opt %s --mlir-print-op-generic | sl-opt | FileCheck %s
// RUN: not sl-compile %s -o %t 2>&1 | FileCheck %s --check-prefix=FILE

// FILE: cannot be written: version {{[0-9]+}} of the plan file has no such command

!tokens = !plan.buffer<tensor<?x?xi32>>
!flag = !plan.buffer<tensor<i1>>

module attributes {kernel.target = #kernel.target<"x86-64">} {
  // CHECK: plan.program @main extents {b = 4 : i64, t = 16 : i64}
  plan.program @main extents {b = 4, t = 16} {
    // CHECK: plan.argument 0 unsigned extents ["b", "t"] : tensor<?x?xi32>
    %in = plan.argument 0 unsigned extents ["b", "t"] : tensor<?x?xi32>
    %out = plan.result 0 extents ["b", "t"] : tensor<?x?xi32>
    %seen = plan.alloc state bytes 256
    plan.load {}
    plan.call {
      %0 = plan.alloc arena bytes 1
      %flag = plan.view %0 : !flag
      %x = plan.view %in extents ["b", "t"] : !tokens
      %y = plan.view %out extents ["b", "t"] : !tokens
      %state = plan.view %seen extents ["b", "t"] : !tokens
      // CHECK: plan.library_call "any_above"(%{{.*}}) into(%{{.*}}) scalars [7, 5.000000e-01]
      plan.library_call "any_above"(%x) into(%flag) scalars [7, 0.5] : (!tokens, !flag) -> ()
      // CHECK: plan.while %{{.*}} : !plan.buffer<tensor<i1>> {
      plan.while %flag : !flag {
        plan.library_call "step"(%x) into(%state, %flag) : (!tokens, !tokens, !flag) -> ()
      }
      // CHECK: plan.end_of_state
      plan.end_of_state
      // CHECK: plan.if %{{.*}} : !plan.buffer<tensor<i1>> {
      plan.if %flag : !flag {
        plan.copy(%x) into(%y) : (!tokens, !tokens) -> ()
      } else {
        plan.copy(%state) into(%y) : (!tokens, !tokens) -> ()
      }
    }
  }
}
