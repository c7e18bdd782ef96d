// RUN: sl-opt %s --split-input-file --sl-lower-structure | FileCheck %s

!w = !sl.scaled<8x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!experts = !sl.scaled<2x4x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!corner = !sl.scaled<4x32, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!top = !sl.scaled<3x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!rest = !sl.scaled<5x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!joined = !sl.scaled<8x64, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [1, *]]>, scales = #sl.layout<row_major>>

// Codes and block scales are regrouped alike, and the global scale passes through.
// CHECK-LABEL: @reshape
// CHECK-NEXT: %[[P:.+]]:3 = sl.disassemble %arg0
// CHECK-NEXT: %[[CODES:.+]] = tensor.expand_shape %[[P]]#0 {{.*}} into tensor<2x4x64xf4E2M1FN>
// CHECK-NEXT: %[[SCALES:.+]] = tensor.expand_shape %[[P]]#1 {{.*}} into tensor<2x4x4xf8E4M3FN>
// CHECK-NEXT: %[[W:.+]] = sl.assemble %[[CODES]], %[[SCALES]], %[[P]]#2
// CHECK-NEXT: return %[[W]]
func.func @reshape(%w: !w) -> !experts {
  %0 = sl.reshape %w : !w -> !experts
  return %0 : !experts
}

// Column 16 is block 1.
// CHECK-LABEL: @slice
// CHECK-NEXT: %[[P:.+]]:3 = sl.disassemble %arg0
// CHECK-NEXT: %[[CODES:.+]] = tensor.extract_slice %[[P]]#0[2, 16] [4, 32] [1, 1]
// CHECK-NEXT: %[[SCALES:.+]] = tensor.extract_slice %[[P]]#1[2, 1] [4, 2] [1, 1]
// CHECK-NEXT: sl.assemble %[[CODES]], %[[SCALES]], %[[P]]#2
func.func @slice(%w: !w) -> !corner {
  %0 = sl.slice %w [2, 16] : !w -> !corner
  return %0 : !corner
}

// Each part starts where the one before it ends.
// CHECK-LABEL: @split
// CHECK: tensor.extract_slice %{{.+}}#0[0, 0] [3, 64]
// CHECK-NEXT: tensor.extract_slice %{{.+}}#1[0, 0] [3, 4]
// CHECK-NEXT: %[[TOP:.+]] = sl.assemble
// CHECK: tensor.extract_slice %{{.+}}#0[3, 0] [5, 64]
// CHECK-NEXT: tensor.extract_slice %{{.+}}#1[3, 0] [5, 4]
// CHECK-NEXT: %[[REST:.+]] = sl.assemble
// CHECK-NEXT: return %[[TOP]], %[[REST]]
func.func @split(%w: !w) -> (!top, !rest) {
  %0:2 = sl.split %w axis = 0 : !w -> !top, !rest
  return %0#0, %0#1 : !top, !rest
}

// The two global scales may differ, so each is repeated for its own rows.
// CHECK-LABEL: @concat
// CHECK: %[[A:.+]]:3 = sl.disassemble %arg0
// CHECK: %[[A_ROWS:.+]] = linalg.generic {{.*}} tensor<3x1xf32>
// CHECK: tensor.extract %[[A]]#2[]
// CHECK: %[[B:.+]]:3 = sl.disassemble %arg1
// CHECK: %[[B_ROWS:.+]] = linalg.generic {{.*}} tensor<5x1xf32>
// CHECK: tensor.extract %[[B]]#2[]
// CHECK: %[[CODES:.+]] = tensor.concat dim(0) %[[A]]#0, %[[B]]#0
// CHECK-NEXT: %[[SCALES:.+]] = tensor.concat dim(0) %[[A]]#1, %[[B]]#1
// CHECK-NEXT: %[[ROWS:.+]] = tensor.concat dim(0) %[[A_ROWS]], %[[B_ROWS]]
// CHECK-NEXT: sl.assemble %[[CODES]], %[[SCALES]], %[[ROWS]]
func.func @concat(%a: !top, %b: !rest) -> !joined {
  %0 = sl.concat %a, %b axis = 0 : !top, !rest -> !joined
  return %0 : !joined
}

// Its indices are known only when it runs, so the plan does it.
// CHECK-LABEL: @gather_stays
// CHECK-NEXT: sl.gather %arg0[%arg1]
func.func @gather_stays(%w: !w, %rows: tensor<3xi32>) -> !top {
  %0 = sl.gather %w[%rows] : !w, tensor<3xi32> -> !top
  return %0 : !top
}

// -----

!short = !sl.scaled<8x32, #sl.format<q4_0>, scales = #sl.layout<row_major>>
!long = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>

// In Q4_0 the code of zero is 8, which a signless i4 prints as -8.
// CHECK-LABEL: @pad
// CHECK: %[[ZERO:.+]] = arith.constant -8 : i4
// CHECK-NEXT: %[[CODES:.+]] = tensor.pad %{{.+}}#0 low[0, 0] high[0, 32]
// CHECK: tensor.yield %[[ZERO]]
// CHECK: %[[ONE:.+]] = arith.constant 1.000000e+00 : f16
// CHECK-NEXT: %[[SCALES:.+]] = tensor.pad %{{.+}}#1 low[0, 0] high[0, 1]
// CHECK: tensor.yield %[[ONE]]
// CHECK: sl.assemble %[[CODES]], %[[SCALES]]
func.func @pad(%w: !short) -> !long {
  %0 = sl.pad %w : !short -> !long
  return %0 : !long
}

// -----

!swizzled = !sl.scaled<8x64, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>>
!half = !sl.scaled<4x64, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>>

// The ops are in logical coordinates, so they work on row-major scales.
// CHECK-LABEL: @other_layouts
// CHECK-NEXT: %[[ROWS:.+]] = sl.relayout %arg0 {{.*}}row_major>>
// CHECK-NEXT: sl.disassemble %[[ROWS]]
// CHECK: %[[HALF:.+]] = sl.assemble {{.*}}row_major>>
// CHECK-NEXT: %[[TILES:.+]] = sl.relayout %[[HALF]] {{.*}}swizzled_128x4>>
// CHECK-NEXT: return %[[TILES]]
func.func @other_layouts(%w: !swizzled) -> !half {
  %0 = sl.slice %w [4, 0] : !swizzled -> !half
  return %0 : !half
}
