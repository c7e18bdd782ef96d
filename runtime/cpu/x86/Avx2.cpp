//===- Avx2.cpp - The kernels for AVX2 ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/KernelSets.h"

#include <immintrin.h>

SL_BEGIN_TARGET("avx2,fma,f16c")
#include "cpu/x86/Avx2Layer.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

const KernelSet &cpu::getAvx2Kernels() {
  static constexpr KernelSet set = makeKernels<Avx2>();
  return set;
}
SL_END_TARGET
