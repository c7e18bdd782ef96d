//===- Fragments.h - Packs weights for a GPU's MMAs -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_FRAGMENTS_H
#define SCALELOOM_RUNTIME_CPU_FRAGMENTS_H

#include "cpu/ScaledMatrix.h"
#include "support/ThreadPool.h"

namespace scaleloom::cpu {

/// Writes every byte of `matrix.batch` matrices in the FragmentLayout.
void packFragments(const ScaledMatrix &matrix, MmaType mma, uint8_t *packed,
                   ThreadPool &pool);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_FRAGMENTS_H
