// RUN: sl-opt %s --canonicalize | FileCheck %s

!plain = !sl.scaled<130x96, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!swizzled = !sl.scaled<130x96, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
!codes = tensor<130x96xf8E4M3FN>
!scales = tensor<130x3xf8E8M0FNU>

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %arg0
func.func @there_and_back(%w: !plain) -> !plain {
  %0 = sl.relayout %w : !plain -> !swizzled
  %1 = sl.relayout %0 : !swizzled -> !plain
  %2:2 = sl.disassemble %1 : !plain -> !codes, !scales
  %3 = sl.assemble %2#0, %2#1 : !codes, !scales -> !plain
  return %3 : !plain
}

// The round trip zeroes the padding, so one relayout must stay.
// CHECK-LABEL: @padding_is_still_cleaned
// CHECK-NEXT: %[[CLEAN:.+]] = sl.relayout %arg0
// CHECK-NEXT: return %[[CLEAN]]
func.func @padding_is_still_cleaned(%w: !swizzled) -> !swizzled {
  %0 = sl.relayout %w : !swizzled -> !plain
  %1 = sl.relayout %0 : !plain -> !swizzled
  return %1 : !swizzled
}

// CHECK-LABEL: @parts_come_back
// CHECK-NEXT: return %arg1
func.func @parts_come_back(%codes: !codes, %scales: !scales) -> !scales {
  %0 = sl.assemble %codes, %scales : !codes, !scales -> !plain
  %1:2 = sl.disassemble %0 : !plain -> !codes, !scales
  return %1#1 : !scales
}
