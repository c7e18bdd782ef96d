//===- KernelSets.h - One set of kernels per instruction set --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELSETS_H
#define SCALELOOM_RUNTIME_CPU_KERNELSETS_H

#include "cpu/Kernels.h"

// The kernels' headers are included under a target pragma, so the standard
// headers that they use are included here, before it. Otherwise, as with a -m
// flag for the whole file, the linker could hand an AVX2 copy of a shared
// inline function to code that runs on any processor.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#define SL_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define SL_BEGIN_TARGET(features)                                              \
  SL_PRAGMA(clang attribute push(__attribute__((target(features))),            \
                                 apply_to = function))
#define SL_END_TARGET SL_PRAGMA(clang attribute pop)
#else
#define SL_BEGIN_TARGET(features)                                              \
  SL_PRAGMA(GCC push_options) SL_PRAGMA(GCC target(features))
#define SL_END_TARGET SL_PRAGMA(GCC pop_options)
#endif

namespace scaleloom::cpu {

/// A build defines only the sets of its own architecture. Call one only if the
/// processor has its instructions: see `getAvailableKernels`.
const KernelSet &getPortableKernels();
const KernelSet &getAvx2Kernels();
const KernelSet &getAvxVnniKernels();
const KernelSet &getAvx512BwKernels();
const KernelSet &getAvx512Kernels();
const KernelSet &getAvx512Bf16Kernels();
const KernelSet &getAmxKernels();
const KernelSet &getNeonKernels();
const KernelSet &getDotprodKernels();
const KernelSet &getI8mmKernels();

// Tests replace these along with their kernels.
bool hasAvxVnni();
/// Asks the system to let us use AMX, and returns whether we can. `hasVectors`
/// says whether `avx512_bf16` is available, which the AMX kernels also need.
bool enableAmx(bool hasVectors);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELSETS_H
