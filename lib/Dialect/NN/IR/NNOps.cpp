//===- NNOps.cpp - The nn dialect -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/NN/IR/NNOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

using namespace mlir;
using namespace mlir::nn;

#include "scaleloom/Dialect/NN/IR/NNDialect.cpp.inc"

#define GET_OP_CLASSES
#include "scaleloom/Dialect/NN/IR/NNOps.cpp.inc"

void NNDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "scaleloom/Dialect/NN/IR/NNOps.cpp.inc"
      >();
}

LogicalResult NNDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attribute) {
  auto size = dyn_cast<IntegerAttr>(attribute.getValue());
  if (attribute.getName() != kContextAttr || !isa<SymbolOpInterface>(op) ||
      isa<ModuleOp>(op) || !size || size.getValue().slt(1) ||
      size.getValue().sgt(kMaxContext))
    return op->emitError() << "a function takes '" << kContextAttr
                           << "', an integer from 1 to " << kMaxContext;
  return success();
}

int64_t nn::getContextSize(Operation *op) {
  if (!isa<SymbolOpInterface>(op))
    op = op->getParentOfType<SymbolOpInterface>();
  auto size =
      op ? op->getAttrOfType<IntegerAttr>(NNDialect::kContextAttr) : nullptr;
  return size ? size.getValue().getSExtValue() : 0;
}

static LogicalResult verifySequence(Operation *op) {
  if (getContextSize(op) == 0)
    return op->emitOpError("needs its function to have the attribute '")
           << NNDialect::kContextAttr << "'";
  for (Type type : op->getOperandTypes()) {
    ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
    if (!ShapedType::isDynamic(shape[0]) ||
        ShapedType::isDynamicShape(shape.drop_front()))
      return op->emitOpError(
                 "needs '?' for the tokens, and then static sizes, not ")
             << type;
  }
  return success();
}

LogicalResult PositionsOp::verify() { return verifySequence(*this); }

LogicalResult RMSNormOp::verify() {
  int64_t size = getType().getShape().back();
  if (ShapedType::isDynamic(size) ||
      getWeight().getType().getShape()[0] != size)
    return emitOpError(
        "needs a static last axis, and one weight for each of its elements");
  return success();
}

LogicalResult RopeOp::verify() {
  ArrayRef<int64_t> shape = getType().getShape();
  if (getPositions().getType().getShape()[0] != shape[0])
    return emitOpError("needs one position for each token");
  if (ShapedType::isDynamic(shape[2]) || shape[2] % 2 != 0 ||
      getFrequencies().getType().getShape()[0] != shape[2] / 2)
    return emitOpError(
        "needs heads of an even size, and one frequency for each pair");
  return success();
}

LogicalResult AttentionOp::verify() {
  if (failed(verifySequence(*this)))
    return failure();
  ArrayRef<int64_t> queries = getType().getShape(),
                    keys = getKeys().getType().getShape();
  if (queries[2] != keys[2] || keys[1] < 1 || queries[1] % keys[1] != 0)
    return emitOpError("needs heads of one size, and a whole number of query "
                       "heads for each key head");
  if (!getScale().isNormal() || getScale().isNegative())
    return emitOpError("needs a positive scale");
  return success();
}
