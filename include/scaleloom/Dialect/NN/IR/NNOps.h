//===- NNOps.h - The nn dialect ---------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_NN_IR_NNOPS_H
#define SCALELOOM_DIALECT_NN_IR_NNOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "scaleloom/Dialect/NN/IR/NNDialect.h.inc"
#include "scaleloom/Dialect/NN/IR/NNEnums.h.inc"

#define GET_OP_CLASSES
#include "scaleloom/Dialect/NN/IR/NNOps.h.inc"

namespace mlir::nn {

inline constexpr int64_t kMaxContext = int64_t(1) << 24;

/// The `nn.context` of the function or program that `op` is, or is in; 0 if it
/// has none.
int64_t getContextSize(Operation *op);

/// The norms and then the RoPE that an attention's queries and keys have come
/// through. Each kind counts only if both sides have it, with equal settings.
struct HeadOps {
  explicit HeadOps(AttentionOp op);

  /// Those that were found, each before the ones that it reads.
  SmallVector<Operation *, 4> getOps() const;

  RopeOp queryRope, keyRope;
  RMSNormOp queryNorm, keyNorm;
  /// What the first of the ops read.
  Value queries, keys;
};

} // namespace mlir::nn

#endif // SCALELOOM_DIALECT_NN_IR_NNOPS_H
