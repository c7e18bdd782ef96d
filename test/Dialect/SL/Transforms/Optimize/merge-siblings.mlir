// RUN: sl-opt %s --sl-merge-siblings | FileCheck %s

!q4 = !sl.scaled<16x64, #sl.format<q4_0>, panels>
!q8 = !sl.scaled<16x64, #sl.format<q8_0>, panels>
!x = tensor<4x64xf32>
!y = tensor<4x16xf32>

// CHECK-LABEL: func @siblings
// CHECK-NEXT: sl.dot %arg0, %arg1 acc f32 {backend = "cpu", kernel = "fma"}
// CHECK-NEXT: sl.dot %arg0, %arg2 acc f32 {backend = "cpu", kernel = "fma", merged}
// CHECK-NEXT: math.exp
// CHECK-NEXT: sl.dot %arg0, %arg3 acc f32 {backend = "cpu", kernel = "fma"}
func.func @siblings(%x: !x, %q: !q4, %k: !q4, %v: !q8) -> (!y, !y, !y) {
  %0 = sl.dot %x, %q acc f32 {backend = "cpu", kernel = "fma"} : !x, !q4 -> !y
  %1 = math.exp %0 : !y
  %2 = sl.dot %x, %k acc f32 {backend = "cpu", kernel = "fma"} : !x, !q4 -> !y
  %3 = sl.dot %x, %v acc f32 {backend = "cpu", kernel = "fma"} : !x, !q8 -> !y
  return %1, %2, %3 : !y, !y, !y
}

// CHECK-LABEL: func @needs_work_in_between
// CHECK-NOT: merged
func.func @needs_work_in_between(%x: !x, %gate: !q4, %up: !q4) -> !y {
  %0 = sl.dot %x, %gate acc f32 {backend = "cpu", kernel = "fma"} : !x, !q4 -> !y
  %1 = math.exp %0 : !y
  %2 = sl.dot %x, %up acc f32 {backend = "cpu", kernel = "fma"} : !x, !q4 -> !y
    epilogue (%1 : !y) {
    ^bb0(%sum: f32, %factor: f32):
      %3 = arith.mulf %sum, %factor : f32
      sl.yield %3 : f32
    }
  return %2 : !y
}
