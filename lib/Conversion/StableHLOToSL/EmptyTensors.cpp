//===- EmptyTensors.cpp - Ops on tensors of size 0 ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// JAX leaves these behind when it slices or unrolls. A result of size 0 is not
// computed, and an operand of size 0 is not read, so no later pass meets one
// except as an argument or a result of the function.
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

/// Fills result `i` with the scalar in operand `first + i`.
static LogicalResult fillWith(SourceOp &source, size_t first) {
  for (auto [index, type] : llvm::enumerate(source.resultTypes)) {
    const size_t operand = first + index;
    if (operand >= source.operands.size() ||
        source.op->getOperand(operand).getType() !=
            type.clone(ArrayRef<int64_t>()))
      return source.error() << "needs a scalar of each result's type";
    source.results.push_back(createBroadcast(source.builder, source.getLoc(),
                                             source.operands[operand],
                                             type.getShape(), {}));
  }
  return success();
}

static LogicalResult translateEmptyPad(SourceOp &source) {
  return fillWith(source, 1);
}

static LogicalResult translateEmptyReduce(SourceOp &source) {
  return fillWith(source, source.resultTypes.size());
}

static LogicalResult translateEmptyDot(SourceOp &source) {
  if (failed(source.expectCounts(source.name == "ragged_dot" ? 3 : 2)))
    return failure();
  return source.replaceWith(
      createSplat(source.builder, source.getLoc(), source.getShape(),
                  getScalarAttr(source.op->getContext(), source.getType(), 0)));
}

static LogicalResult translateEmptyUpdate(SourceOp &source) {
  if (failed(source.expectCounts(source.operands.size())) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))))
    return failure();
  return source.replaceWith(source.operands[0]);
}

LogicalResult sl::translateWithEmpty(SourceOp &source, Translation translate) {
  if (!source.resultTypes.empty() &&
      llvm::all_of(source.resultTypes, hasNoElements)) {
    for (RankedTensorType type : source.resultTypes)
      source.results.push_back(
          createEmpty(source.builder, source.getLoc(), type.getShape(),
                      getElementTypeOrSelf(translateType(type))));
    return success();
  }
  translate =
      llvm::StringSwitch<Translation>(source.name)
          .Cases({"concatenate", "get_dimension_size", "optimization_barrier"},
                 translate)
          .Cases({"convolution", "dot", "dot_general", "ragged_dot"},
                 translateEmptyDot)
          .Cases({"dynamic_update_slice", "scatter"}, translateEmptyUpdate)
          .Cases({"pad", "dynamic_pad"}, translateEmptyPad)
          .Cases({"reduce", "reduce_window"}, translateEmptyReduce)
          .Default(nullptr);
  if (!translate || source.operands.empty())
    return source.error() << "is not supported on a tensor of size 0";
  return translate(source);
}
