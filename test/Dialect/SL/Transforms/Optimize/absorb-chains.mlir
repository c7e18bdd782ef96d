// RUN: sl-opt %s --split-input-file --inline --sl-normalize-movement --sl-absorb-chains --canonicalize --verify-diagnostics | FileCheck %s

!w = !sl.scaled<130x112, #sl.format<nvfp4_no_global>, scales = #sl.layout<row_major>>
!codes = tensor<130x112xf4E2M1FN>
!y = tensor<130x112xf32>

func.func private @unswizzle(%s: tensor<2x2x32x4x4xf8E4M3FN>) -> tensor<256x8xf8E4M3FN> {
  %e = tensor.empty() : tensor<2x4x32x2x4xf8E4M3FN>
  %0 = linalg.transpose ins(%s : tensor<2x2x32x4x4xf8E4M3FN>) outs(%e : tensor<2x4x32x2x4xf8E4M3FN>) permutation = [0, 3, 2, 1, 4]
  %1 = tensor.collapse_shape %0 [[0, 1, 2], [3, 4]] : tensor<2x4x32x2x4xf8E4M3FN> into tensor<256x8xf8E4M3FN>
  return %1 : tensor<256x8xf8E4M3FN>
}

// The padding is the caller's, so the type promises nothing of it.
// CHECK-LABEL: @ragged_unswizzle_across_a_call
// CHECK-NOT: linalg
// CHECK-NOT: extract_slice
// CHECK: sl.assemble {{.*}} scales = #sl.layout<swizzled_128x4>>
func.func @ragged_unswizzle_across_a_call(%c: !codes, %s: tensor<2x2x32x4x4xf8E4M3FN>) -> !y {
  %0 = call @unswizzle(%s) : (tensor<2x2x32x4x4xf8E4M3FN>) -> tensor<256x8xf8E4M3FN>
  %1 = tensor.extract_slice %0[0, 0] [130, 7] [1, 1] : tensor<256x8xf8E4M3FN> to tensor<130x7xf8E4M3FN>
  %w = sl.assemble %c, %1 : !codes, tensor<130x7xf8E4M3FN> -> !w
  %y = sl.dequantize %w : !w -> !y
  return %y : !y
}

// CHECK-LABEL: @unpack_then_bitcast
// CHECK-NOT: linalg.transpose
// CHECK: arith.bitcast
// CHECK: sl.assemble {{.*}} scales = #sl.layout<"r/128, c/4, r%128, c%4">>
func.func @unpack_then_bitcast(%c: !codes, %s: tensor<2x2x128x4xi8>) -> !y {
  %e = tensor.empty() : tensor<130x7xi8>
  %0 = linalg.unpack %s inner_dims_pos = [0, 1] inner_tiles = [128, 4] into %e : tensor<2x2x128x4xi8> -> tensor<130x7xi8>
  %f = tensor.empty() : tensor<130x7xf8E4M3FN>
  %1 = linalg.map { arith.bitcast } ins(%0 : tensor<130x7xi8>) outs(%f : tensor<130x7xf8E4M3FN>)
  %w = sl.assemble %c, %1 : !codes, tensor<130x7xf8E4M3FN> -> !w
  %y = sl.dequantize %w : !w -> !y
  return %y : !y
}

// Whole tiles of a larger tensor are a range of its bytes.
// CHECK-LABEL: @second_tile_row
// CHECK-NOT: linalg
// CHECK: tensor.extract_slice %{{.*}}[1024] [1024] [1]
// CHECK: sl.assemble {{.*}} scales = #sl.layout<swizzled_128x4>>
func.func @second_tile_row(%c: tensor<100x112xf4E2M1FN>, %s: tensor<2x2x32x4x4xf8E4M3FN>) -> tensor<100x112xf32> {
  %0 = call @unswizzle(%s) : (tensor<2x2x32x4x4xf8E4M3FN>) -> tensor<256x8xf8E4M3FN>
  %1 = tensor.extract_slice %0[128, 0] [100, 7] [1, 1] : tensor<256x8xf8E4M3FN> to tensor<100x7xf8E4M3FN>
  %w = sl.assemble %c, %1 : tensor<100x112xf4E2M1FN>, tensor<100x7xf8E4M3FN> -> !sl.scaled<100x112, #sl.format<nvfp4_no_global>, scales = #sl.layout<row_major>>
  %y = sl.dequantize %w : !sl.scaled<100x112, #sl.format<nvfp4_no_global>, scales = #sl.layout<row_major>> -> tensor<100x112xf32>
  return %y : tensor<100x112xf32>
}

// A caller of the function would see the type change.
// CHECK-LABEL: @result_keeps_its_type
// CHECK: tensor.extract_slice
// CHECK: sl.assemble {{.*}} scales = #sl.layout<row_major>>
func.func @result_keeps_its_type(%c: !codes, %s: tensor<256x8xf8E4M3FN>) -> !w {
  %1 = tensor.extract_slice %s[0, 0] [130, 7] [1, 1] : tensor<256x8xf8E4M3FN> to tensor<130x7xf8E4M3FN>
  %w = sl.assemble %c, %1 : !codes, tensor<130x7xf8E4M3FN> -> !w
  return %w : !w
}

// -----

!swizzled = !sl.scaled<128x64, #sl.format<nvfp4_no_global>, scales = #sl.layout<scale_vec_1x>>
!plain = !sl.scaled<128x64, #sl.format<nvfp4_no_global>, scales = #sl.layout<row_major>>
!codes = tensor<128x64xf4E2M1FN>
!y = tensor<128x64xf32>

func.func private @swizzle(%s: tensor<128x4xf8E4M3FN>) -> tensor<128x4xf8E4M3FN> {
  %0 = tensor.expand_shape %s [[0, 1], [2]] output_shape [4, 32, 4] : tensor<128x4xf8E4M3FN> into tensor<4x32x4xf8E4M3FN>
  %e = tensor.empty() : tensor<32x4x4xf8E4M3FN>
  %1 = linalg.transpose ins(%0 : tensor<4x32x4xf8E4M3FN>) outs(%e : tensor<32x4x4xf8E4M3FN>) permutation = [1, 0, 2]
  %2 = tensor.collapse_shape %1 [[0, 1], [2]] : tensor<32x4x4xf8E4M3FN> into tensor<128x4xf8E4M3FN>
  return %2 : tensor<128x4xf8E4M3FN>
}

// CHECK-LABEL: @swizzle_into_a_swizzled_type
// CHECK-NEXT: sl.assemble %arg0, %arg1 {{.*}} scales = #sl.layout<row_major>>
func.func @swizzle_into_a_swizzled_type(%c: !codes, %s: tensor<128x4xf8E4M3FN>) -> !y {
  %0 = call @swizzle(%s) : (tensor<128x4xf8E4M3FN>) -> tensor<128x4xf8E4M3FN>
  %w = sl.assemble %c, %0 : !codes, tensor<128x4xf8E4M3FN> -> !swizzled
  %y = sl.dequantize %w : !swizzled -> !y
  return %y : !y
}

// CHECK-LABEL: @the_swizzle_is_no_unswizzle
// CHECK-NEXT: sl.assemble %arg0, %arg1 {{.*}} scales = #sl.layout<"r%4, r/4, c">>
func.func @the_swizzle_is_no_unswizzle(%c: !codes, %s: tensor<128x4xf8E4M3FN>) -> !y {
  %0 = call @swizzle(%s) : (tensor<128x4xf8E4M3FN>) -> tensor<128x4xf8E4M3FN>
  %w = sl.assemble %c, %0 : !codes, tensor<128x4xf8E4M3FN> -> !plain
  %y = sl.dequantize %w : !plain -> !y
  return %y : !y
}

// The swizzle goes, and the pad stays.
// CHECK-LABEL: @padding_becomes_scales
// CHECK: %[[PADDED:.+]] = tensor.pad
// CHECK-NOT: linalg
// CHECK: sl.assemble %arg0, %[[PADDED]] {{.*}} scales = #sl.layout<row_major>>
func.func @padding_becomes_scales(%c: !codes, %s: tensor<100x4xf8E4M3FN>) -> !y {
  %ones = arith.constant dense<1.0> : tensor<128x4xf8E4M3FN>
  // expected-remark @+1 {{this move of scales stays, because the value that it pads with becomes a real scale}}
  %0 = tensor.insert_slice %s into %ones[0, 0] [100, 4] [1, 1] : tensor<100x4xf8E4M3FN> into tensor<128x4xf8E4M3FN>
  %1 = call @swizzle(%0) : (tensor<128x4xf8E4M3FN>) -> tensor<128x4xf8E4M3FN>
  %w = sl.assemble %c, %1 : !codes, tensor<128x4xf8E4M3FN> -> !swizzled
  %y = sl.dequantize %w : !swizzled -> !y
  return %y : !y
}

// CHECK-LABEL: @repeats
// CHECK: linalg.broadcast
func.func @repeats(%c: !codes, %s: tensor<4xf8E4M3FN>) -> !y {
  %e = tensor.empty() : tensor<128x4xf8E4M3FN>
  // expected-remark @+1 {{it repeats scales}}
  %0 = linalg.broadcast ins(%s : tensor<4xf8E4M3FN>) outs(%e : tensor<128x4xf8E4M3FN>) dimensions = [0]
  %w = sl.assemble %c, %0 : !codes, tensor<128x4xf8E4M3FN> -> !plain
  %y = sl.dequantize %w : !plain -> !y
  return %y : !y
}

// CHECK-LABEL: @misaligned
// CHECK: tensor.extract_slice %arg1[1, 0]
func.func @misaligned(%c: !codes, %s: tensor<130x4xf8E4M3FN>) -> !y {
  // expected-remark @+1 {{its first scale is not on a multiple of 16 elements}}
  %0 = tensor.extract_slice %s[1, 0] [128, 4] [1, 1] : tensor<130x4xf8E4M3FN> to tensor<128x4xf8E4M3FN>
  %w = sl.assemble %c, %0 : !codes, tensor<128x4xf8E4M3FN> -> !plain
  %y = sl.dequantize %w : !plain -> !y
  return %y : !y
}

// -----

!w = !sl.scaled<2x6x128, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!codes = tensor<2x6x128xf8E4M3FN>
!scales = tensor<2x6x4xf8E8M0FNU>
!y = tensor<2x6x128xf32>

// CHECK-LABEL: @interleaved_batch
// CHECK: linalg.transpose
func.func @interleaved_batch(%c: !codes, %s: tensor<6x2x4xf8E8M0FNU>) -> !y {
  %e = tensor.empty() : !scales
  // expected-remark @+1 {{it interleaves the matrices of the batch}}
  %0 = linalg.transpose ins(%s : tensor<6x2x4xf8E8M0FNU>) outs(%e : !scales) permutation = [1, 0, 2]
  %w = sl.assemble %c, %0 : !codes, !scales -> !w
  %y = sl.dequantize %w : !w -> !y
  return %y : !y
}

// CHECK-LABEL: @no_digits
// CHECK: linalg.transpose
func.func @no_digits(%c: !codes, %s: tensor<2x6x4xf8E8M0FNU>) -> !y {
  %e = tensor.empty() : tensor<2x4x6xf8E8M0FNU>
  // expected-remark @+1 {{it cuts across rows or columns}}
  %0 = linalg.transpose ins(%s : !scales) outs(%e : tensor<2x4x6xf8E8M0FNU>) permutation = [0, 2, 1]
  %shape = arith.constant dense<[2, 6, 4]> : tensor<3xi64>
  %1 = tensor.reshape %0(%shape) : (tensor<2x4x6xf8E8M0FNU>, tensor<3xi64>) -> !scales
  %w = sl.assemble %c, %1 : !codes, !scales -> !w
  %y = sl.dequantize %w : !w -> !y
  return %y : !y
}

// -----

!x = !sl.scaled<?x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>

// CHECK-LABEL: @dynamic_rows
// CHECK: linalg.transpose
func.func @dynamic_rows(%c: tensor<?x64xf8E4M3FN>, %s: tensor<2x?xf8E8M0FNU>, %e: tensor<?x2xf8E8M0FNU>) -> tensor<?x64xf32> {
  // expected-remark @+1 {{it moves a dynamic dimension}}
  %0 = linalg.transpose ins(%s : tensor<2x?xf8E8M0FNU>) outs(%e : tensor<?x2xf8E8M0FNU>) permutation = [1, 0]
  %x = sl.assemble %c, %0 : tensor<?x64xf8E4M3FN>, tensor<?x2xf8E8M0FNU> -> !x
  %y = sl.dequantize %x : !x -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}
