//===- PostOps.h - What follows the sum of a dot --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_MICROKERNEL_POSTOPS_H
#define SCALELOOM_RUNTIME_CPU_MICROKERNEL_POSTOPS_H

#include "scaleloom/Layout/ElementType.h"
#include "scaleloom/MicroKernel.h"

namespace scaleloom {

/// Whether the op reads `data`.
inline bool takesOperand(SlPostOpKind kind) { return kind <= SL_POST_MAXIMUM; }

/// Applies one op to part of a row. `data` is the first value's operand.
void applyPostOp(SlPostOpKind kind, const float *data, int64_t stride,
                 std::span<float> values);

/// Rounds to `type`. An i32 sum is copied as it is.
void storeResults(std::span<const float> values, ElementType type,
                  uint8_t *out);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CPU_MICROKERNEL_POSTOPS_H
