// DEFINE: %{model} = %S/../../../../EndToEnd/models/llama_modelopt_nvfp4
// RUN: split-file --leading-lines %s %t
// RUN: sl-opt %t/fits.mlir --sl-bind-weights=path=%{model} | FileCheck %s
// RUN: sl-opt %t/fits.mlir --sl-bind-weights="path=%{model} nibble-order=high_first" | FileCheck %s --check-prefix=OPTION
// RUN: sl-opt %t/fits.mlir --sl-bind-weights | FileCheck %s --check-prefix=UNBOUND
// RUN: not sl-opt %t/fits.mlir --sl-bind-weights="path=%{model} rank=first" 2>&1 | FileCheck %s --check-prefix=RANK
// RUN: sl-opt %t/moved.mlir --sl-bind-weights=path=%{model} | FileCheck %s --check-prefix=MOVED
// RUN: not sl-opt %t/moved.mlir --sl-bind-weights 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: sl-opt %t/invalid.mlir --sl-bind-weights=path=%{model} --split-input-file --verify-diagnostics

//--- fits.mlir

// The type may state any layout: `stored` notes the one in the file.
// CHECK: module attributes {sl.weights = {path = "{{.*}}llama_modelopt_nvfp4"}}
// CHECK: sl.parameter "model.layers.0.self_attn.k_proj.weight" {stored = "row_major"} : {{.*}}swizzled_128x4

// An option is recorded, so that the plan reads the file in the same way.
// OPTION: sl.weights = {nibble_order = "high_first", path =

// With no path there is nothing to check against, and nothing is recorded.
// UNBOUND-NOT: {{sl.weights|stored}}

// RANK: error: --rank takes a whole number, not 'first'
func.func @main() {
  %w = sl.parameter "model.layers.0.self_attn.k_proj.weight"
      : !sl.scaled<64x128, #sl.format<nvfp4>, scales = #sl.layout<swizzled_128x4>>
  return
}

//--- moved.mlir

// The module's own path is opened, unless the option gives another.
// MISSING: error: {{.*}}no-such-checkpoint
// MOVED: sl.weights = {path = "{{.*}}llama_modelopt_nvfp4"}
module attributes {sl.weights = {path = "no-such-checkpoint"}} {
  func.func @main() {
    %w = sl.parameter "model.norm.weight" : tensor<128xbf16>
    return
  }
}

//--- invalid.mlir

func.func @unknown_name() {
  // expected-error @+1 {{'model.norm.bias'}}
  %w = sl.parameter "model.norm.bias" : tensor<128xbf16>
  return
}

// -----

func.func @another_shape() {
  // expected-error @+1 {{is bf16 [128], but the graph has 'tensor<64xbf16>'}}
  %w = sl.parameter "model.norm.weight" : tensor<64xbf16>
  return
}

// -----

// A weight is never converted to the format that the graph states.
func.func @another_format() {
  // expected-error @+1 {{is nvfp4 [64, 128], but the graph has}}
  %w = sl.parameter "model.layers.0.self_attn.k_proj.weight"
      : !sl.scaled<64x128, #sl.format<mxfp4>, scales = #sl.layout<row_major>>
  return
}

// -----

// expected-error @+1 {{weights were given, but the graph has no sl.parameter to read from them}}
module {
}
