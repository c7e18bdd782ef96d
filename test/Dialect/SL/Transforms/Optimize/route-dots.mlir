// RUN: sl-opt %s --sl-route-dots --verify-diagnostics | FileCheck %s

!q4 = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<swizzled_128x4>>
!q8 = !sl.scaled<8x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!nested = !sl.scaled<8x64, #sl.format<si4, scales = [f16 per [1, 16], f16 per [1, 8]]>, scales = #sl.layout<row_major>>

func.func @f(%x: tensor<8x64xf32>, %q4: !q4, %q8: !q8, %nested: !nested) {
  // CHECK: %[[PACKED:.+]] = sl.relayout %arg1 {{.*}} -> !sl.scaled<8x64, #q4_0, panels>
  // CHECK-NEXT: sl.dot %arg2, %[[PACKED]] acc f32 {backend = "cpu", kernel = "int4"}
  %0 = sl.dot %q8, %q4 acc f32 : !q8, !q4 -> tensor<8x8xf32>
  // CHECK: {backend = "cpu", kernel = "int8"}
  %1 = sl.dot %q4, %q8 acc f32 : !q4, !q8 -> tensor<8x8xf32>
  // Routing never quantizes.
  // CHECK: sl.dot %arg0, {{.*}} {backend = "cpu", kernel = "fma"}
  %2 = sl.dot %x, %q4 acc f32 : tensor<8x64xf32>, !q4 -> tensor<8x8xf32>
  // CHECK: sl.dequantize %arg3
  // CHECK: sl.dot {{.*}}fallback =
  // expected-remark @+1 {{falling back to dequantize, then dot: a later scale level varies within 16 columns}}
  %3 = sl.dot %x, %nested acc f32 : tensor<8x64xf32>, !nested -> tensor<8x8xf32>
  return
}
