//===- Builtin.cpp - Our own back ends ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builtin.h"

using namespace mlir;
using namespace mlir::sl;

ArrayRef<const Backend *> sl::getBuiltinBackends() {
  static const Backend *const backends[] = {
      &getCpuBackend(), &getCudnnBackend(), &getNVVMBackend(),
      &getROCDLBackend()};
  return backends;
}
