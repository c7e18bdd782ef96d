// RUN: sl-compile %s --target=sm_100a --ptxas=none --emit=kernel-ir -o - | FileCheck %s --check-prefix=SM100
// RUN: sl-compile %s --target=sm_120a --ptxas=none --emit=kernel-ir -o - | FileCheck %s --check-prefix=SM120

!x = !sl.scaled<64x256, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!w = !sl.scaled<32x256, #sl.format<mxfp6_e3m2>, scales = #sl.layout<row_major>>

// Block-scaled tensor cores take two MX formats of different widths, as they are stored.
// SM100: @tcgen05_dot({{.*}}#mxfp6_e3m2, scales = #sl.layout<swizzled_128x4>
// SM120: @warp_mma_dot({{.*}}#mxfp6_e3m2, scales = #sl.layout<row_major>
func.func @main(%a: tensor<64x256xf32>, %c: tensor<32x256xf6E3M2FN> {sl.weight},
                %s: tensor<32x8xf8E8M0FNU> {sl.weight}) -> tensor<64x32xf32> {
  %x = sl.quantize %a rule = round_up : tensor<64x256xf32> -> !x
  %w = sl.assemble %c, %s : tensor<32x256xf6E3M2FN>, tensor<32x8xf8E8M0FNU> -> !w
  %y = sl.dot %x, %w acc f32 : !x, !w -> tensor<64x32xf32>
  return %y : tensor<64x32xf32>
}
