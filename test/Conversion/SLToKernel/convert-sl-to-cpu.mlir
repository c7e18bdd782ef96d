// RUN: sl-opt %s --convert-sl-to-cpu --split-input-file --verify-diagnostics | FileCheck %s

!rows = !sl.scaled<8x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
!w = !sl.scaled<8x64, #sl.format<q4_0>, panels>
!x = tensor<?x64xf32>
!y = tensor<?x8xf32>

// The second dot is merged with the first, and reads it. The third is not.
// CHECK-LABEL: @siblings
// CHECK:      %[[W:.*]] = kernel.cpu_call @pack_panels(%arg1)
// CHECK-NEXT: %[[BOTH:.*]]:2 = kernel.siblings
// CHECK-NEXT:   %[[GATE:.*]] = kernel.cpu_dot @fma(%arg0, %[[W]]) acc f32
// CHECK-NEXT:   %[[UP:.*]] = kernel.cpu_dot @fma(%arg0, %[[W]], %[[GATE]]) epilogue @epilogue_0 acc f32
// CHECK-NEXT:   kernel.yield %[[GATE]], %[[UP]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[LAST:.*]] = kernel.cpu_dot @fma(%arg0, %[[W]]) acc f32
// CHECK-NEXT: return %[[BOTH]]#1, %[[LAST]]
func.func @siblings(%x: !x, %rows: !rows) -> (!y, !y) {
  %w = sl.relayout %rows : !rows -> !w
  %gate = sl.dot %x, %w acc f32 {backend = "cpu", kernel = "fma"} : !x, !w -> !y
  %up = sl.dot %x, %w acc f32 {backend = "cpu", kernel = "fma", merged} : !x, !w -> !y
    epilogue (%gate : !y) {
    ^bb0(%sum: f32, %g: f32):
      %0 = arith.mulf %sum, %g : f32
      sl.yield %0 : f32
    }
  %last = sl.dot %x, %w acc f32 {backend = "cpu", kernel = "fma"} : !x, !w -> !y
  return %up, %last : !y, !y
}

// -----

// A loop takes only the tensors that it reads, and brings its scalars with it.
// CHECK-LABEL: @loop
// CHECK-NEXT: kernel.cpu_loop @loop_0(%arg1)
// CHECK-NEXT: return
// CHECK:      func.func private @loop_0(%[[S:.*]]: tensor<f32>) -> tensor<?xf32>
// CHECK-NEXT:   %[[VALUE:.*]] = tensor.extract %[[S]][]
// CHECK-NEXT:   %[[M:.*]] = kernel.extent
// CHECK-NEXT:   %[[EMPTY:.*]] = tensor.empty(%[[M]])
// CHECK-NEXT:   linalg.fill ins(%[[VALUE]] : f32) outs(%[[EMPTY]] : tensor<?xf32>)
func.func @loop(%like: tensor<?xf32>, %s: tensor<f32>) -> tensor<?xf32> {
  %value = tensor.extract %s[] : tensor<f32>
  %0 = linalg.fill ins(%value : f32) outs(%like : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

!heads = tensor<?x2x8xf32>
// CHECK-LABEL: @attention
// CHECK-NEXT: %[[CACHE:.*]] = kernel.state
// CHECK-NEXT: kernel.cpu_call @attention(%arg0, %arg0, %arg0) into(%[[CACHE]])
func.func @attention(%x: !heads) -> !heads attributes {nn.context = 16} {
  %0 = nn.attention %x, %x, %x scale 0.5 : !heads, !heads
  return %0 : !heads
}

// -----

// For a GPU, only the work at load is the CPU's.
!rows = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!tiles = !sl.scaled<128x128, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>>
module attributes {kernel.target = #kernel.target<"sm_100a">} {
// CHECK-LABEL: @for_a_gpu
// CHECK:      sl.at_load
// CHECK-NEXT:   kernel.cpu_call @relayout(%arg1)
// CHECK:      sl.relayout %arg0
func.func @for_a_gpu(%x: !rows, %w: !rows {sl.weight}) -> (!tiles, !tiles) {
  %0 = sl.at_load -> !tiles {
    %1 = sl.relayout %w : !rows -> !tiles
    sl.yield %1 : !tiles
  }
  %2 = sl.relayout %x : !rows -> !tiles
  return %0, %2 : !tiles, !tiles
}
}

// -----

func.func @no_checkpoint() -> tensor<4xf32> {
  // expected-error @+1 {{'bias' needs a checkpoint; pass --weights}}
  %0 = sl.parameter "bias" : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @scalar_argument(%value: f32, %like: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{uses a scalar that is an argument or was kept at load; pass it as a tensor of rank 0}}
  %0 = linalg.fill ins(%value : f32) outs(%like : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
