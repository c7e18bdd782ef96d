// RUN: sl-opt %s --sl-pipeline="target=sm_100a weight-args=1,2" | FileCheck %s
// RUN: sl-compile %s -o %t.slp --target=sm_120 --weight-args=1,2 --require-no-relayout --explain | FileCheck %s --check-prefix=EXPLAIN
// RUN: not sl-compile %s -o %t.slp --target=sm_120 --require-no-relayout 2>&1 | FileCheck %s --check-prefix=REQUIRE

// The flag promises nothing of the padding, so it is zeroed once for both dots.
// CHECK: %[[W:.+]] = sl.at_load
// CHECK: sl.relayout {{.*}}swizzled_128x4>> -> {{.*}}swizzled_128x4>, padding = zero>
// CHECK-NOT: sl.relayout
// CHECK: %[[X:.+]] = sl.quantize {{.*}}swizzled_128x4>, padding = zero>
// CHECK-NEXT: sl.dot %[[X]], %[[W]]
// CHECK-NOT: sl.relayout
// CHECK: sl.dot %[[X]], %[[W]]

// EXPLAIN: target: sm_120a
// EXPLAIN: kernel: block_scaled_matmul (cudnn)
// EXPLAIN-NEXT: not small_m: it is for up to 8 rows
// EXPLAIN-NEXT: not dequantize_matmul: on this chip it is for dots with one plain operand
// EXPLAIN-NEXT: not tensor_core: cuDNN ranks first
// EXPLAIN-NEXT: not naive: it is slower
// EXPLAIN-NEXT: backup: tensor_core, where cuDNN is missing or has no engine
// EXPLAIN: scale relayout at load at {{.*}}: zeroing the padding of swizzled_128x4, 2048 bytes

!xc = tensor<9x160xf8E4M3FN>
!xs = tensor<9x5xf8E8M0FNU>
!wc = tensor<130x160xf8E5M2>
!ws = tensor<256x8xf8E8M0FNU>

func.func @main(%h: tensor<9x160xf32>, %wc: !wc, %ws: !ws) -> (tensor<9x130xf32>, tensor<9x130xbf16>) {
  %x:2 = stablehlo.custom_call @__op$quantize(%h) : (tensor<9x160xf32>) -> (!xc, !xs)
  // REQUIRE: elide-swizzles.mlir:[[@LINE+1]]:{{.*}} error: scales are laid out again on every call
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%x#0, %wc, %x#1, %ws)
      {backend_config = "{\"block_scaled_dot_backend_config\":{block_size:32, rhs_scale_pre_swizzled:true}}"}
      : (!xc, !wc, !xs, !ws) -> tensor<9x130xf32>
  %1 = stablehlo.custom_call @__op$block_scaled_dot(%x#0, %wc, %x#1, %ws)
      {backend_config = "{\"block_scaled_dot_backend_config\":{block_size:32, rhs_scale_pre_swizzled:true}}"}
      : (!xc, !wc, !xs, !ws) -> tensor<9x130xbf16>
  return %0, %1 : tensor<9x130xf32>, tensor<9x130xbf16>
}
