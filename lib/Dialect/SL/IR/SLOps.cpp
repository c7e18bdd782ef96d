//===- SLOps.cpp - Generated op definitions, and folds --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;

/// `%a, %b : type, type`, or nothing.
static ParseResult
parseExtras(OpAsmParser &parser,
            SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
            SmallVectorImpl<Type> &types) {
  return failure(parser.parseOperandList(operands) ||
                 (!operands.empty() && parser.parseColonTypeList(types)));
}

static void printExtras(OpAsmPrinter &printer, DotOp, OperandRange operands,
                        TypeRange types) {
  if (!operands.empty())
    printer << operands << " : " << types;
}

#define GET_OP_CLASSES
#include "scaleloom/Dialect/SL/IR/SLOps.cpp.inc"

bool DotOp::canMergeWith(DotOp other) {
  Type rhs = getRhs().getType(), otherRhs = other.getRhs().getType();
  return getLhs() == other.getLhs() && getAcc() == other.getAcc() &&
         getKernel() == other.getKernel() &&
         getFormat(rhs) == getFormat(otherRhs) &&
         getShape(rhs).size() == getShape(otherRhs).size() &&
         (getType().getShape() == other.getType().getShape() ||
          !llvm::is_contained(getExtras(), other.getResult()));
}

void DotOp::inheritPins(Operation *source) {
  for (StringRef name : {SLDialect::kKernelAttr, SLDialect::kTileAttr,
                         SLDialect::kSplitsAttr, SLDialect::kTunedAttr})
    if (Attribute pin = source->getDiscardableAttr(name))
      (*this)->setDiscardableAttr(name, pin);
}

Block *DotOp::addEpilogueBlock() {
  Block *block = &getEpilogue().emplaceBlock();
  block->addArgument(getAcc(), getLoc());
  for (Value extra : getExtras())
    block->addArgument(getElementTypeOrSelf(extra), extra.getLoc());
  return block;
}

OpFoldResult AssembleOp::fold(FoldAdaptor) {
  auto source = getParts().front().getDefiningOp<DisassembleOp>();
  if (source && source.getInput().getType() == getType() &&
      llvm::equal(source.getParts(), getParts()))
    return source.getInput();
  return {};
}

LogicalResult DisassembleOp::fold(FoldAdaptor,
                                  SmallVectorImpl<OpFoldResult> &results) {
  auto source = getInput().getDefiningOp<AssembleOp>();
  if (!source)
    return failure();
  llvm::append_range(results, source.getParts());
  return success();
}

OpFoldResult RelayoutOp::fold(FoldAdaptor) {
  if (auto source = getInput().getDefiningOp<RelayoutOp>()) {
    getInputMutable().assign(source.getInput());
    return getResult();
  }
  // Even a relayout to the same type does something, if it cleans padding.
  if (getInput().getType() == getType() && getType().isClean())
    return getInput();
  return {};
}
