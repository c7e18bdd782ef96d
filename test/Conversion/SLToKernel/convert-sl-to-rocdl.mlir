// RUN: sl-opt %s --convert-sl-to-rocdl=target=gfx906 --split-input-file --verify-diagnostics | FileCheck %s
// RUN: not sl-opt %s --convert-sl-to-rocdl=target=sm_90a --split-input-file 2>&1 | FileCheck %s --check-prefix=OTHER

// OTHER: is not routed; run sl-route-dots first, and give both passes one target. This one has sm_90a

!x = !sl.scaled<16x64, #sl.format<si8>>
!w = !sl.scaled<32x64, #sl.format<si8>>
!few = !sl.scaled<?x64, #sl.format<si8>>

// dl_dot4 reads codes that are stored as [K, N].
// CHECK-LABEL: @transposed
// CHECK-NEXT: %[[CODES:.*]] = kernel.view %arg1 : tensor<64x32xi8> -> tensor<32x64xi8>
// CHECK-NEXT: %[[W:.*]] = sl.assemble %[[CODES]]
// CHECK-NEXT: kernel.launch @dl_dot4(%arg0, %[[W]]) config {acc = i32, rhs_transposed}
func.func @transposed(%x: !x, %stored: tensor<64x32xi8>) -> tensor<16x32xi32> {
  %e = tensor.empty() : tensor<32x64xi8>
  %codes = linalg.transpose ins(%stored : tensor<64x32xi8>) outs(%e : tensor<32x64xi8>) permutation = [1, 0]
  %w = sl.assemble %codes : tensor<32x64xi8> -> !w
  %y = sl.dot %x, %w acc i32 {backend = "rocdl", kernel = "dot4"} : !x, !w -> tensor<16x32xi32>
  return %y : tensor<16x32xi32>
}

// So does the kernel that stands in for it when a call has few rows.
// CHECK-LABEL: @few_rows
// CHECK-NOT: @loop
// CHECK: kernel.launch @small_m_dot4({{.*}}) config {acc = f32, rhs_transposed}
func.func @few_rows(%x: !few, %stored: tensor<64x32xi8>) -> tensor<?x32xf32> {
  %e = tensor.empty() : tensor<32x64xi8>
  %codes = linalg.transpose ins(%stored : tensor<64x32xi8>) outs(%e : tensor<32x64xi8>) permutation = [1, 0]
  %w = sl.assemble %codes : tensor<32x64xi8> -> !w
  %y = sl.dot %x, %w acc f32 {backend = "rocdl", kernel = "small_m"} : !few, !w -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}

// No other kernel does.
// CHECK-LABEL: @not_dot4
// CHECK-NEXT: kernel.launch @loop(%arg1)
// CHECK-NEXT: sl.assemble
// CHECK-NEXT: kernel.launch @dl_dot2({{.*}}) config {acc = f32} {label
func.func @not_dot4(%x: !x, %stored: tensor<64x32xi8>) -> tensor<16x32xf32> {
  %e = tensor.empty() : tensor<32x64xi8>
  %codes = linalg.transpose ins(%stored : tensor<64x32xi8>) outs(%e : tensor<32x64xi8>) permutation = [1, 0]
  %w = sl.assemble %codes : tensor<32x64xi8> -> !w
  %y = sl.dot %x, %w acc f32 {backend = "rocdl", kernel = "dot2"} : !x, !w -> tensor<16x32xf32>
  return %y : tensor<16x32xf32>
}

// A dot that is not routed stays.
// CHECK-LABEL: @unrouted
// CHECK-NEXT: sl.dot
func.func @unrouted(%x: !x, %w: !w) -> tensor<16x32xi32> {
  %y = sl.dot %x, %w acc i32 : !x, !w -> tensor<16x32xi32>
  return %y : tensor<16x32xi32>
}

// -----

!tiles = !sl.scaled<128x128, #sl.format<mxfp4>, scales = #sl.layout<swizzled_128x4>>
func.func @swizzled(%x: !tiles) -> tensor<128x128xf32> {
  // expected-error @+1 {{is not routed; run sl-route-dots first}}
  %y = sl.dot %x, %x acc f32 {backend = "rocdl", kernel = "dot4"} : !tiles, !tiles -> tensor<128x128xf32>
  return %y : tensor<128x128xf32>
}
