// RUN: sl-opt %s --split-input-file --convert-sl-to-micro-kernels --verify-diagnostics | FileCheck %s

!rows = !sl.scaled<8x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!packed = !sl.scaled<8x64, #sl.format<q8_0>, panels>
!quantized = !sl.scaled<4x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!x = tensor<4x64xf32>
!y = tensor<4x8xf32>

// Packed weights become bytes, which the call writes.
// CHECK-LABEL: func.func @pack({{.*}}) -> tensor<{{[0-9]+x[0-9]+}}xi8>
// CHECK-NEXT: %[[PARTS:.+]]:2 = sl.disassemble %arg0
// CHECK-NEXT: %[[CODES:.+]] = bufferization.to_buffer %[[PARTS]]#0 read_only
// CHECK-NEXT: %[[SCALES:.+]] = bufferization.to_buffer %[[PARTS]]#1 read_only
// CHECK-NEXT: %[[BYTES:.+]] = memref.alloc() {alignment = 64
// CHECK-NEXT: call @sl_pack_weights(%[[CODES]], %[[SCALES]], %[[BYTES]])
// CHECK-NEXT: %[[PACKED:.+]] = bufferization.to_tensor %[[BYTES]]
// CHECK-NEXT: return %[[PACKED]]
func.func @pack(%w: !rows) -> !packed {
  %0 = sl.relayout %w : !rows -> !packed
  return %0 : !packed
}

// The call gives the sums, and the epilogue is a loop after it.
// CHECK-LABEL: func.func @dot
// CHECK-NEXT: %[[X:.+]] = bufferization.to_buffer %arg0 read_only
// CHECK-NEXT: %[[W:.+]] = bufferization.to_buffer %arg1 read_only
// CHECK-NEXT: %[[OUT:.+]] = memref.alloc() {{.*}} : memref<4x8xf32>
// CHECK-NEXT: call @sl_dot(%[[X]], %[[W]], %[[OUT]])
// CHECK-NEXT: %[[SUMS:.+]] = bufferization.to_tensor %[[OUT]]
// CHECK: linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK: arith.truncf
func.func @dot(%x: !x, %w: !packed) -> tensor<4x8xf16> {
  %0 = sl.dot %x, %w acc f32 {backend = "cpu", kernel = "fma"} : !x, !packed -> tensor<4x8xf16> epilogue () {
  ^bb0(%sum: f32):
    %1 = arith.truncf %sum : f32 to f16
    sl.yield %1 : f16
  }
  return %0 : tensor<4x8xf16>
}

// The API quantizes by the format's usual rule as it packs, so it gets the floats.
// CHECK-LABEL: func.func @usual_rule
// CHECK-NEXT: bufferization.to_buffer %arg0
func.func @usual_rule(%x: !x, %w: !packed) -> !y {
  %0 = sl.quantize %x rule = round_up : !x -> !quantized
  %1 = sl.dot %0, %w acc f32 {backend = "cpu", kernel = "fma"} : !quantized, !packed -> !y
  return %1 : !y
}

// Another rule gives other codes, so the quantize stays.
// CHECK-LABEL: func.func @another_rule
// CHECK-NEXT: %[[X:.+]] = sl.quantize %arg0 rule = floor
// CHECK-NEXT: %[[PARTS:.+]]:2 = sl.disassemble %[[X]]
// CHECK-NEXT: bufferization.to_buffer %[[PARTS]]#0
func.func @another_rule(%x: !x, %w: !packed) -> !y {
  %0 = sl.quantize %x rule = floor : !x -> !quantized
  %1 = sl.dot %0, %w acc f32 {backend = "cpu", kernel = "fma"} : !quantized, !packed -> !y
  return %1 : !y
}

// A program may replace the two weak symbols. The wrappers are private.
// CHECK-DAG: llvm.mlir.global weak @scaleloom_pool()
// CHECK-DAG: llvm.func weak @scaleloom_fail(
// CHECK-DAG: func.func private @sl_pack_weights(
// CHECK-DAG: func.func private @sl_dot(

// -----

!rows = !sl.scaled<8x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!batch = !sl.scaled<2x8x64, #sl.format<q8_0>, panels>
!x = tensor<2x4x64xf32>
!y = tensor<2x4x8xf32>

// The API takes one packed matrix. With no call, the module gets no declarations either.
// CHECK-LABEL: func.func @unpacked_and_batched_weights_stay
// CHECK-NEXT: sl.dot %arg0, %arg1
// CHECK-NEXT: sl.dot %arg0, %arg2 {{.*}}panels>
// CHECK-NOT: llvm.
func.func @unpacked_and_batched_weights_stay(%x: !x, %rows: !rows, %batch: !batch) -> (!y, !y) {
  %0 = sl.dot %x, %rows acc f32 : !x, !rows -> !y
  %1 = sl.dot %x, %batch acc f32 {backend = "cpu", kernel = "fma"} : !x, !batch -> !y
  return %0, %1 : !y, !y
}

// -----

func.func @parameter() {
  // expected-error @+1 {{runs only in a plan}}
  %0 = sl.parameter "w" : !sl.scaled<8x64, #sl.format<q8_0>, panels>
  return
}

// -----

// expected-error @+1 {{this name is needed for the calls of the micro-kernel API}}
func.func private @slDotRun()

func.func @name_is_taken(%w: !sl.scaled<8x64, #sl.format<si8>>) {
  %0 = sl.relayout %w : !sl.scaled<8x64, #sl.format<si8>> -> !sl.scaled<8x64, #sl.format<si8>, panels>
  return
}
