// RUN: sl-opt %s --split-input-file --verify-diagnostics

module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: tensor<2x24xf32>) {
    // expected-error @+1 {{needs a source of f16, bf16 or f32, whose rows have a multiple of 16}}
    %p = kernel.prologue(%x) : (tensor<2x24xf32>) -> tensor<2x24xf32>
    return
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    // expected-error @+1 {{takes up to 2 vectors}}
    %p = kernel.prologue(%x) vectors(%x) value @same : (!x, !x) -> !x
    return
  }
  func.func private @same(%x: f32) -> f32 attributes {kernel.outlined} {
    return %x : f32
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    // expected-error @+1 {{needs a 'term' and a 'factor' together}}
    %p = kernel.prologue(%x) term @same : (!x) -> !x
    return
  }
  func.func private @same(%x: f32) -> f32 attributes {kernel.outlined} {
    return %x : f32
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    // expected-error @+1 {{needs @same to be an outlined function of scalar ops, from ('f32', 'f32')}}
    %p = kernel.prologue(%x) term @same factor @same value @same : (!x) -> !x
    return
  }
  func.func private @same(%x: f32) -> f32 attributes {kernel.outlined} {
    return %x : f32
  }
}

// -----

!x = tensor<32x32xf32>
!fp4 = !sl.scaled<32x32, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    // expected-error @+1 {{cannot produce this format by its rule}}
    %p = kernel.prologue(%x) rule "floor" : (!x) -> !fp4
    return
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    // expected-error @+1 {{is not in memory, so it can only be the first input of a launch}}
    %p = kernel.prologue(%x) : (!x) -> !x
    %y = kernel.launch @small_m_fma(%x, %p) config {acc = f32} : (!x, !x) -> !x
    return
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    %p = kernel.prologue(%x) : (!x) -> !x
    // expected-error @+1 {{reads a prologue of up to 32 rows, and takes one of 16}}
    %y = kernel.launch @small_m_fma(%p, %x) config {acc = f32} : (!x, !x) -> !x
    return
  }
}

// -----

!x = tensor<32x32xf32>
!fp4 = !sl.scaled<32x32, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    %p = kernel.prologue(%x) rule "nearest" : (!x) -> !fp4
    // expected-error @+1 {{sees one row at a time, so its prologue needs a 'global'}}
    %y = kernel.launch @store_rows(%p) : (!fp4) -> !fp4
    return
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    kernel.siblings {
      %0 = kernel.launch @small_m_fma(%x, %x) config {acc = f32} : (!x, !x) -> !x
      // expected-error @+1 {{reads a sibling, which may still be running}}
      %1 = kernel.launch @small_m_fma(%x, %0) config {acc = f32} : (!x, !x) -> !x
    }
    return
  }
}

// -----

!x = tensor<32x32xf32>
module attributes {kernel.target = #kernel.target<"gfx906">} {
  func.func @main(%x: !x) {
    %p = kernel.prologue(%x) : (!x) -> !x
    // expected-error @+1 {{@dl_fma cannot read a kernel.prologue}}
    %y = kernel.launch @dl_fma(%p, %x) config {acc = f32} : (!x, !x) -> !x
    return
  }
}
