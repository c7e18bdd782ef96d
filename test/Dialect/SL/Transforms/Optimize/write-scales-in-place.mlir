// RUN: sl-opt %s --sl-write-scales-in-place --canonicalize | FileCheck %s
// RUN: sl-opt %s --sl-write-scales-in-place=target=sm_100a --canonicalize | FileCheck %s

// The CPU's kernels read activations in any layout.
// RUN: sl-opt %s --sl-write-scales-in-place=target=aarch64 | FileCheck %s --check-prefix=CPU
// CPU-LABEL: func @computed
// CPU: sl.relayout
// CPU-NEXT: return

!rows = !sl.scaled<5x96, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<5x96, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = zero>
!codes = tensor<5x96xf8E4M3FN>
!scales = tensor<5x3xf8E8M0FNU>

// CHECK-LABEL: func @computed
// CHECK: %[[SCALES:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<128x4xf8E8M0FNU>)
// CHECK: arith.truncf
// CHECK: sl.assemble %arg0, %[[SCALES]] {{.*}}swizzled_128x4>, padding = zero>
// CHECK-NOT: sl.relayout
func.func @computed(%codes: !codes, %amax: tensor<5x3xf32>, %empty: !scales) -> !tiles {
  %scales = linalg.map ins(%amax : tensor<5x3xf32>) outs(%empty : !scales) (%x: f32, %unused: f8E8M0FNU) {
    %0 = arith.truncf %x : f32 to f8E8M0FNU
    linalg.yield %0 : f8E8M0FNU
  }
  %1 = sl.assemble %codes, %scales : !codes, !scales -> !rows
  %2 = sl.relayout %1 : !rows -> !tiles
  return %2 : !tiles
}

// A loop that only moves scales would be the same relayout under another name.
// CHECK-LABEL: func @moved
// CHECK: sl.relayout
func.func @moved(%codes: !codes, %bytes: tensor<5x3xi8>, %empty: !scales) -> !tiles {
  %scales = linalg.map ins(%bytes : tensor<5x3xi8>) outs(%empty : !scales) (%x: i8, %unused: f8E8M0FNU) {
    %0 = arith.bitcast %x : i8 to f8E8M0FNU
    linalg.yield %0 : f8E8M0FNU
  }
  %1 = sl.assemble %codes, %scales : !codes, !scales -> !rows
  %2 = sl.relayout %1 : !rows -> !tiles
  return %2 : !tiles
}
