//===- PlanOps.h - Buffers, state and order ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_PLAN_IR_PLANOPS_H
#define SCALELOOM_DIALECT_PLAN_IR_PLANOPS_H

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::sl::plan {
class CallOp;
class LoadOp;
} // namespace mlir::sl::plan

#include "scaleloom/Dialect/Plan/IR/PlanDialect.h.inc"
#include "scaleloom/Dialect/Plan/IR/PlanEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "scaleloom/Dialect/Plan/IR/PlanTypes.h.inc"

#define GET_OP_CLASSES
#include "scaleloom/Dialect/Plan/IR/PlanOps.h.inc"

namespace mlir::sl::plan {

/// The tensors that store a value, with `sizes` for its `?`s in order. Panels
/// are one tensor of bytes.
SmallVector<RankedTensorType> getStoredTypes(Type type,
                                             ArrayRef<int64_t> sizes);

/// A device packs 4-bit and FP6 codes densely, and the host gives each a byte.
int64_t getStoredBytes(Type element, int64_t count, bool isOnDevice);
int64_t getStoredBytes(RankedTensorType type, bool isOnDevice);

/// The declared memory that `memory` is, or is a picked layer of.
Value getWholeMemory(Value memory);

} // namespace mlir::sl::plan

#endif // SCALELOOM_DIALECT_PLAN_IR_PLANOPS_H
