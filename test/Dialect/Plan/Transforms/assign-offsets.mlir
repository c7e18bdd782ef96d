// RUN: sl-opt %s --plan-assign-offsets | FileCheck %s

!b = !plan.buffer<tensor<25xf32>>
!flag = !plan.buffer<tensor<i1>>

// The third takes the place of the first, which is dead by then. Weights never share.
// CHECK-LABEL: @reuses
// CHECK: plan.alloc weights bytes 100 at 0
// CHECK: plan.alloc weights bytes 100 at 128
// CHECK: plan.alloc arena bytes 100 at 0
// CHECK: plan.alloc arena bytes 100 at 128
// CHECK: plan.alloc arena bytes 100 at 0
plan.program @reuses {
  %in = plan.argument 0 : tensor<25xf32>
  %w0 = plan.alloc weights bytes 100
  %w1 = plan.alloc weights bytes 100
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 100
    %1 = plan.alloc arena bytes 100
    %2 = plan.alloc arena bytes 100
    %x = plan.view %in : !b
    %a = plan.view %0 : !b
    %b = plan.view %1 : !b
    %c = plan.view %2 : !b
    plan.copy(%x) into(%a) : (!b, !b) -> ()
    plan.copy(%a) into(%b) : (!b, !b) -> ()
    plan.copy(%b) into(%c) : (!b, !b) -> ()
  }
}

// In a loop, the next round reads the first again.
// CHECK-LABEL: @loop
// CHECK: plan.alloc arena bytes 100 at 0
// CHECK: plan.alloc arena bytes 100 at 128
// CHECK: plan.alloc arena bytes 100 at 256
plan.program @loop {
  %in = plan.argument 0 : tensor<25xf32>
  %go = plan.argument 1 : tensor<i1>
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 100
    %1 = plan.alloc arena bytes 100
    %2 = plan.alloc arena bytes 100
    %x = plan.view %in : !b
    %flag = plan.view %go : !flag
    %a = plan.view %0 : !b
    %b = plan.view %1 : !b
    %c = plan.view %2 : !b
    plan.copy(%x) into(%a) : (!b, !b) -> ()
    plan.while %flag : !flag {
      plan.copy(%a) into(%b) : (!b, !b) -> ()
      plan.copy(%b) into(%c) : (!b, !b) -> ()
    }
  }
}

// A space that is placed already stays as it is.
// CHECK-LABEL: @placed
// CHECK: plan.alloc weights bytes 100 at 4096
// CHECK: plan.alloc state bytes 100 at 0
plan.program @placed {
  %0 = plan.alloc weights bytes 100 at 4096
  %1 = plan.alloc state bytes 100
  plan.load {}
  plan.call {}
}
