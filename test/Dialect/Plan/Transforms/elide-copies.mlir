// RUN: sl-opt %s --plan-elide-copies --plan-assign-offsets --split-input-file --verify-diagnostics | FileCheck %s

!t = !plan.buffer<tensor<16xf32>>

// %next can be written over %a. But %b is read while its own next value is written.
// CHECK: %[[B:.+]] = plan.alloc arena bytes 64 at 0
// CHECK: scf.while
// CHECK: plan.alloc arena bytes 64 at 64
// CHECK: plan.library_call "first"
// CHECK-NEXT: plan.library_call "second"
// CHECK-NEXT: plan.copy
// CHECK-NEXT: scf.yield
// CHECK-NOT: plan.copy
plan.program @main {
  %0 = plan.result 0 : tensor<16xf32>
  plan.load {}
  plan.call {
    %1 = plan.alloc arena bytes 64
    %2 = plan.alloc arena bytes 64
    %result = plan.view %0 : !t
    %a = plan.view %1 : !t
    %b = plan.view %2 : !t
    %true = arith.constant true
    plan.library_call "start"() into(%a, %b) : (!t, !t) -> ()
    scf.while : () -> () {
      scf.condition(%true)
    } do {
      %3 = plan.alloc arena bytes 64
      %4 = plan.alloc arena bytes 64
      %next = plan.view %3 : !t
      %other = plan.view %4 : !t
      plan.library_call "first"(%a, %b) into(%other) : (!t, !t, !t) -> ()
      plan.library_call "second"(%b) into(%next) : (!t, !t) -> ()
      plan.copy(%next) into(%a) : (!t, !t) -> ()
      plan.copy(%other) into(%b) : (!t, !t) -> ()
      scf.yield
    }
    plan.copy(%a) into(%result) : (!t, !t) -> ()
  }
}

// -----

plan.program @main {
  %0 = plan.argument 0 : tensor<3x16xf32>
  plan.load {}
  plan.call {
    %i = arith.constant 0 : index
    // expected-error @+1 {{reaches past the 192 bytes of its stack}}
    %1 = plan.pick %0[%i] count 4 stride 64
  }
}
