// A checkpoint holds its scales in the 128x4 layout that Blackwell reads. XLA's custom call takes
// only row-major scales, so the graph unswizzles them, and XLA would swizzle them again. Here the
// stored bytes reach cuDNN, and no command on the way reads them. Where cuDNN is missing, our own
// kernel reads the same bytes.

// RUN: sl-compile %s --target=sm_100a --weight-args=1,3 --emit=kernel-ir -o - \
// RUN:   | FileCheck %s --check-prefix=KERNEL --implicit-check-not=kernel.launch \
// RUN:       --implicit-check-not=kernel.cpu_ --implicit-check-not=transpose
// RUN: sl-compile %s --target=sm_100a --weight-args=1,3 --emit=plan-ir -o - \
// RUN:   | FileCheck %s --check-prefix=PLAN --implicit-check-not=kernel.launch \
// RUN:       --implicit-check-not=kernel.cpu_

// Without the passes that find this, the unswizzle is a loop, and a swizzle follows it.
// RUN: sl-compile %s --target=sm_100a --weight-args=1,3 --keep-relayouts --emit=kernel-ir -o - \
// RUN:   | FileCheck %s --check-prefix=KEPT

!x = tensor<128x256xf4E2M1FN>
!w = tensor<256x256xf4E2M1FN>
!xs = tensor<128x16xf8E4M3FN>
!ws = tensor<256x16xf8E4M3FN>

// KERNEL:      kernel.scale_relayouts = {load_time = 0 : i64, per_call = 0 : i64}
// KERNEL:      func.func @main(%[[X:.*]]: tensor<128x256xf4E2M1FN>, %[[W:.*]]: tensor<256x256xf4E2M1FN> {sl.weight},
// KERNEL-SAME:     %[[XS:.*]]: tensor<128x16xf8E4M3FN>, %[[WS:.*]]: tensor<256x16xf8E4M3FN> {sl.weight})
// KERNEL:      %[[RHS:.*]] = sl.at_load
// KERNEL-NEXT:   sl.assemble %[[W]], %[[WS]] {{.*}} #sl.layout<swizzled_128x4>>
// KERNEL:      %[[LHS:.*]] = sl.assemble %[[X]], %[[XS]] {{.*}} #sl.layout<swizzled_128x4>>
// KERNEL:      kernel.cudnn_matmul @block_scaled_matmul(%[[LHS]], %[[RHS]])
// KERNEL:      } else {
// KERNEL-NEXT:   kernel.launch @tcgen05_dot(%[[LHS]], %[[RHS]])

// The weight's scales are uploaded as they are. The activations' are read in the caller's memory.
// PLAN:      %[[X:.*]] = plan.argument 0
// PLAN:      %[[XS:.*]] = plan.argument 2
// PLAN:      %[[WS:.*]] = plan.argument 3 weight
// PLAN:      %[[CODES:.*]] = plan.alloc weights bytes 32768
// PLAN:      %[[SCALES:.*]] = plan.alloc weights bytes 4096
// PLAN:      %[[FROM:.*]] = plan.view %[[WS]]
// PLAN-NEXT: %[[TO:.*]] = plan.view %[[SCALES]]
// PLAN-NEXT: plan.upload(%[[FROM]]) into(%[[TO]])
// PLAN:      plan.call {
// PLAN-NEXT:   %[[LHS:.*]] = plan.view %[[X]], %[[XS]]
// PLAN-NEXT:   %[[RHS:.*]] = plan.view %[[CODES]], %[[SCALES]]
// PLAN:        kernel.cudnn_matmul @block_scaled_matmul(%[[LHS]], %[[RHS]])
// PLAN-NEXT:   } else {
// PLAN-NEXT:     kernel.launch @tcgen05_dot(%[[LHS]], %[[RHS]])

// KEPT: kernel.cpu_loop
// KEPT: kernel.cpu_call @relayout
// KEPT: kernel.cudnn_matmul
func.func @main(%x: !x, %w: !w, %x_stored: !xs, %w_stored: !ws) -> tensor<128x256xf32> {
  %0 = stablehlo.reshape %x_stored : (!xs) -> tensor<1x4x32x4x4xf8E4M3FN>
  %1 = stablehlo.transpose %0, dims = [0, 3, 2, 1, 4]
      : (tensor<1x4x32x4x4xf8E4M3FN>) -> tensor<1x4x32x4x4xf8E4M3FN>
  %x_scales = stablehlo.reshape %1 : (tensor<1x4x32x4x4xf8E4M3FN>) -> !xs
  %2 = stablehlo.reshape %w_stored : (!ws) -> tensor<2x4x32x4x4xf8E4M3FN>
  %3 = stablehlo.transpose %2, dims = [0, 3, 2, 1, 4]
      : (tensor<2x4x32x4x4xf8E4M3FN>) -> tensor<2x4x32x4x4xf8E4M3FN>
  %w_scales = stablehlo.reshape %3 : (tensor<2x4x32x4x4xf8E4M3FN>) -> !ws
  %y = stablehlo.custom_call @__op$block_scaled_dot(%x, %w, %x_scales, %w_scales)
      : (!x, !w, !xs, !ws) -> tensor<128x256xf32>
  return %y : tensor<128x256xf32>
}
