//===- DecodeInLoops.cpp - Loops that read codes in place -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DecodeInLoops.h"
#include "ElementFormula.h"
#include "Rearrangement.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

/// Whether `tensor` holds floats that were codes, by ops that can be inlined.
static bool canDecodeInPlace(CodeTracer &tracer, Value tensor) {
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(tensor));
  return type && type.getWidth() > 8 && ElementFormula::canInline(tensor) &&
         tracer.isExpandedFromCodes(tensor, /*isWeight=*/false);
}

/// Whether `op` reads only a part of a tensor that may be decoded in place.
static bool isLookup(CodeTracer &tracer, linalg::GenericOp op) {
  tensor::ExtractOp read = getGatheringRead(op);
  if (!read || !ElementFormula::canInline(op.getResult(0)))
    return false;
  const RankedTensorType table = read.getTensor().getType();
  const auto rows = cast<RankedTensorType>(op.getResult(0).getType());
  return table.hasStaticShape() && canDecodeInPlace(tracer, read.getTensor()) &&
         !isKnownAtLoad(op.getResult(0)) &&
         (!rows.hasStaticShape() ||
          rows.getNumElements() < table.getNumElements());
}

/// The input that may be decoded in place, or null, of a contraction whose
/// inputs are both dynamic. The other operands must give every loop its size.
static OpOperand *findDecodedInput(CodeTracer &tracer, linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumResults() != 1 ||
      op.getNumReductionLoops() == 0 ||
      llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
        return ShapedType::isStaticShape(op.getShape(input));
      }))
    return nullptr;
  for (unsigned side : {1, 0}) {
    OpOperand *input = op.getDpsInputOperand(side);
    SmallVector<AffineMap> others = op.getIndexingMapsArray();
    others.erase(others.begin() + side);
    if (op.getMatchingIndexingMap(input).isProjectedPermutation() &&
        inversePermutation(concatAffineMaps(others, op.getContext())) &&
        canDecodeInPlace(tracer, input->get()))
      return input;
  }
  return nullptr;
}

static Value decodeInput(OpBuilder &builder, OpOperand &input) {
  auto op = cast<linalg::GenericOp>(input.getOwner());
  const unsigned side = input.getOperandNumber();
  const ElementFormula formula(input.get());
  const AffineMap map = op.getMatchingIndexingMap(&input);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.erase(maps.begin() + side);
  auto buildBody = [&](OpBuilder &inner, Location location, ValueRange x) {
    SmallVector<Value> position, arguments(x);
    for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
      position.push_back(
          linalg::IndexOp::create(inner, location, map.getDimPosition(dim)));
    arguments.insert(arguments.begin() + side,
                     formula.cloneAt(inner, formula.getResult(), position));
    linalg::YieldOp::create(inner, location,
                            cloneBody(inner, *op.getBody(), arguments));
  };
  return linalg::GenericOp::create(builder, op.getLoc(), op.getResultTypes(),
                                   op.getInputs()[1 - side], op.getOutputs(),
                                   maps, op.getIteratorTypesArray(), buildBody)
      .getResult(0);
}

void sl::decodeInLoops(func::FuncOp function, bool knowsExtent) {
  // A loop's result stays the same, so what the tracer knows of others holds.
  CodeTracer tracer(function);
  for (linalg::GenericOp op : collectOps<linalg::GenericOp>(function)) {
    if (!op.hasPureTensorSemantics() || (!knowsExtent && op.hasDynamicShape()))
      continue;
    OpBuilder builder(op);
    if (isLookup(tracer, op))
      op.getResult(0).replaceAllUsesWith(
          createInlined(builder, op.getLoc(), op.getResult(0)));
    else if (OpOperand *input = findDecodedInput(tracer, op))
      op.getResult(0).replaceAllUsesWith(decodeInput(builder, *input));
  }
}
