// RUN: sl-opt %s --convert-sl-to-cpu --kernel-choose-tiles --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=CPU
// RUN: sl-opt %s --convert-sl-to-nvvm=target=sm_90a --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=GPU

// A task reads all 640 row numbers, and so writes as many rows. A GPU thread writes a 32nd of that.
// CPU: kernel.cpu_loop {{.*}}640, 256
// GPU: kernel.launch {{.*}}scatter{{.*}}rows = 20
func.func @main(%x: tensor<4096x512xf32>, %rows: tensor<640xi64>, %updates: tensor<640x512xf32>) -> tensor<4096x512xf32> {
  %sums = sl.scatter %x[%rows], %updates : tensor<4096x512xf32>, tensor<640xi64>, tensor<640x512xf32> {
  ^bb0(%old: f32, %update: f32):
    %new = arith.addf %old, %update : f32
    sl.yield %new : f32
  }
  return %sums : tensor<4096x512xf32>
}

// -----

func.func @main(%x: tensor<8x4xf32>, %rows: tensor<3xi64>) -> tensor<8x4xf32> {
  // expected-error @below {{needs one row of updates for each element of 'rows'}}
  %y = sl.scatter %x[%rows], %x : tensor<8x4xf32>, tensor<3xi64>, tensor<8x4xf32> {
  ^bb0(%old: f32, %update: f32):
    sl.yield %update : f32
  }
  return %y : tensor<8x4xf32>
}
