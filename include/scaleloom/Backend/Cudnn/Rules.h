//===- Rules.h - What cuDNN's block-scaled graphs take ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// cuDNN accepts some graphs that it then computes wrongly. So these rules
// decide which dots it gets, and we do not rely on it to refuse the others.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BACKEND_CUDNN_RULES_H
#define SCALELOOM_BACKEND_CUDNN_RULES_H

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Target/Target.h"

namespace mlir::sl::cudnn {

/// The first cuDNN version that is known to support each feature.
inline constexpr int kBlockScaledMatmulVersion = 91000;
/// Earlier versions build a graph with pointwise nodes, but leave the global
/// scale out of its result.
inline constexpr int kEpilogueVersion = 91300;
inline constexpr int kGroupedMatmulVersion = 92100;
inline constexpr int kRowMajorScalesVersion = 91900;

/// Each says why that graph cannot compute `dot`, or nothing if it can.
std::optional<std::string> checkBlockScaledMatmul(DotOp dot,
                                                  const Target &target);
std::optional<std::string> checkDequantizeMatmul(DotOp dot,
                                                 const Target &target);

/// Why routing should not pick cuDNN for `dot` by default, although a graph can
/// compute it; or nothing.
std::optional<std::string> findDrawback(DotOp dot, const Target &target);

/// Why XLA's `__cudnn$blockScaledDot` cannot compute `dot`, or nothing if it
/// can.
std::optional<std::string> findXlaObstacle(DotOp dot);

/// The type to which a graph of that kind widens its scaled operands.
ElementType getDequantizedType(DotOp dot, bool isBlockScaledMatmul);

/// Whether `operand` either has the whole batch of `result`, or is broadcast
/// over all of it. A pointwise node needs that, since cuDNN has only one batch
/// dimension.
bool fitsOneBatch(ArrayRef<int64_t> operand, ArrayRef<int64_t> result);

/// The oldest cuDNN version that computes a graph correctly, and the feature of
/// the graph that needs that version.
struct Requirement {
  int version;
  StringRef reason;
};
Requirement getRequirement(kernel::CudnnMatmulOp op);

/// For some operand formats, we trust only a later cuDNN than the first one
/// that accepts them. Returns that version, or version 0 for any other formats.
Requirement getTrustedVersion(Type lhs, Type rhs, const Target &target);

/// The trusted version, if it is later than the required one and the target has
/// it. Otherwise the required version.
Requirement chooseRequirement(kernel::CudnnMatmulOp op, const Target &target);
/// The requirement that the `min_version` of `op` names: that of
/// `chooseRequirement` if they agree, and otherwise that of `getRequirement`.
Requirement getStatedRequirement(kernel::CudnnMatmulOp op,
                                 const Target &target);

LogicalResult verifyGraph(kernel::CudnnMatmulOp op, const Target &target);

/// The leading ops of a dot's epilogue that cuDNN can run as pointwise nodes:
/// f32 multiplies and adds by tensors and constants, and then perhaps a cast to
/// f16 or bf16.
struct Epilogue {
  Epilogue(DotOp dot, const Target &target);

  struct Step {
    bool isMultiply;
    /// One of the dot's extra operands, or else null.
    Value tensor;
    FloatAttr constant;
  };

  SmallVector<Step> steps;
  /// The last value of the epilogue that the graph computes. Null if the dot
  /// has no epilogue.
  Value last;
  /// Whether `last` is the dot's result, so that no work is left for a loop.
  bool isWhole = true;
};

} // namespace mlir::sl::cudnn

#endif // SCALELOOM_BACKEND_CUDNN_RULES_H
