// RUN: sl-opt %s --sl-pipeline="target=x86-64 backend=cpu weight-args=1,3" | FileCheck %s
// RUN: sl-compile %s -o %t.slp --weight-args=1,3 --explain | FileCheck %s --check-prefix=EXPLAIN
// RUN: sl-compile %s -o - --emit=asm --target=x86-64-avx2 | FileCheck %s --check-prefix=ASM

// CHECK: func.func @main(%arg0: {{.*}}, %arg1: {{.*}} {sl.weight}, %arg2
// CHECK-SAME: attributes {sl.max_m = 64 : i64}
// CHECK: %[[W:.+]] = sl.at_load -> !sl.scaled<40x64, #mxfp4, panels>
// CHECK: %[[X:.+]] = sl.assemble %arg0, %arg2
// CHECK-NEXT: %[[Y:.+]] = sl.dot %[[X]], %[[W]] acc f32 {backend = "cpu", kernel = "fma"}
// CHECK: math.absf
// CHECK: return %[[Y]]

// EXPLAIN: dot at {{.*}}compile.mlir:
// EXPLAIN: kernel: fma
// EXPLAIN-NEXT: not int4: the left operand's values are not scaled integers
// EXPLAIN: scale relayout at load

// The epilogue is vectorised.
// ASM: sl_epilogue_0:
// ASM: vandps {{.*}}%ymm

!x = tensor<?x64xf8E4M3FN, #stablehlo.bounds<64, ?>>
!xs = tensor<?x2xf8E8M0FNU, #stablehlo.bounds<64, ?>>
!y = tensor<?x40xf32, #stablehlo.bounds<64, ?>>

func.func @main(%x: !x, %w: tensor<40x64xf4E2M1FN>, %xs: !xs, %ws: tensor<40x2xf8E8M0FNU>) -> !y {
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%x, %w, %xs, %ws)
      : (!x, tensor<40x64xf4E2M1FN>, !xs, tensor<40x2xf8E8M0FNU>) -> !y
  %1 = stablehlo.abs %0 : !y
  return %1 : !y
}
