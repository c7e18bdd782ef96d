// RUN: sl-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a format states its sign; write 'si8' or 'ui8'}}
#f = #sl.format<i8>

// -----

// expected-error @+1 {{is not supported; use a type such as si8}}
#f = #sl.format<tf32>

// -----

// expected-error-re @+1 {{unknown format 'mxfpp4'; use a type such as {{.*}}, or one of nvfp4, {{.*}}q4_k, {{.*}}; did you mean 'mxfp4'?}}
#f = #sl.format<mxfpp4>

// -----

// expected-error @+1 {{did you mean 'f4E2M1FN'?}}
#f = #sl.format<f4E2M1F, scales = [f16 per [1, 32]]>

// -----

// expected-error @+1 {{unknown type 'f8E8M0FN'; use a type such as si8, f4E2M1FN, f8E4M3FN or f16; did you mean 'f8E8M0FNU'?}}
#f = #sl.format<si4, scales = [f8E8M0FN per [1, 32]]>

// -----

// expected-error-re @+1 {{unknown format 'nvfpp4'; {{.*}}; did you mean 'nvfp4'?}}
!t = !sl.scaled<4x64, nvfpp4, panels>

// -----

// expected-error @+1 {{a format is an attribute; write '#sl.format<nvfp4>'}}
!t = !sl.scaled<4x64, nvfp4, panels>

// -----

// expected-error @+1 {{'i32' cannot be a code; use si4}}
#f = #sl.format<si32>

// -----

// expected-error @+1 {{only integer codes have a zero point; remove 'zero'}}
#f = #sl.format<f4E2M1FN, zero = 1>

// -----

// expected-error @+1 {{use one from 0 to 15}}
#f = #sl.format<ui4, zero = 16>

// -----

// expected-error @+1 {{'i16' cannot be a scale; use f8E8M0FNU}}
#f = #sl.format<si4, scales = [si16 per [1, 32]]>

// -----

// expected-error @+1 {{a block extent is positive, or '*'}}
#f = #sl.format<si4, scales = [f16 per [1, 0]]>

// -----

// expected-error @+1 {{at most 4 scale levels; multiply}}
#f = #sl.format<si4, scales = [f32 per [*, *], f32 per [*, *], f32 per [*, *], f32 per [*, *], f32 per [*, *]]>

// -----

// expected-error @+1 {{remove 'round' for exact values}}
#f = #sl.format<si4, round = f32>

// -----

// expected-error @+1 {{write 'zero', 'scales', 'offset' or 'round'}}
#f = #sl.format<si4, min = 1>

// -----

// expected-error @+1 {{write row_major, swizzled_128x4, swizzled_32x8, or digits}}
#l = #sl.layout<swizzled>

// -----

// expected-error @+1 {{the digits of 'r' must cover it exactly once}}
#l = #sl.layout<"r/128, c, r%32">

// -----

// expected-error @+1 {{divisors and moduli run from 1 to 1073741824}}
#l = #sl.layout<"r/2147483648, c, r%2147483648">

// -----

// expected-error @+1 {{write a vector as 1xK}}
!t = !sl.scaled<64, #sl.format<si8>>

// -----

// expected-error @+1 {{a dimension of size 0 is not supported}}
!t = !sl.scaled<0x64, #sl.format<si8>>

// -----

// expected-error @+1 {{one dynamic dimension; make the others static}}
!t = !sl.scaled<?x?x64, #sl.format<si8>>

// -----

// expected-error @+1 {{the tensor is too large}}
!t = !sl.scaled<1073741824x1073741824, #sl.format<si8>>

// -----

// expected-error @+1 {{K, the last dimension, must be static}}
!t = !sl.scaled<4x?, #sl.format<si8>>

// -----

// expected-error @+1 {{a value in panels must have a static shape}}
!t = !sl.scaled<?x64, #sl.format<si8>, panels>

// -----

// expected-error @+1 {{K = 40 is not a whole number of blocks of 32; pad K to 64}}
!t = !sl.scaled<4x40, #sl.format<mxfp4>, scales = #sl.layout<row_major>>

// -----

// expected-error @+1 {{use 1 or '*' rows per block}}
!t = !sl.scaled<?x64, #sl.format<si8, scales = [f32 per [8, 32]]>, scales = #sl.layout<row_major>>

// -----

// expected-error @+1 {{add ', scales = #sl.layout<row_major>'}}
!t = !sl.scaled<4x64, #sl.format<mxfp4>>

// -----

// expected-error @+1 {{remove 'scales = ...'}}
!t = !sl.scaled<4x64, #sl.format<si8>, scales = #sl.layout<row_major>>

// -----

// expected-error @+1 {{a global scale is one scalar; write}}
!t = !sl.scaled<4x64, #sl.format<si8, scales = [f32 per [*, *]]>, scales = #sl.layout<swizzled_128x4>>

// -----

// expected-error @+1 {{'sl.max_m' must be an integer from 1 to}}
func.func private @f() attributes {sl.max_m = 0}

// -----

// expected-error @+1 {{a function takes 'sl.max_m'}}
func.func private @f() attributes {sl.bound = 1}

// -----

// expected-error @+1 {{write {sl.weight} on an argument}}
func.func private @f(tensor<4xf32> {sl.weights})

// -----

// expected-error @+1 {{cannot be a weight; give it a static one}}
func.func private @f(tensor<?xf32> {sl.weight})

// -----

// expected-error @+1 {{is for tensors of signless integers; remove it}}
func.func private @f(tensor<4xf32> {sl.unsigned})

// -----

// expected-error @+1 {{there are no separate scales to pad; remove 'padding = zero'}}
!t = !sl.scaled<8x64, #sl.format<mxfp8>, panels, padding = zero>

// -----

// expected-error @+1 {{leave 'padding' out if it may hold anything}}
!t = !sl.scaled<8x64, #sl.format<mxfp8>, scales = #sl.layout<swizzled_128x4>, padding = any>

// -----

// expected-error @+1 {{the tensor is too large}}
!t = !sl.scaled<8x64, #sl.format<mxfp8>, scales = #sl.layout<"r/1073741824, c/2048, r%1073741824, c%2048">>
