//===- Rules.h - What our own GPU kernels take ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BACKEND_GPU_RULES_H
#define SCALELOOM_BACKEND_GPU_RULES_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Target/Target.h"

namespace mlir::sl::rules {

/// Up to this many rows, a dot is bound by the reading of its weights.
inline constexpr int64_t kSmallM = 8;

/// The number of bf16 values, or pieces, whose sum can represent any element of
/// `format` exactly. Scales that are constant along K do not count, as they are
/// applied to the finished sum.
int countBf16Pieces(const Format &format);

/// Each says why that kernel cannot compute `dot`, or nothing if it can.
std::optional<std::string> checkBlockScaledMma(DotOp dot, const Target &target);
/// For the kernels that decode a run of 16 consecutive elements of a row at a
/// time, with one scale for the run.
std::optional<std::string> checkRuns(DotOp dot, const Target &target);
/// The same, for kernels that can also give each element of a run its own
/// scale.
std::optional<std::string> checkRunsOfAnyBlocks(DotOp dot,
                                                const Target &target);

/// For the kernels that read weights in fragments.
std::optional<std::string> checkFragments(DotOp dot, const Target &target);

std::optional<std::string> checkDot4(DotOp dot, const Target &target);
std::optional<std::string> checkDot2(DotOp dot, const Target &target);

/// Each says why a kernel that can compute `dot` is a poor choice for it.
std::optional<std::string> checkFewRows(DotOp dot, const Target &target);
std::optional<std::string> checkFewPieces(DotOp dot, const Target &target);

} // namespace mlir::sl::rules

#endif // SCALELOOM_BACKEND_GPU_RULES_H
