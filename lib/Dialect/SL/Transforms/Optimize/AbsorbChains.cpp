//===- AbsorbChains.cpp - Moves of scales become their layout -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

namespace mlir::sl {
#define GEN_PASS_DEF_ABSORBCHAINS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Absorption;
using scaleloom::ChainObstacle;
using scaleloom::Window;

/// The moves that make `scales`, the last one first.
static SmallVector<Move> traceChain(Value scales) {
  SmallVector<Move> chain;
  while (std::optional<Move> move = Move::match(scales)) {
    chain.push_back(*move);
    scales = move->source;
  }
  return chain;
}

static bool rearranges(const Move &move) {
  return !move.movement.isIdentity() && !move.isFree();
}

static std::vector<Absorption> findWindows(ScaledType type,
                                           ArrayRef<Move> chain) {
  SmallVector<int64_t> sizes =
      toSizes(type.withLayout({}).getPartTypes()[1].getShape());
  auto movements = llvm::map_to_vector(
      chain, [](const Move &move) { return move.movement; });
  return absorbChain(type.getLayout(),
                     {llvm::product_of(ArrayRef(sizes).drop_back(2)),
                      sizes.end()[-2], sizes.back()},
                     movements);
}

/// Why `source` cannot be assembled in place of the scales, if it cannot.
static std::optional<StringRef> findObstacle(ScaledType type, Value source,
                                             const Absorption &absorption) {
  if (const auto *obstacle = std::get_if<ChainObstacle>(&absorption))
    return describe(*obstacle);
  ArrayRef<int64_t> from = getShape(source.getType());
  if (!ShapedType::isDynamicShape(from) &&
      !ShapedType::isDynamicShape(type.getShape()))
    return std::nullopt;
  ScaledType absorbed = type.withLayout(std::get<Window>(absorption).layout);
  if (canReshape(from, absorbed.getPartTypes()[1].getShape()) &&
      absorbed.getLayout().getPaddedExtent(scaleloom::Axis::Row, 1) == 1)
    return std::nullopt;
  return StringRef("it moves a dynamic dimension");
}

static void absorb(AssembleOp op, ArrayRef<Move> chain, const Window &window) {
  ExtentBuilder builder(OpBuilder(op), chain.back().source);
  Location location = op.getLoc();
  ScaledType type = op.getType().withLayout(window.layout);
  ArrayRef<int64_t> shape = type.getPartTypes()[1].getShape();

  Value scales = chain.back().source;
  if (int64_t size = chain.back().movement.sourceSize; window.size != size)
    scales = createSlice(builder, location,
                         createReshape(builder, location, scales, size),
                         window.offset, window.size);
  scales = createReshape(builder, location, scales, shape);
  for (const Move &move : llvm::reverse(chain))
    if (move.cast)
      scales = createElementwise(builder, move.op->getLoc(), scales, shape,
                                 getElementTypeOrSelf(move.op->getResult(0)),
                                 [&](OpBuilder &inner, Location, ValueRange x) {
                                   return cloneBody(inner, *move.cast, x);
                                 });

  SmallVector<Value> parts(op.getParts());
  parts[1] = scales;
  op.getResult().replaceUsesWithIf(
      AssembleOp::create(builder, location, type, parts), takesAnyLayout);
}

namespace {
struct AbsorbChainsPass : sl::impl::AbsorbChainsBase<AbsorbChainsPass> {
  void runOnOperation() override {
    reported.clear();
    getOperation().walk([&](AssembleOp op) {
      if (llvm::none_of(op->getUses(), takesAnyLayout))
        return;
      for (auto [index, level] :
           llvm::enumerate(op.getType().getFormat().levels)) {
        SmallVector<Move> chain = traceChain(op.getParts()[index + 1]);
        if (level.isGlobal() || llvm::none_of(chain, rearranges))
          continue;
        if (index == 0)
          absorbLongestPart(op, chain);
        else
          report(*llvm::find_if(chain, rearranges),
                 "only a format's first level of scales has a layout");
      }
    });
  }

private:
  void absorbLongestPart(AssembleOp op, ArrayRef<Move> chain) {
    std::vector<Absorption> absorptions = findWindows(op.getType(), chain);
    auto findObstacleAt = [&](size_t depth) {
      return findObstacle(op.getType(), chain[depth].source,
                          absorptions[depth]);
    };
    size_t length = 0;
    for (auto [depth, move] : llvm::enumerate(chain))
      if (rearranges(move) && !findObstacleAt(depth))
        length = depth + 1;
    if (length > 0)
      absorb(op, chain.take_front(length),
             std::get<Window>(absorptions[length - 1]));

    const Move *left =
        std::find_if(chain.begin() + length, chain.end(), rearranges);
    if (left != chain.end())
      report(*left, *findObstacleAt(left - chain.begin()));
  }

  void report(const Move &move, StringRef reason) {
    if (reported.insert(move.op->getLoc()).second)
      emitRemark(move.op->getLoc(), "this move of scales stays, because ")
          << reason;
  }

  DenseSet<Location> reported;
};
} // namespace
