// RUN: sl-opt %s --sl-route-dots=target=sm_90a --cse --sl-hoist-to-load --kernel-dispatch-on-m=target=sm_90a \
// RUN:   --convert-sl-to-nvvm --convert-sl-to-cpu | FileCheck %s

!w = !sl.scaled<256x512, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
!codes = tensor<256x512xf4E2M1FN>
!scales = tensor<256x16xf8E8M0FNU>

// A weight is packed once, for the kernels of every M. TMA reads bf16 as it is.
// CHECK-LABEL: @dynamic
// CHECK:      %[[W:.*]] = sl.at_load -> !sl.scaled<256x512, #mxfp4, fragments<bf16>>
// CHECK:        kernel.cpu_call @pack_fragments
// CHECK:      kernel.dispatch at_most 16
// CHECK-NEXT:   @small_m_mma_dot(%arg0, %[[W]])
// CHECK:      } else {
// CHECK-NEXT:   @wgmma_fragment_dot(%arg0, %[[W]])
func.func @dynamic(%x: tensor<?x512xbf16>, %codes: !codes {sl.weight}, %scales: !scales {sl.weight})
    -> tensor<?x256xf32> attributes {sl.max_m = 512} {
  %w = sl.assemble %codes, %scales : !codes, !scales -> !w
  %y = sl.dot %x, %w acc f32 : tensor<?x512xbf16>, !w -> tensor<?x256xf32>
  return %y : tensor<?x256xf32>
}

// f32 activations become three bf16 pieces, once for both dots.
// CHECK-LABEL: @split_once
// CHECK:      %[[PIECES:.*]] = kernel.launch @split_to_bf16(%arg0) {{.*}} -> tensor<40x1536xbf16>
// CHECK-NEXT: @wgmma_fragment_dot(%arg0, %{{.*}}, %[[PIECES]])
// CHECK-NEXT: @wgmma_fragment_dot(%arg0, %{{.*}}, %[[PIECES]])
func.func @split_once(%x: tensor<40x512xf32>, %a: !codes {sl.weight}, %b: !codes {sl.weight},
                      %scales: !scales {sl.weight}) -> (tensor<40x256xf32>, tensor<40x256xf32>) {
  %wa = sl.assemble %a, %scales : !codes, !scales -> !w
  %wb = sl.assemble %b, %scales : !codes, !scales -> !w
  %0 = sl.dot %x, %wa acc f32 : tensor<40x512xf32>, !w -> tensor<40x256xf32>
  %1 = sl.dot %x, %wb acc f32 : tensor<40x512xf32>, !w -> tensor<40x256xf32>
  return %0, %1 : tensor<40x256xf32>, tensor<40x256xf32>
}

// An operand that is no weight is read as it is stored.
// CHECK-LABEL: @per_call
// CHECK-NOT:  fragments
// CHECK:      @small_m_dot
func.func @per_call(%x: tensor<4x512xf32>, %codes: !codes, %scales: !scales) -> tensor<4x256xf32> {
  %w = sl.assemble %codes, %scales : !codes, !scales -> !w
  %y = sl.dot %x, %w acc f32 : tensor<4x512xf32>, !w -> tensor<4x256xf32>
  return %y : tensor<4x256xf32>
}

// But an integer sum has no other tensor core, so its bytes are packed on the device.
// CHECK-LABEL: @integers
// CHECK:      %[[W:.*]] = kernel.launch @pack_fragments{{.*}} fragments<i8>>
// CHECK-NEXT: @mma_fragment_dot(%{{.*}}, %[[W]]) config {acc = i32}
!bytes = !sl.scaled<64x512, #sl.format<si8>>
func.func @integers(%codes: tensor<64x512xi8>) -> tensor<64x64xi32> {
  %x = sl.assemble %codes : tensor<64x512xi8> -> !bytes
  %y = sl.dot %x, %x acc i32 : !bytes, !bytes -> tensor<64x64xi32>
  return %y : tensor<64x64xi32>
}
