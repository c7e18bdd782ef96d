// RUN: sl-opt %s --convert-stablehlo-to-sl --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{'stablehlo.cholesky' op is not supported}}
  %0 = "stablehlo.cholesky"(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{is not supported with the target @lapack_sgetrf}}
  %0 = stablehlo.custom_call @lapack_sgetrf(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 2 operands and 1 results, but has 1 and 1}}
  %0 = stablehlo.add %x : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %y: tensor<4x4xf32>) {
  // expected-error @+1 {{does not fit its other types}}
  %0 = stablehlo.add %x, %y : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{must keep the number of elements}}
  %0 = stablehlo.reshape %x : (tensor<4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{names dimension 0 twice}}
  %0 = stablehlo.transpose %x, dims = [0, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot take 2:6:1 from a dimension of 4}}
  %0 = stablehlo.slice %x [2:6] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x64xf32>) {
  // expected-error @+1 {{the same sizes on both sides}}
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<4x64xf32>, tensor<4x64xf32>) -> tensor<4x64xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xi32>) {
  // expected-remark @+1 {{no kernel takes this dot of i32 and i32 into i32, so it is a plain loop}}
  %0 = stablehlo.dot %x, %x : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{rounds its operands to i8}}
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = i8, lhs_component_count = 1, num_primitive_operations = 1> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x64xf8E4M3FN>, %s: tensor<4x3xf8E8M0FNU>) {
  // expected-error @+1 {{cannot split K = 64 into 3 blocks; if the scales are padded, give block_size}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%a, %a, %s, %s) : (tensor<4x64xf8E4M3FN>, tensor<4x64xf8E4M3FN>, tensor<4x3xf8E8M0FNU>, tensor<4x3xf8E8M0FNU>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x64xf8E4M3FN>, %s: tensor<3x2xf8E8M0FNU>) {
  // expected-error @+1 {{needs lhs scales of type 'tensor<4x2xf8E8M0FNU>'}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%a, %a, %s, %s) : (tensor<4x64xf8E4M3FN>, tensor<4x64xf8E4M3FN>, tensor<3x2xf8E8M0FNU>, tensor<3x2xf8E8M0FNU>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x64xf8E4M3FN>, %s: tensor<4x2xf8E8M0FNU>) {
  // expected-error @+1 {{needs lhs scales of type 'tensor<4x4xf8E8M0FNU>' for blocks of 16}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%a, %a, %s, %s) {backend_config = "{block_size:16}"} : (tensor<4x64xf8E4M3FN>, tensor<4x64xf8E4M3FN>, tensor<4x2xf8E8M0FNU>, tensor<4x2xf8E8M0FNU>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x64xf8E4M3FN>, %s: tensor<4x2xf8E8M0FNU>) {
  // expected-error @+1 {{needs rhs scales of type 'tensor<128x4xf8E8M0FNU>'}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%a, %a, %s, %s) {backend_config = "{rhs_scale_pre_swizzled:true}"} : (tensor<4x64xf8E4M3FN>, tensor<4x64xf8E4M3FN>, tensor<4x2xf8E8M0FNU>, tensor<4x2xf8E8M0FNU>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x64xf8E4M3FN>, %s: tensor<4x2xf8E8M0FNU>) {
  // expected-error @+1 {{only with row-major operand_layouts}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%a, %a, %s, %s) {operand_layouts = [dense<[0, 1]> : tensor<2xindex>]} : (tensor<4x64xf8E4M3FN>, tensor<4x64xf8E4M3FN>, tensor<4x2xf8E8M0FNU>, tensor<4x2xf8E8M0FNU>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x64xf8E4M3FN>, %s: tensor<4x2xf8E8M0FNU>) {
  // expected-error @+1 {{needs the result type 'tensor<4x4xf32>'}}
  %0 = stablehlo.custom_call @__op$block_scaled_dot(%a, %a, %s, %s) : (tensor<4x64xf8E4M3FN>, tensor<4x64xf8E4M3FN>, tensor<4x2xf8E8M0FNU>, tensor<4x2xf8E8M0FNU>) -> tensor<4x64xf32>
  return
}

// -----

// expected-error @+1 {{recursive or very deep calls are not supported}}
func.func @f() {
  call @f() : () -> ()
  return
}
