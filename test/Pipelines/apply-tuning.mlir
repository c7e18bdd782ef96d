// RUN: sl-opt %s --sl-apply-tuning="file=%S/Inputs/tuning.json target=sm_100" 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=STALE < %t
// RUN: sl-opt %s --sl-apply-tuning="file=%S/Inputs/tuning.json target=sm_100a kernel=tensor_core" \
// RUN:   | FileCheck %s --check-prefix=FORCED
// RUN: sl-opt %s --sl-apply-tuning="file=%S/Inputs/tuning.json target=sm_90a" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOREIGN --implicit-check-not=sl.tuned

// DEFINE: %{damage} =
// DEFINE: %{read} = sed %{damage} %S/Inputs/tuning.json > %t.json && \
// DEFINE:   not sl-opt %s --sl-apply-tuning="file=%t.json target=sm_100a" 2>&1 | FileCheck %s
// REDEFINE: %{damage} = '$d'
// RUN: %{read} --check-prefix=CUT
// REDEFINE: %{damage} = 's/"m": 32/"m": 33/'
// RUN: %{read} --check-prefix=ROWS
// REDEFINE: %{damage} = 's/nvfp4/fp3/'
// RUN: %{read} --check-prefix=FORMAT
// REDEFINE: %{damage} = 's/ing": 1/ing": 2/'
// RUN: %{read} --check-prefix=NEWER

// STALE: warning: '{{.*}}tuning.json' is stale in entry 2 (bf16 x nvfp4, m = 32, n = 128, k = 256), which is left out: this dot has no variant small_m_dot with the tile [3, 5]; tune again
// STALE: is stale in entry 3 {{.*}} it was timed with other kernels than this release's
// FOREIGN: warning: '{{.*}}' was tuned for gfx906, sm_100a, and has nothing for sm_90a
// CUT: error: '{{.*}}.json' is not JSON
// ROWS: error: '{{.*}}.json' is damaged: expected a power of two at file.entries[2].m
// FORMAT: is damaged: expected a format at file.entries[0].weights
// NEWER: is of version 2, and this release reads 1

!w = !sl.scaled<128x256, #sl.format<nvfp4>, scales = #sl.layout<row_major>>

// CHECK-LABEL: @main
func.func @main(%few: tensor<3x256xbf16>, %more: tensor<5x256xbf16>, %any: tensor<?x256xbf16>,
                %c: tensor<128x256xf4E2M1FN> {sl.weight}, %s: tensor<128x16xf8E4M3FN> {sl.weight},
                %g: tensor<f32> {sl.weight}, %varying: tensor<f32>, %shared: tensor<3x256xbf16>,
                %other: tensor<3x256xbf16>, %last: tensor<3x256xbf16>)
    -> (tensor<3x128xf32>, tensor<5x128xf32>, tensor<?x128xf32>, tensor<3x128xf32>, tensor<3x128xf32>,
        tensor<3x128xf32>, tensor<3x128xf32>)
    attributes {sl.max_m = 64} {
  %w = sl.assemble %c, %s, %g : tensor<128x256xf4E2M1FN>, tensor<128x16xf8E4M3FN>, tensor<f32> -> !w
  %v = sl.assemble %c, %s, %varying
      : tensor<128x256xf4E2M1FN>, tensor<128x16xf8E4M3FN>, tensor<f32> -> !w

  // Static rows are pinned to the fastest entry of their power of two.
  // CHECK: sl.dot {{.*}} {sl.kernel = "small_m_dot", sl.tuned = [{rows = 4 : i64, sl.kernel = "small_m_dot"}]}
  // FORCED: sl.dot {{.*}} {sl.kernel = "decoded_mma_dot"
  %0 = sl.dot %few, %w acc f32 : tensor<3x256xbf16>, !w -> tensor<3x128xf32>
  // CHECK: sl.dot {{.*}} acc f32 :
  %1 = sl.dot %more, %w acc f32 : tensor<5x256xbf16>, !w -> tensor<5x128xf32>

  // CHECK: sl.dot {{.*}} {sl.tuned = [{rows = 4 : i64, sl.kernel = "small_m_dot"}, {rows = 4 : i64, sl.kernel = "decoded_mma_dot"}]}
  %2 = sl.dot %any, %w acc f32 : tensor<?x256xbf16>, !w -> tensor<?x128xf32>

  // A pin stays, and only weights that are fixed at load were timed.
  // CHECK: sl.dot {{.*}} {sl.kernel = "naive"}
  %3 = sl.dot %other, %w acc f32 {sl.kernel = "naive"} : tensor<3x256xbf16>, !w -> tensor<3x128xf32>
  // CHECK: sl.dot {{.*}} acc f32 :
  %4 = sl.dot %last, %v acc f32 : tensor<3x256xbf16>, !w -> tensor<3x128xf32>

  // With so few rows, siblings run as one launch.
  // CHECK-COUNT-2: sl.dot {{.*}} acc f32 :
  %5 = sl.dot %shared, %w acc f32 : tensor<3x256xbf16>, !w -> tensor<3x128xf32>
  %6 = sl.dot %shared, %w acc f32 : tensor<3x256xbf16>, !w -> tensor<3x128xf32>
  return %0, %1, %2, %3, %4, %5, %6
      : tensor<3x128xf32>, tensor<5x128xf32>, tensor<?x128xf32>, tensor<3x128xf32>, tensor<3x128xf32>,
        tensor<3x128xf32>, tensor<3x128xf32>
}
