//===- ScaleRelayouts.cpp - Work that only moves scales -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::sl;

/// Adds the transposes, slices, pads and concatenations that produce `scales`.
static void findMoves(Value scales, SetVector<Operation *> &moves) {
  while (Operation *op = scales.getDefiningOp()) {
    if (auto atLoad = dyn_cast<AtLoadOp>(op)) {
      scales = atLoad.getBody().front().getTerminator()->getOperand(
          cast<OpResult>(scales).getResultNumber());
      continue;
    }
    if (isa<tensor::ConcatOp>(op) && moves.insert(op))
      for (Value input : op->getOperands())
        findMoves(input, moves);
    std::optional<Move> move = Move::match(scales);
    if (!move)
      return;
    if (move->keepsBits && !move->isFree())
      moves.insert(op);
    scales = move->source;
  }
}

SmallVector<Operation *> sl::findScaleRelayouts(Operation *root) {
  SetVector<Operation *> moves;
  root->walk([&](Operation *op) {
    if (auto assemble = dyn_cast<AssembleOp>(op)) {
      for (Value scales : assemble.getParts().drop_front())
        findMoves(scales, moves);
    } else if (auto parameter = dyn_cast<ParameterOp>(op)) {
      auto type = dyn_cast<ScaledType>(parameter.getType());
      if (type && !type.getFormat().levels.empty() &&
          parameter.getStored() != describeStorage(type))
        moves.insert(op);
    } else if (auto relayout = dyn_cast<RelayoutOp>(op)) {
      if (!relayout.getType().getFormat().levels.empty())
        moves.insert(op);
    }
  });
  return llvm::to_vector(moves);
}

bool sl::isPerCall(Operation *op) { return !op->getParentOfType<AtLoadOp>(); }

std::string sl::describeStorage(ScaledType type) {
  if (type.getPacked())
    return type.isInPanels() ? "panels" : "fragments";
  Layout layout = type.getLayout();
  return layout.getName() ? std::string(*layout.getName())
                          : '"' + layout.toString() + '"';
}
