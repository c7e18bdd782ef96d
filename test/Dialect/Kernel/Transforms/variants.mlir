// RUN: sl-opt %s --split-input-file --kernel-choose-tiles --kernel-split-k | FileCheck %s

!w = !sl.scaled<4096x4096, #sl.format<nvfp4>, fragments<bf16>>
!narrow = !sl.scaled<1024x4096, #sl.format<nvfp4>, fragments<bf16>>

module attributes {kernel.target = #kernel.target<"sm_90a">} {
  // 128 narrow tiles fill an H100 with K whole.
  // CHECK-LABEL: @one_row
  // CHECK-NEXT: config {acc = f32} tile [1, 32] grid <1x4096 by 1x32>
  func.func @one_row(%x: tensor<1x4096xbf16>, %w: !w) -> tensor<1x4096xf32> {
    %y = kernel.launch @small_m_mma_dot(%x, %w) config {acc = f32}
        : (tensor<1x4096xbf16>, !w) -> tensor<1x4096xf32>
    return %y : tensor<1x4096xf32>
  }

  // With fewer columns, blocks share K, and the launch gets room for their sums.
  // CHECK-LABEL: @few_columns
  // CHECK-NEXT: splits = 4 : i64} tile [1, 32] grid <4x1x1024 by 1x1x32>
  // CHECK-SAME:   -> (tensor<1x1024xf32>, tensor<32x4x1x32xf32>)
  func.func @few_columns(%x: tensor<1x4096xbf16>, %w: !narrow) -> tensor<1x1024xf32> {
    %y = kernel.launch @small_m_mma_dot(%x, %w) config {acc = f32}
        : (tensor<1x4096xbf16>, !narrow) -> tensor<1x1024xf32>
    return %y : tensor<1x1024xf32>
  }

  // CHECK-LABEL: @many_rows
  // CHECK-NEXT: config {acc = f32} tile [128, 256] {{.*}} threads 384
  func.func @many_rows(%x: tensor<4096x4096xbf16>, %w: !w) -> tensor<4096x4096xf32> {
    %y = kernel.launch @wgmma_fragment_dot(%x, %w) config {acc = f32}
        : (tensor<4096x4096xbf16>, !w) -> tensor<4096x4096xf32>
    return %y : tensor<4096x4096xf32>
  }

  // The partial sums are sized for the largest call. A pinned count is obeyed.
  // CHECK-LABEL: @pinned
  // CHECK-NEXT: splits = 3 : i64} tile [32, 128] {{.*}} tensor<16x3x32x128xf32>)
  func.func @pinned(%x: tensor<?x4096xbf16>, %w: !narrow) -> tensor<?x1024xf32> attributes {sl.max_m = 40} {
    %y = kernel.launch @mma_fragment_dot(%x, %w) config {acc = f32, splits = 3} tile [32, 128]
        : (tensor<?x4096xbf16>, !narrow) -> tensor<?x1024xf32>
    return %y : tensor<?x1024xf32>
  }
}

// -----

!w = !sl.scaled<4096x4096, #sl.format<nvfp4>, fragments<bf16>>

// The same dot needs more blocks on a chip with 170 multiprocessors.
module attributes {kernel.target = #kernel.target<"sm_120a">} {
  // CHECK-LABEL: @larger_chip
  // CHECK-NEXT: splits =
  func.func @larger_chip(%x: tensor<1x4096xbf16>, %w: !w) -> tensor<1x4096xf32> {
    %y = kernel.launch @small_m_mma_dot(%x, %w) config {acc = f32}
        : (tensor<1x4096xbf16>, !w) -> tensor<1x4096xf32>
    return %y : tensor<1x4096xf32>
  }
}
