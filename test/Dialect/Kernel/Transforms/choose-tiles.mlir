// RUN: sl-opt %s --kernel-choose-tiles --split-input-file | FileCheck %s

!x = !sl.scaled<?x256, #sl.format<si8>>
!w = !sl.scaled<512x256, #sl.format<si8>>
!y = tensor<?x512xf32>

module attributes {kernel.target = #kernel.target<"gfx906">} {
  // A tile has no more rows than the bound needs. Floats take more registers than bytes.
  // CHECK-LABEL: @by_the_bound
  // CHECK: @dl_dot4{{.*}} tile [32, 128] grid <?x512 by 32x128> threads 256 shared_bytes 16128
  // CHECK: @dl_fma{{.*}} tile [32, 64] grid <?x512 by 32x64> threads 256 shared_bytes 29952
  func.func @by_the_bound(%x: !x, %w: !w) -> (!y, !y) attributes {sl.max_m = 20} {
    %0 = kernel.launch @dl_dot4(%x, %w) config {acc = f32} : (!x, !w) -> !y
    %1 = kernel.launch @dl_fma(%x, %w) config {acc = f32} : (!x, !w) -> !y
    return %0, %1 : !y, !y
  }

  // The bound of a branch counts: with few rows, there is most often one.
  // CHECK-LABEL: @in_a_branch
  // CHECK: @small_m_dot{{.*}} tile [1, 16] grid <?x512 by 1x16> threads 128 shared_bytes 0
  // CHECK: @small_m_dot{{.*}} tile [4, 16]
  func.func @in_a_branch(%x: !x, %w: !w) -> !y attributes {sl.max_m = 512} {
    %y = kernel.dispatch at_most 8 -> !y {
      %0 = kernel.launch @small_m_dot(%x, %w) config {acc = f32} : (!x, !w) -> !y
      kernel.yield %0 : !y
    } else {
      %0 = kernel.launch @small_m_dot(%x, %w) config {acc = f32} : (!x, !w) -> !y
      kernel.yield %0 : !y
    }
    return %y : !y
  }

  // A tile that is there stays, and the rest follows from it.
  // CHECK-LABEL: @pinned
  // CHECK: @naive_dot{{.*}} tile [2, 64] grid <?x512 by 2x64> threads 128 shared_bytes 0
  func.func @pinned(%x: !x, %w: !w) -> !y attributes {sl.max_m = 512} {
    %0 = kernel.launch @naive_dot(%x, %w) config {acc = f32} tile [2, 64] : (!x, !w) -> !y
    return %0 : !y
  }
}

// -----

module attributes {kernel.target = #kernel.target<"x86-64">} {
  // A thread takes whole rows, as many as make about 16,384 elements.
  // CHECK-LABEL: @loops
  // CHECK: kernel.cpu_loop @abs(%arg0) tile [16, 1000]
  // CHECK: kernel.cpu_loop @abs(%{{.*}}) tile [3, 7]
  func.func @loops(%x: tensor<64x1000xf32>) -> tensor<64x1000xf32> {
    %0 = kernel.cpu_loop @abs(%x) : (tensor<64x1000xf32>) -> tensor<64x1000xf32>
    %1 = kernel.cpu_loop @abs(%0) tile [3, 7] : (tensor<64x1000xf32>) -> tensor<64x1000xf32>
    return %1 : tensor<64x1000xf32>
  }
  func.func private @abs(%x: tensor<64x1000xf32>) -> tensor<64x1000xf32> attributes {kernel.outlined} {
    %0 = linalg.abs ins(%x : tensor<64x1000xf32>) outs(%x : tensor<64x1000xf32>) -> tensor<64x1000xf32>
    return %0 : tensor<64x1000xf32>
  }
}
