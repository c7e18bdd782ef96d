//===- Kernels.cpp - The catalogue of dot kernels -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Kernels.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::DotKernel;

std::optional<std::string> Kernel::findObstacle(DotOp dot) const {
  return findKernelObstacle(id, getFormat(dot.getLhs().getType()),
                            getFormat(dot.getRhs().getType()),
                            getElementType(dot.getAcc()));
}

ArrayRef<Kernel> sl::getKernels() {
  static constexpr Kernel kernels[] = {{"int4", "cpu", DotKernel::Int4},
                                       {"int8", "cpu", DotKernel::Int8},
                                       {"fma", "cpu", DotKernel::Fma}};
  return kernels;
}

const Kernel *sl::lookupKernel(StringRef name) {
  for (const Kernel &kernel : getKernels())
    if (kernel.name == name)
      return &kernel;
  return nullptr;
}

bool sl::hasQuantizedOperand(DotOp dot) {
  return getFormat(dot.getLhs().getType()).isQuantized() ||
         getFormat(dot.getRhs().getType()).isQuantized();
}
