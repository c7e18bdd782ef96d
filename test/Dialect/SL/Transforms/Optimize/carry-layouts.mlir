// RUN: sl-opt %s --split-input-file --sl-carry-layouts | FileCheck %s

!rows = !sl.scaled<128x64, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<128x64, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!codes = tensor<128x64xf4E2M1FN>
!scales = tensor<256xf8E8M0FNU>
!x = tensor<1x64xf32>
!y = tensor<1x128xf32>

// CHECK-LABEL: func.func private @inner(%arg0: tensor<1x64xf32>, %arg1: !sl.scaled<{{.*}}swizzled_128x4>, padding = zero>) ->
// CHECK-NEXT: sl.dot %arg0, %arg1
func.func private @inner(%x: !x, %codes: !codes, %flat: !scales) -> !y {
  %scales = tensor.expand_shape %flat [[0, 1]] output_shape [128, 2] : !scales into tensor<128x2xf8E8M0FNU>
  %0 = sl.assemble %codes, %scales : !codes, tensor<128x2xf8E8M0FNU> -> !rows
  %1 = sl.relayout %0 : !rows -> !tiles
  %y = sl.dot %x, %1 acc f32 : !x, !tiles -> !y
  return %y : !y
}

// CHECK-LABEL: func.func private @outer(%arg0: !sl.scaled<{{.*}}swizzled_128x4>, padding = zero>, %arg1: tensor<1x64xf32>)
// CHECK-NEXT: call @inner(%arg1, %arg0)
func.func private @outer(%scales: !scales, %codes: !codes, %x: !x) -> !y {
  %y = call @inner(%x, %codes, %scales) : (!x, !codes, !scales) -> !y
  return %y : !y
}

// The loop only hands the weights on, so they are laid out once.
// CHECK-LABEL: func.func @through_calls_and_a_loop(%arg0: tensor<1x64xf32>, %arg1: tensor<128x64xf4E2M1FN>, %arg2: tensor<256xf8E8M0FNU>
// CHECK: %[[W:.+]] = sl.relayout
// CHECK-NEXT: scf.for
// CHECK-NEXT: call @outer(%[[W]], %arg0)
func.func @through_calls_and_a_loop(%x: !x, %codes: !codes, %scales: !scales, %first: !y, %n: index) -> !y {
  %r:2 = scf.for %i = %n to %n step %n iter_args(%unused = %first, %same = %scales) -> (!y, !scales) {
    %y = func.call @outer(%same, %codes, %x) : (!scales, !codes, !x) -> !y
    scf.yield %y, %same : !y, !scales
  }
  return %r#0 : !y
}

// -----

!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!codes = tensor<128x128xf8E4M3FN>
!scales = tensor<128x4xf8E8M0FNU>
!y = tensor<128x128xf32>

// CHECK-LABEL: func.func @changes_in_a_loop
// CHECK: %[[FIRST:.+]] = sl.relayout
// CHECK-NEXT: %[[LAST:.+]] = scf.for {{.*}} iter_args(%[[X:.+]] = %[[FIRST]]) -> (!sl.scaled<{{[^>]*}}swizzled_128x4>>)
// CHECK-NEXT:   sl.dot %[[X]], %[[X]]
// CHECK-NEXT:   sl.quantize
// CHECK-NEXT:   %[[NEXT:.+]] = sl.relayout
// CHECK-NEXT:   scf.yield %[[NEXT]]
// CHECK: %[[BACK:.+]] = sl.relayout %[[LAST]] {{.*}}row_major>>
// CHECK-NEXT: sl.disassemble %[[BACK]]
func.func @changes_in_a_loop(%codes: !codes, %scales: !scales, %n: index) -> !scales {
  %r:2 = scf.for %i = %n to %n step %n iter_args(%c = %codes, %s = %scales) -> (!codes, !scales) {
    %0 = sl.assemble %c, %s : !codes, !scales -> !rows
    %1 = sl.relayout %0 : !rows -> !tiles
    %y = sl.dot %1, %1 acc f32 : !tiles, !tiles -> !y
    %q = sl.quantize %y rule = round_up : !y -> !rows
    %p:2 = sl.disassemble %q : !rows -> !codes, !scales
    scf.yield %p#0, %p#1 : !codes, !scales
  }
  return %r#1 : !scales
}

// CHECK-LABEL: func.func private @produce({{.*}}) -> !sl.scaled<{{.*}}swizzled_128x4>> {
func.func private @produce(%y: !y) -> (!scales, !codes) {
  %q = sl.quantize %y rule = round_up : !y -> !rows
  %p:2 = sl.disassemble %q : !rows -> !codes, !scales
  return %p#1, %p#0 : !scales, !codes
}

// CHECK-LABEL: func.func @from_a_branch
// CHECK-NEXT: %[[X:.+]] = scf.if %{{.*}} -> (!sl.scaled<{{[^>]*}}swizzled_128x4>>)
// CHECK-NOT: sl.relayout
// CHECK: sl.dot %[[X]], %[[X]]
func.func @from_a_branch(%a: !y, %b: !y, %first: i1) -> !y {
  %p:2 = scf.if %first -> (!scales, !codes) {
    %0:2 = func.call @produce(%a) : (!y) -> (!scales, !codes)
    scf.yield %0#0, %0#1 : !scales, !codes
  } else {
    %0:2 = func.call @produce(%b) : (!y) -> (!scales, !codes)
    scf.yield %0#0, %0#1 : !scales, !codes
  }
  %0 = sl.assemble %p#1, %p#0 : !codes, !scales -> !rows
  %1 = sl.relayout %0 : !rows -> !tiles
  %y = sl.dot %1, %1 acc f32 : !tiles, !tiles -> !y
  return %y : !y
}

// CHECK-LABEL: func.func @in_a_while_loop
// CHECK: %[[W:.+]] = sl.relayout
// CHECK-NEXT: scf.while
// CHECK: sl.dot %{{.*}}, %[[W]]
func.func @in_a_while_loop(%x: !y, %w: !rows, %more: i1) -> !y {
  %r:2 = scf.while (%a = %x, %b = %w) : (!y, !rows) -> (!y, !rows) {
    scf.condition(%more) %a, %b : !y, !rows
  } do {
  ^bb0(%a: !y, %b: !rows):
    %1 = sl.relayout %b : !rows -> !tiles
    %y = sl.dot %a, %1 acc f32 : !y, !tiles -> !y
    scf.yield %y, %b : !y, !rows
  }
  return %r#0 : !y
}

// Another use wants the layout that it has.
// CHECK-LABEL: func.func private @disputed(%arg0: !sl.scaled<{{.*}}row_major>>)
// CHECK-NEXT: sl.relayout
func.func private @disputed(%w: !rows) -> !y {
  %1 = sl.relayout %w : !rows -> !tiles
  %y = sl.dot %w, %1 acc f32 : !rows, !tiles -> !y
  return %y : !y
}

// CHECK-LABEL: func.func private @escapes(%arg0: !sl.scaled<{{.*}}row_major>>)
// CHECK-NEXT: sl.relayout
func.func private @escapes(%w: !rows) -> !y {
  %1 = sl.relayout %w : !rows -> !tiles
  %y = sl.dot %1, %1 acc f32 : !tiles, !tiles -> !y
  return %y : !y
}

func.func @callers(%w: !rows) -> (!y, !y, (!rows) -> !y) {
  %0 = call @disputed(%w) : (!rows) -> !y
  %1 = call @escapes(%w) : (!rows) -> !y
  %f = constant @escapes : (!rows) -> !y
  return %0, %1, %f : !y, !y, (!rows) -> !y
}
