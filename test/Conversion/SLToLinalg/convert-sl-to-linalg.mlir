// RUN: sl-opt %s --split-input-file --convert-sl-to-linalg --verify-diagnostics | FileCheck %s --implicit-check-not=sl.

!q4 = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
!q8 = !sl.scaled<8x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!int8 = !sl.scaled<8x64, #sl.format<si8>>

// A value is (code - 8) * scale, with unsigned codes and each scale repeated for its block.
// CHECK-LABEL: @dequantize(%arg0: tensor<8x64xi4>, %arg1: tensor<8x2xf16>)
// CHECK: %[[BLOCKS:.+]] = linalg.broadcast ins(%arg1 {{.*}}x2x32xf16>)
// CHECK-NEXT: %[[SCALES:.+]] = tensor.collapse_shape %[[BLOCKS]]
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[SCALES]] :
// CHECK-NEXT: ^bb0(%[[CODE:.+]]: i4, %[[SCALE:.+]]: f16,
// CHECK-NEXT: %[[WIDE:.+]] = arith.uitofp %[[CODE]]
// CHECK-NEXT: %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK-NEXT: %[[CENTRED:.+]] = arith.subf %[[WIDE]], %[[EIGHT]]
// CHECK-NEXT: %[[FACTOR:.+]] = arith.extf %[[SCALE]]
// CHECK-NEXT: arith.mulf %[[CENTRED]], %[[FACTOR]]
func.func @dequantize(%w: !q4) -> tensor<8x64xf32> {
  %0 = sl.dequantize %w : !q4 -> tensor<8x64xf32>
  return %0 : tensor<8x64xf32>
}

// Each block is reduced to its extreme, which gives its scale and then its codes.
// CHECK-LABEL: @quantize
// CHECK: %[[EXTREMES:.+]] = linalg.reduce ins(%{{.+}} : tensor<8x2x32xf32>) {{.*}} dimensions = [2]
// CHECK: %[[SCALES:.+]] = linalg.generic {{.*}} ins(%[[EXTREMES]] {{.*}} tensor<8x2xf16>)
// CHECK: %[[CODES:.+]] = linalg.generic {{.*}} ins(%arg0, {{.*}} tensor<8x64xi8>)
// CHECK: math.roundeven
// CHECK: return %[[CODES]], %[[SCALES]]
func.func @quantize(%x: tensor<8x64xf32>) -> !q8 {
  %0 = sl.quantize %x rule = nearest : tensor<8x64xf32> -> !q8
  return %0 : !q8
}

// An i32 sum stays in integers, so it is exact. The epilogue is a loop after it.
// CHECK-LABEL: @integer_dot
// CHECK: arith.extsi %{{.+}} : i8 to i32
// CHECK: %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "parallel", "reduction"]
// CHECK: arith.muli
// CHECK-NEXT: arith.addi
// CHECK: linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK: arith.sitofp
func.func @integer_dot(%w: !int8) -> tensor<8x8xf32> {
  %0 = sl.dot %w, %w acc i32 : !int8, !int8 -> tensor<8x8xf32> epilogue () {
  ^bb0(%sum: i32):
    %1 = arith.sitofp %sum : i32 to f32
    sl.yield %1 : f32
  }
  return %0 : tensor<8x8xf32>
}

// -----

!rows = !sl.scaled<130x96, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<130x96, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!packed = !sl.scaled<130x96, #sl.format<mxfp8>, panels>

// The codes do not move. The scales are padded with the zero byte, which in E8M0 is 2^-127.
// CHECK-LABEL: @swizzle
// CHECK: %[[ZERO_BYTE:.+]] = arith.constant 5.877470e-39 : f8E8M0FNU
// CHECK: %[[PADDED:.+]] = tensor.pad %arg1 low[0, 0] high[126, 1]
// CHECK: tensor.yield %[[ZERO_BYTE]]
// CHECK: %[[DIGITS:.+]] = tensor.expand_shape %[[PADDED]] {{.*}} into tensor<2x4x32x1x4xf8E8M0FNU>
// CHECK: linalg.transpose ins(%[[DIGITS]] {{.*}} permutation = [0, 3, 2, 1, 4]
// CHECK: return %arg0, %{{.+}} : tensor<130x96xf8E4M3FN>, tensor<256x4xf8E8M0FNU>
func.func @swizzle(%w: !rows) -> !tiles {
  %0 = sl.relayout %w : !rows -> !tiles
  return %0 : !tiles
}

// Panels are for our own kernels, so nothing is packed.
// CHECK-LABEL: @panels_become_row_major
// CHECK-NEXT: return %arg0, %arg1
func.func @panels_become_row_major(%w: !rows) -> !packed {
  %0 = sl.relayout %w : !rows -> !packed
  return %0 : !packed
}

// Loops and calls pass the parts.
// CHECK-LABEL: @loop_and_call
// CHECK-NEXT: scf.for {{.*}} iter_args(%[[CODES:.+]] = %arg0, %[[SCALES:.+]] = %arg1)
// CHECK-NEXT: %[[NEXT:.+]]:2 = func.call @step(%[[CODES]], %[[SCALES]])
// CHECK-NEXT: scf.yield %[[NEXT]]#0, %[[NEXT]]#1
func.func @loop_and_call(%w: !rows, %n: index) -> !rows {
  %0 = scf.for %i = %n to %n step %n iter_args(%each = %w) -> !rows {
    %next = func.call @step(%each) : (!rows) -> !rows
    scf.yield %next : !rows
  }
  return %0 : !rows
}
func.func private @step(!rows) -> !rows

// A host's op is neither converted nor erased, though it is dead.
// CHECK-LABEL: @foreign_op_stays
// CHECK-NEXT: math.exp %arg0
func.func @foreign_op_stays(%x: tensor<4xf32>) {
  %0 = math.exp %x : tensor<4xf32>
  return
}

// -----

func.func @parameter() {
  // expected-error @+1 {{runs only in a plan}}
  %0 = sl.parameter "w" : tensor<4xf32>
  return
}

// -----

func.func @structure(%w: !sl.scaled<8x32, #sl.format<si8>>) {
  // expected-error @+1 {{needs sl-lower-convolutions and sl-lower-structure first}}
  %0 = sl.pad %w : !sl.scaled<8x32, #sl.format<si8>> -> !sl.scaled<8x64, #sl.format<si8>>
  return
}

// -----

!x = !sl.scaled<?x128, #sl.format<mxfp8>, scales = #sl.layout<"c, r">>

func.func @dynamic_column_major(%codes: tensor<?x128xf8E4M3FN>, %scales: tensor<?x4xf8E8M0FNU>) {
  // expected-error @+1 {{is lowered with a dynamic shape only if its scales are row_major}}
  %0 = sl.assemble %codes, %scales : tensor<?x128xf8E4M3FN>, tensor<?x4xf8E8M0FNU> -> !x
  return
}
