// RUN: sl-opt %s --kernel-branch-on-rows --kernel-choose-tiles --kernel-split-k --split-input-file \
// RUN:   | FileCheck %s

!tall = !sl.scaled<4096x4096, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>>
!x = !sl.scaled<128x14336, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>>
!w = !sl.scaled<4096x14336, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>>

module attributes {kernel.target = #kernel.target<"sm_100a">} {
  // Two blocks share each tile, and stay for several.
  // CHECK-LABEL: @pairs
  // CHECK: @tcgen05_dot{{.*}} tile [256, 256] grid <2x4096x4096 by 1x256x256, max_blocks = 148> threads 224
  func.func @pairs(%x: !tall) -> tensor<4096x4096xf32> {
    %0 = kernel.launch @tcgen05_dot(%x, %x) config {acc = f32} : (!tall, !tall) -> tensor<4096x4096xf32>
    return %0 : tensor<4096x4096xf32>
  }

  // Few tiles and a long K are split.
  // CHECK-LABEL: @split
  // CHECK: @tcgen05_dot{{.*}} splits = 3 {{.*}} tile [128, 96] {{.*}} tensor<43x3x128x96xf32>
  func.func @split(%x: !x, %w: !w) -> tensor<128x4096xf32> {
    %0 = kernel.launch @tcgen05_dot(%x, %w) config {acc = f32} : (!x, !w) -> tensor<128x4096xf32>
    return %0 : tensor<128x4096xf32>
  }
}

// -----

!x = !sl.scaled<?x4096, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
!w = !sl.scaled<14336x4096, #sl.format<mxfp4>, scales = #sl.layout<row_major>>

module attributes {kernel.target = #kernel.target<"sm_120a">} {
  // Each range of rows has its tile. 150 tiles of 96 columns fill more of 170 multiprocessors than 112 of 128.
  // CHECK-LABEL: @dynamic
  // CHECK: kernel.dispatch at_most 32
  // CHECK: @warp_mma_dot{{.*}} tile [32, 96]
  // CHECK: kernel.dispatch at_most 64
  // CHECK: @warp_mma_dot{{.*}} tile [64, 96]
  // CHECK: @warp_mma_dot{{.*}} tile [128, 96]
  func.func @dynamic(%x: !x, %w: !w) -> tensor<?x14336xf32> attributes {sl.max_m = 128} {
    %0 = kernel.launch @warp_mma_dot(%x, %w) config {acc = f32} : (!x, !w) -> tensor<?x14336xf32>
    return %0 : tensor<?x14336xf32>
  }
}
