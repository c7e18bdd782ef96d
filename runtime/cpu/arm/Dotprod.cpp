//===- Dotprod.cpp - Byte products by SDOT --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/KernelSets.h"

#include <arm_neon.h>

#ifdef __clang__
SL_BEGIN_TARGET("dotprod")
#else
SL_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
#include "cpu/arm/DotprodLayer.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

const KernelSet &cpu::getDotprodKernels() {
  static const KernelSet set =
      Extension<Dotprod, getNeonKernels, Method::Bytes>::makeKernels();
  return set;
}
SL_END_TARGET
