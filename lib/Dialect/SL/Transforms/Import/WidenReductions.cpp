//===- WidenReductions.cpp - Sums of narrow floats, in f32 ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::sl {
#define GEN_PASS_DEF_WIDENREDUCTIONS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static bool accumulatesNarrowly(linalg::LinalgOp op) {
  Operation *combiner = findCombiner(op);
  return isa_and_nonnull<arith::AddFOp, arith::MulFOp>(combiner) &&
         isSupportedTensor(op->getResult(0).getType()) &&
         combiner->getResult(0).getType().getIntOrFloatBitWidth() < 32;
}

static Value castTensor(OpBuilder &outer, Location location, Value tensor,
                        FloatType type) {
  ExtentBuilder builder(outer, tensor);
  ArrayRef<int64_t> shape = getShape(tensor.getType());
  if (auto splat = dyn_cast_or_null<FloatAttr>(getSplat(tensor)))
    return createSplat(builder, location, shape,
                       builder.getFloatAttr(type, splat.getValueAsDouble()));
  return createElementwise(builder, location, tensor, shape, type,
                           [&](OpBuilder &inner, Location, ValueRange x) {
                             return createFloatCast(inner, location, x[0],
                                                    type);
                           });
}

/// A product is formed in f32 too, so that a matmul is still a matmul.
static Value widenTerm(OpBuilder &builder, Value term) {
  auto widen = [&](Value value) {
    return createFloatCast(builder, term.getLoc(), value, builder.getF32Type());
  };
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product)
    return widen(term);
  Value lhs = widen(product.getLhs()), rhs = widen(product.getRhs());
  return arith::MulFOp::create(builder, term.getLoc(), lhs, rhs);
}

static void widen(linalg::LinalgOp narrow) {
  OpBuilder builder(narrow);
  const Location location = narrow.getLoc();
  Value start = narrow.getDpsInits()[0];
  const auto element = cast<FloatType>(getElementTypeOrSelf(start));
  start = castTensor(builder, location, start, builder.getF32Type());
  auto wide = linalg::GenericOp::create(
      builder, location, start.getType(), narrow.getDpsInputs(), start,
      narrow.getIndexingMapsArray(), narrow.getIteratorTypesArray());
  for (NamedAttribute pin : narrow->getDiscardableAttrs())
    if (isa_and_nonnull<SLDialect>(pin.getNameDialect()))
      wide->setAttr(pin.getName(), pin.getValue());

  Operation *combiner = findCombiner(narrow);
  BlockArgument partial = narrow.getRegionOutputArgs()[0];
  wide.getRegion().takeBody(narrow->getRegion(0));
  OpBuilder inner(combiner);
  for (OpOperand &operand : combiner->getOpOperands())
    if (operand.get() != partial)
      operand.set(widenTerm(inner, operand.get()));
  partial.setType(builder.getF32Type());
  combiner->getResult(0).setType(builder.getF32Type());
  narrow->getResult(0).replaceAllUsesWith(
      castTensor(builder, location, wide.getResult(0), element));
  narrow->erase();
}

namespace {
struct WidenReductionsPass
    : sl::impl::WidenReductionsBase<WidenReductionsPass> {
  void runOnOperation() override {
    for (linalg::LinalgOp op : collectOps<linalg::LinalgOp>(getOperation()))
      if (accumulatesNarrowly(op))
        widen(op);
  }
};
} // namespace
