// RUN: sl-opt %s --split-input-file --verify-diagnostics

// Buffers that overlap while both are in use.
!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<64xf32>
  plan.load {}
  plan.call {
    // expected-note @+1 {{this has the bytes from 0 to 256}}
    %0 = plan.alloc arena bytes 256 at 0
    // expected-error @+1 {{overlaps memory that is in use at the same time; move it, or remove the offsets and run plan-assign-offsets}}
    %1 = plan.alloc arena bytes 256 at 192
    %x = plan.view %in : !b
    %a = plan.view %0 : !b
    %b = plan.view %1 : !b
    plan.copy(%x) into(%a) : (!b, !b) -> ()
    plan.copy(%x) into(%b) : (!b, !b) -> ()
    plan.library_call "use"(%a) : (!b) -> ()
  }
}

// -----

plan.program @main {
  // expected-note @+1 {{this has the bytes from 64 to 128}}
  %0 = plan.alloc weights bytes 64 at 64
  // expected-error @+1 {{overlaps memory that is in use at the same time}}
  %1 = plan.alloc weights bytes 256 at 0
  plan.load {}
  plan.call {}
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 512
    %a = plan.view %0 : !b
    %b = plan.view %0 offsets [128] : !b
    // expected-error @+1 {{writes a buffer that overlaps one that it reads}}
    plan.copy(%a) into(%b) : (!b, !b) -> ()
  }
}

// -----

// Views and offsets.
!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 255
    // expected-error @+1 {{needs 256 bytes from offset 0 for part 0, but that memory has 255}}
    %a = plan.view %0 : !b
  }
}

// -----

// An argument is only as large as the call makes it.
!b = !plan.buffer<tensor<64xf32>>
plan.program @main extents {m = 64} {
  %in = plan.argument 0 : tensor<?xf32>
  plan.load {}
  plan.call {
    // expected-error @+1 {{needs 256 bytes from offset 0 for part 0, but that memory has 4}}
    %a = plan.view %in : !b
  }
}

// -----

plan.program @main extents {b = 4, t = 4} {
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 256
    // expected-error @+1 {{needs an extent of the program for each '?'}}
    %a = plan.view %0 : !plan.buffer<tensor<?xf32>>
  }
}

// -----

plan.program @main {
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 256
    // expected-error @+1 {{needs a memory and an offset for each of its 2 parts}}
    %a = plan.view %0 : !plan.buffer<!sl.scaled<1x32, #sl.format<mxfp8>, scales = #sl.layout<row_major>>>
  }
}

// -----

plan.program @main {
  plan.load {}
  plan.call {
    // expected-error @+1 {{needs an offset that is a multiple of 64}}
    %0 = plan.alloc arena bytes 256 at 8
  }
}

// -----

// Memory that a command cannot reach.
!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 weight : tensor<64xf32>
  %out = plan.result 0 : tensor<64xf32>
  plan.load {}
  plan.call {
    %x = plan.view %in : !b
    %y = plan.view %out : !b
    // expected-error @+1 {{reads a weight argument, which is gone after loading}}
    plan.copy(%x) into(%y) : (!b, !b) -> ()
  }
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<64xf32>
  plan.load {
    %0 = plan.alloc arena bytes 256
    %x = plan.view %in : !b
    %a = plan.view %0 : !b
    // expected-error @+1 {{runs at load, and uses memory that only a call has}}
    plan.copy(%x) into(%a) : (!b, !b) -> ()
  }
  plan.call {}
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main on_device {
  %out = plan.result 0 : tensor<64xf32>
  %c = plan.constant dense<1.0> : tensor<64xf32>
  plan.load {}
  plan.call {
    %x = plan.view %c : !b
    %y = plan.view %out : !b
    // expected-error @+1 {{runs on the device, and uses the host's memory; plan.upload it at load}}
    plan.copy(%x) into(%y) : (!b, !b) -> ()
  }
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main on_device {
  %in = plan.argument 0 weight : tensor<64xf32>
  %w = plan.alloc weights bytes 256
  plan.load {
    %x = plan.view %in : !b
    %y = plan.view %w : !b
    // expected-error @+1 {{runs on the host, and uses the device's memory}}
    plan.copy(%x) into(%y) : (!b, !b) -> ()
  }
  plan.call {}
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<64xf32>
  plan.load {}
  plan.call {
    %0 = plan.alloc arena bytes 256
    %x = plan.view %in : !b
    %a = plan.view %0 : !b
    // expected-error @+1 {{writes memory that is only to be read}}
    plan.copy(%a) into(%x) : (!b, !b) -> ()
  }
}

// -----

!b = !plan.buffer<tensor<8x8xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<8x8xf32>
  %out = plan.result 0 : tensor<8x8xf32>
  plan.load {}
  plan.call {
    %x = plan.view %in : !b
    %y = plan.view %out : !b
    // expected-error @+1 {{runs on a GPU, so it belongs in the plan.call of a program that is 'on_device'}}
    kernel.launch @naive_dot(%x, %x) into(%y) config {acc = f32} : (!b, !b, !b) -> ()
  }
}

// -----

// Results and state.
plan.program @main {
  // expected-error @+1 {{is never written}}
  %out = plan.result 0 : tensor<64xf32>
  plan.load {}
  plan.call {}
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<64xf32>
  %s = plan.alloc state bytes 256
  plan.load {}
  plan.call {
    %x = plan.view %in : !b
    %y = plan.view %s : !b
    // expected-error @+1 {{writes state, so plan.end_of_state must follow it}}
    plan.copy(%x) into(%y) : (!b, !b) -> ()
  }
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<64xf32>
  %out = plan.result 0 : tensor<64xf32>
  plan.load {}
  plan.call {
    %x = plan.view %in : !b
    %y = plan.view %out : !b
    // expected-error @+1 {{writes a result before plan.end_of_state}}
    plan.copy(%x) into(%y) : (!b, !b) -> ()
    plan.end_of_state
  }
}

// -----

// The form of a program.
plan.program @main {
  // expected-error @+1 {{must be numbered in order; write 0}}
  %in = plan.argument 1 : tensor<64xf32>
  plan.load {}
  plan.call {}
}

// -----

// expected-error @+1 {{and then a plan.load and a plan.call}}
plan.program @main {
  plan.call {}
}

// -----

plan.program @main {
  plan.load {}
  plan.call {
    // expected-error @+1 {{is no command on views of memory}}
    %0 = tensor.empty() : tensor<i32>
  }
}

// -----

!b = !plan.buffer<tensor<64xf32>>
plan.program @main {
  %in = plan.argument 0 : tensor<64xf32>
  plan.load {}
  plan.call {
    %x = plan.view %in : !b
    // expected-error @+1 {{needs a flag that holds a 'tensor<i1>'}}
    plan.while %x : !b {}
  }
}

// -----

plan.program @main extents {m = 4} {
  plan.load {
    %0 = plan.alloc arena bytes 16
    // expected-error @+1 {{has a '?' at load, where no extent has a value}}
    %1 = plan.view %0 : !plan.buffer<tensor<?xf32>>
  }
  plan.call {}
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{belongs in a plan.program}}
  plan.library_call "f"(%x) : (f32) -> ()
  return
}
