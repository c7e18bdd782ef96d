// sm_121 has a higher number than sm_100, but it has no tensor memory and so no tcgen05. A compiler
// that compares versions gives it code that cannot run. Routing reads each chip's features.

// DEFINE: %{kernels} = sl-compile %s --backend=nvvm --emit=kernel-ir -o -
// RUN: %{kernels} --target=sm_100a | FileCheck %s --check-prefix=DATACENTER
// RUN: %{kernels} --target=sm_121 | FileCheck %s --implicit-check-not=tcgen05
// RUN: %{kernels} --target=sm_90a | FileCheck %s --check-prefix=HOPPER

// DATACENTER: kernel.launch @tcgen05_dot
// CHECK:      #kernel.target<"sm_121a"
// CHECK:      kernel.launch @warp_mma_dot
// HOPPER:     kernel.launch @wgmma_dot

// Its PTX has the consumer chips' own block-scaled instruction.
// RUN: sl-compile %s --backend=nvvm --target=sm_121 --emit=asm -o - \
// RUN:   | FileCheck %s --check-prefix=PTX --implicit-check-not=tcgen05
// PTX: .target sm_121a
// PTX: mma.sync.aligned{{.*}}block_scale

// It does not get tcgen05 by asking for it, nor through IR that was lowered for another chip.
// RUN: not %{kernels} --target=sm_121 --kernel=tcgen05_dot 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: %{kernels} --target=sm_100a | sed s/sm_100a/sm_121a/ | not sl-compile - -o %t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REFUSED
// REFUSED: tcgen05_dot{{.*}} cannot take this dot: sm_121a has no tcgen05

!codes = tensor<128x256xf4E2M1FN>
!scales = tensor<128x16xf8E4M3FN>

func.func @main(%x: !codes, %w: !codes, %xs: !scales, %ws: !scales) -> tensor<128x128xf32> {
  %y = stablehlo.custom_call @__op$block_scaled_dot(%x, %w, %xs, %ws)
      : (!codes, !codes, !scales, !scales) -> tensor<128x128xf32>
  return %y : tensor<128x128xf32>
}
