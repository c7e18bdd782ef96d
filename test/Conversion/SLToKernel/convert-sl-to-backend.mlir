// Only C++ can add a back end, as examples/embed and test/Install/UseCompiler.cpp do. Ours have the
// same interface, so this names one of them.

// RUN: sl-opt %s --convert-sl-to-backend="backend=rocdl target=gfx906" | FileCheck %s
// RUN: sl-opt %s --convert-sl-to-backend=target=gfx906 | FileCheck %s --check-prefix=NONE
// RUN: not sl-opt %s --convert-sl-to-backend=backend=toy 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK: kernel.launch @dl_dot4
// CHECK: sl.dot {{.*}} {backend = "toy"

// By default it applies only what a host has added.
// NONE-NOT: kernel.launch
// NONE-COUNT-2: sl.dot

// UNKNOWN: there is no back end 'toy'; give it to Catalogue::addBackend first

!x = !sl.scaled<16x64, #sl.format<si8>>
func.func @main(%x: !x) -> (tensor<16x16xi32>, tensor<16x16xi32>) {
  %0 = sl.dot %x, %x acc i32 {backend = "rocdl", kernel = "dot4"} : !x, !x -> tensor<16x16xi32>
  %1 = sl.dot %x, %x acc i32 {backend = "toy", kernel = "tile_dot"} : !x, !x -> tensor<16x16xi32>
  return %0, %1 : tensor<16x16xi32>, tensor<16x16xi32>
}
