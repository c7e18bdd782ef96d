// RUN: sl-opt %s --split-input-file --verify-diagnostics

!t = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
func.func @f(%c: tensor<4x64xi8>) {
  // expected-error @+1 {{one tensor per scale level, 2 in all, but has 1}}
  %0 = sl.assemble %c : tensor<4x64xi8> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<si4>>
func.func @f(%c: tensor<4x32xi8>) {
  // expected-error @+1 {{needs the codes to have type 'tensor<4x64xi4>'}}
  %0 = sl.assemble %c : tensor<4x32xi8> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<swizzled_128x4>>
func.func @f(%c: tensor<4x64xi8>, %s: tensor<4x2xf16>) {
  // expected-error @+1 {{needs the scales of level 0 to have type 'tensor<128x4xf16>'}}
  %0 = sl.assemble %c, %s : tensor<4x64xi8>, tensor<4x2xf16> -> !t
  return
}

// -----

!t = !sl.scaled<?x64, #sl.format<q8_0>, scales = #sl.layout<swizzled_128x4>>
func.func @f(%w: !t) {
  // expected-error @+1 {{use row_major scales and sl.relayout}}
  %0:2 = sl.disassemble %w : !t -> tensor<?x64xi8>, tensor<?x4xf16>
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<q8_0>, panels>
func.func @f(%w: !t) {
  // expected-error @+1 {{use the unpacked value here}}
  %0 = sl.dequantize %w : !t -> tensor<4x64xf32>
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
func.func @f(%w: !t) {
  // expected-error @+1 {{give the result the shape of the input}}
  %0 = sl.dequantize %w : !t -> tensor<64x4xf32>
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
!u = !sl.scaled<4x64, #sl.format<q4_0>, scales = #sl.layout<row_major>>
func.func @f(%w: !t) {
  // expected-error @+1 {{use sl.dequantize and sl.quantize for that}}
  %0 = sl.relayout %w : !t -> !u
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<f16, scales = [f32 per [1, 32]]>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{codes of 4 to 8 bits}}
  %0 = sl.quantize %x rule = nearest : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<si8, scales = [f32 per [2, 32]]>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{must be per [1, n] or per [1, *]}}
  %0 = sl.quantize %x rule = nearest : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<si8, scales = [f32 per [1, 32], f32 per [1, *]]>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{may be 'f32 per [*, *]'}}
  %0 = sl.quantize %x rule = nearest : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{a global scale needs f8E4M3FN block scales and 'rule = nearest'}}
  %0 = sl.quantize %x rule = floor : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<ui8, scales = [f32 per [1, 32]]>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{use signed codes or a zero point}}
  %0 = sl.quantize %x rule = nearest : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{f8E8M0FNU scales; use 'rule = nearest'}}
  %0 = sl.quantize %x rule = round_up : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{need 'rule = floor' or 'rule = round_up'}}
  %0 = sl.quantize %x rule = nearest : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<int8_channel>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{is for q4_0 and q8_0; use 'rule = nearest'}}
  %0 = sl.quantize %x rule = ggml : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{is for float codes; use 'rule = nearest'}}
  %0 = sl.quantize %x rule = xla : tensor<4x64xf32> -> !t
  return
}

// -----

!t = !sl.scaled<4x64, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
func.func @f(%x: tensor<4x64xf32>, %g: tensor<f32>) {
  // expected-error @+1 {{remove it, or add 'f32 per [*, *]'}}
  %0 = sl.quantize %x global %g rule = floor : tensor<4x64xf32>, tensor<f32> -> !t
  return
}

// -----

!a = tensor<4x64xi8>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{state the format of codes with sl.assemble}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x4xf32>
  return
}

// -----

!a = !sl.scaled<4x64, #sl.format<q8_0>, panels>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{use the unpacked value here}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x4xf32>
  return
}

// -----

!a = tensor<64xf32>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{write a vector as 1xK}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4xf32>
  return
}

// -----

!a = tensor<4x64xf32>
!b = tensor<?x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{put the operand with dynamic rows on the left}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x?xf32>
  return
}

// -----

!a = tensor<4x64xf32>
!b = tensor<64x4xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{write the right operand as [N, K]}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x4xf32>
  return
}

// -----

!a = tensor<2x4x64xf32>
!b = tensor<3x4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{the batch dimensions of the left one, or none}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<2x4x4xf32>
  return
}

// -----

!a = tensor<4x64xf32>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{needs the result type 'tensor<4x4xf32>'}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x64xf32>
  return
}

// -----

!a = tensor<4x64xf32>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{write 'acc f32', and convert in the epilogue}}
  %0 = sl.dot %a, %b acc f16 : !a, !b -> tensor<4x4xf16>
  return
}

// -----

!a = tensor<4x64xf32>
!b = !sl.scaled<4x64, #sl.format<si8>>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{cannot sum floats in i32; write 'acc f32'}}
  %0 = sl.dot %a, %b acc i32 : !a, !b -> tensor<4x4xi32>
  return
}

// -----

!a = !sl.scaled<4x64, #sl.format<si8>>
!b = !sl.scaled<4x64, #sl.format<q8_0>, scales = #sl.layout<row_major>>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{cannot apply scales to an i32 sum; write 'acc f32'}}
  %0 = sl.dot %a, %b acc i32 : !a, !b -> tensor<4x4xi32>
  return
}

// -----

!a = !sl.scaled<4x131072, #sl.format<si8>>
!b = !sl.scaled<4x131072, #sl.format<si8>>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{may overflow i32 with K = 131072; write 'acc f32', or split K}}
  %0 = sl.dot %a, %b acc i32 : !a, !b -> tensor<4x4xi32>
  return
}

// -----

!a = !sl.scaled<4x64, #sl.format<si8>>
!b = !sl.scaled<4x64, #sl.format<si8>>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{converts nothing implicitly; add an epilogue from 'i32' to 'f32'}}
  %0 = sl.dot %a, %b acc i32 : !a, !b -> tensor<4x4xf32>
  return
}

// -----

!a = tensor<4x64xf32>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b, %e: tensor<4xf32>) {
  // expected-error @+1 {{with each dimension equal to the result's or 1}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x4xf32> epilogue (%e : tensor<4xf32>) {
  ^bb0(%sum: f32, %x: f32):
    sl.yield %x : f32
  }
  return
}

// -----

!a = !sl.scaled<4x64, #sl.format<si8>>
!b = !sl.scaled<4x64, #sl.format<si8>>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{to take the sum and an element of each extra operand: 'i32'}}
  %0 = sl.dot %a, %b acc i32 : !a, !b -> tensor<4x4xf32> epilogue () {
  ^bb0(%sum: f32):
    sl.yield %sum : f32
  }
  return
}

// -----

!a = !sl.scaled<4x64, #sl.format<si8>>
!b = !sl.scaled<4x64, #sl.format<si8>>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+4 {{yields 'f32', but the result needs 'i32'; convert the value explicitly}}
  %0 = sl.dot %a, %b acc i32 : !a, !b -> tensor<4x4xi32> epilogue () {
  ^bb0(%sum: i32):
    %1 = arith.sitofp %sum : i32 to f32
    sl.yield %1 : f32
  }
  return
}

// -----

!a = tensor<4x64xf32>
!b = tensor<4x64xf32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+3 {{use scalar arith and math ops}}
  %0 = sl.dot %a, %b acc f32 : !a, !b -> tensor<4x4xf32> epilogue () {
  ^bb0(%sum: f32):
    %1 = tensor.empty() : tensor<4xf32>
    sl.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{has extra operands that nothing uses; add an epilogue}}
  %0 = "sl.dot"(%a, %a, %a) <{acc = f32}> ({}) : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{mark its argument {sl.weight}, or move the work out}}
  %0 = sl.at_load -> tensor<4x64xf32> {
    sl.yield %x : tensor<4x64xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4x64xf32> {sl.weight}) {
  // expected-error @+2 {{list the yielded types after '->'}}
  %0 = sl.at_load -> tensor<4x4xf32> {
    sl.yield %x : tensor<4x64xf32>
  }
  return
}
