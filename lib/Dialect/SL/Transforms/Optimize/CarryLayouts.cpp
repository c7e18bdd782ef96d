//===- CarryLayouts.cpp - Layouts across calls and loops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Boundaries.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CARRYLAYOUTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Each round carries ops across one boundary. A recursive function could go on
/// for ever, so the rounds are bounded.
static constexpr int kMaxRounds = 64;

/// Makes the present uses of `sink` read `make(builder)`, which may read
/// `sink`.
static void interpose(Value sink, ArrayRef<OpOperand *> uses,
                      function_ref<Value(OpBuilder &)> make) {
  if (uses.empty())
    return;
  OpBuilder builder(sink.getContext());
  builder.setInsertionPointAfterValue(sink);
  Value replacement = make(builder);
  for (OpOperand *use : uses)
    use->set(replacement);
}

static SmallVector<OpOperand *> getUses(Value value) {
  return llvm::to_vector(llvm::make_pointer_range(value.getUses()));
}

/// The static move that is the only use of `value`, or null.
static Operation *getOnlyMove(Value value) {
  Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
  std::optional<Move> move = user && user->getNumResults() == 1
                                 ? Move::match(user->getResult(0))
                                 : std::nullopt;
  return move && move->source == value &&
                 !ShapedType::isDynamicShape(getShape(value.getType())) &&
                 !ShapedType::isDynamicShape(
                     getShape(user->getResult(0).getType()))
             ? user
             : nullptr;
}

/// Copies `move`, reading `to` in place of `from`. Its other operands are
/// constants, or give nothing but a shape.
static Value cloneMove(OpBuilder &builder, Operation *move, Value from,
                       Value to) {
  IRMapping mapping;
  for (Value operand : move->getOperands())
    mapping.map(operand, operand == from
                             ? to
                             : createEmpty(builder, move->getLoc(),
                                           getShape(operand.getType()),
                                           getElementTypeOrSelf(operand)));
  visitUsedValuesDefinedAbove(move->getRegions(), [&](OpOperand *use) {
    builder.clone(*use->get().getDefiningOp(), mapping);
  });
  return builder.clone(*move, mapping)->getResult(0);
}

/// Moves a reshape or a transpose to before the boundary, if an assemble
/// follows it. A later round can then carry that assemble.
static bool carryMove(Boundary &boundary, size_t slot, Value sink) {
  Operation *move = getOnlyMove(sink);
  Value end = sink;
  while (Operation *next = getOnlyMove(end))
    end = next->getResult(0);
  if (!move || end.use_empty() ||
      !llvm::all_of(end.getUsers(), llvm::IsaPred<AssembleOp>))
    return false;
  bool capturesOnlyConstants = true;
  visitUsedValuesDefinedAbove(move->getRegions(), [&](OpOperand *use) {
    capturesOnlyConstants &= matchPattern(use->get(), m_Constant());
  });
  auto canUndo = [&](ValueRange other) {
    return other[slot] == sink || other[slot].use_empty() ||
           getReshapeSource(move->getResult(0));
  };
  if (!capturesOnlyConstants || !llvm::all_of(boundary.sinks, canUndo))
    return false;

  const ArrayRef<int64_t> shape = getShape(sink.getType());
  boundary.replaceSlot(slot, [&](OpBuilder &builder, ValueRange values) {
    return cloneMove(builder, move, sink, values[slot]);
  });
  for (ValueRange other : boundary.sinks)
    if (Value value = other[slot]; value != sink)
      interpose(value, getUses(value), [&](OpBuilder &builder) {
        return createReshape(builder, move->getLoc(), value, shape);
      });
  move->getResult(0).replaceAllUsesWith(sink);
  move->erase();
  return true;
}

/// Has the slot of the codes hold the whole value, in place of its parts.
static bool carryAssemble(Boundary &boundary, ValueRange sink, AssembleOp op,
                          DeadSlots &dead) {
  constexpr size_t constant = SIZE_MAX;
  SmallVector<size_t> slots;
  for (Value part : op.getParts()) {
    const size_t slot = llvm::find(sink, part) - sink.begin();
    if (slot < sink.size() ? llvm::is_contained(slots, slot)
                           : slots.empty() || !matchPattern(part, m_Constant()))
      return false;
    slots.push_back(slot < sink.size() ? slot : constant);
  }

  const Location location = op.getLoc();
  boundary.replaceSlot(
      slots[0], [&](OpBuilder &builder, ValueRange values) -> Value {
        SmallVector<Value> parts;
        for (auto [slot, part] : llvm::zip_equal(slots, op.getParts()))
          parts.push_back(
              slot == constant
                  ? builder.clone(*part.getDefiningOp())->getResult(0)
                  : values[slot]);
        return AssembleOp::create(builder, location, op.getType(), parts);
      });
  for (ValueRange other : boundary.sinks) {
    OpBuilder builder(op.getContext());
    builder.setInsertionPointAfterValue(other[slots[0]]);
    auto parts = DisassembleOp::create(builder, location, other[slots[0]]);
    for (auto [slot, part] : llvm::zip_equal(slots, parts.getParts()))
      if (slot != constant)
        other[slot].replaceAllUsesExcept(part, parts);
  }
  op.getResult().replaceAllUsesWith(sink[slots[0]]);
  op.erase();
  for (size_t slot : llvm::drop_begin(slots))
    if (slot != constant)
      dead.add(boundary, slot);
  return true;
}

static bool isOnlyLaidOutAs(Value value, Type type) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    return isa<RelayoutOp>(user) && user->getResult(0).getType() == type;
  });
}

/// Moves a relayout to before the boundary. Every sink must want the new
/// layout, except that the old one may be restored after a loop.
static bool carryRelayout(Boundary &boundary, size_t slot, RelayoutOp op) {
  const ScaledType from = op.getInput().getType(), to = op.getType();
  const Location location = op.getLoc();
  for (auto [index, sink] : llvm::enumerate(boundary.sinks)) {
    const bool canRestore =
        boundary.isLoop && index > 0 && !to.getPacked() &&
        op.getInput() == boundary.sinks.front()[slot] &&
        (!from.hasPadding() ||
         llvm::all_of(sink[slot].getUses(), takesAnyLayout));
    if (from == to || !(canRestore || isOnlyLaidOutAs(sink[slot], to)))
      return false;
  }
  boundary.replaceSlot(
      slot, [&](OpBuilder &builder, ValueRange values) -> Value {
        return RelayoutOp::create(builder, location, to, values[slot]);
      });
  for (ValueRange sink : boundary.sinks) {
    Value value = sink[slot];
    if (isOnlyLaidOutAs(value, to))
      for (Operation *user : llvm::to_vector(value.getUsers()))
        IRRewriter(user).replaceOp(user, value);
    else
      interpose(value, getUses(value), [&](OpBuilder &builder) -> Value {
        return RelayoutOp::create(builder, location, from, value);
      });
  }
  return true;
}

static bool carryOneOp(Boundary &boundary, size_t slot, DeadSlots &dead) {
  for (ValueRange sink : boundary.sinks) {
    if (carryMove(boundary, slot, sink[slot]))
      return true;
    for (Operation *user : sink[slot].getUsers()) {
      if (auto op = dyn_cast<AssembleOp>(user);
          op && carryAssemble(boundary, sink, op, dead))
        return true;
      if (auto op = dyn_cast<RelayoutOp>(user);
          op && carryRelayout(boundary, slot, op))
        return true;
    }
  }
  return false;
}

/// If a loop passes a tensor on unchanged, makes known ops and calls in its
/// body read the tensor from outside the loop.
static void bypassUnchangedValues(Operation *op) {
  auto bypass = [](Value inside, Value initial) {
    const Type type = inside.getType();
    auto isPart = [](Operation *user) {
      return isKnownOp(user) || isa<func::CallOp>(user);
    };
    if (isa<ScaledType, RankedTensorType>(type))
      inside.replaceUsesWithIf(
          initial, [&](OpOperand &use) { return isPart(use.getOwner()); });
  };
  if (auto loop = dyn_cast<scf::ForOp>(op))
    for (auto [argument, initial, next] :
         llvm::zip_equal(loop.getRegionIterArgs(), loop.getInitArgs(),
                         loop.getYieldedValues()))
      if (argument == next)
        bypass(argument, initial);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    for (auto [before, initial, next] :
         llvm::zip_equal(loop.getBeforeArguments(), loop.getInits(),
                         loop.getYieldOp().getOperands()))
      if (auto after = dyn_cast<BlockArgument>(next);
          after && after.getOwner() == loop.getAfterBody() &&
          loop.getConditionOp().getArgs()[after.getArgNumber()] == before) {
        bypass(before, initial);
        bypass(after, initial);
      }
}

/// Moves out of loops what makes scaled values and does not change.
static bool hoistFromLoops(ModuleOp module) {
  SmallVector<Value> scaled;
  module.walk([&](Operation *op) {
    if (isa<AssembleOp, QuantizeOp, RelayoutOp>(op))
      scaled.push_back(op->getResult(0));
  });
  const DenseSet<Operation *> sources = findKnownSources(scaled);
  size_t count = 0;
  module.walk([&](LoopLikeOpInterface loop) {
    if (!isa<scf::ForOp, scf::WhileOp>(*loop))
      return;
    count += moveLoopInvariantCode(
        loop.getLoopRegions(),
        [&](Value value, Region *) {
          return loop.isDefinedOutsideOfLoop(value);
        },
        [&](Operation *op, Region *) {
          return sources.contains(op) && isPure(op) && !isa<DequantizeOp>(op);
        },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
  return count > 0;
}

namespace {
struct CarryLayoutsPass : sl::impl::CarryLayoutsBase<CarryLayoutsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const FrozenRewritePatternSet onlyFolds((RewritePatternSet(&getContext())));
    bool hasChanged = true;
    for (int round = 0; hasChanged && round < kMaxRounds; ++round) {
      module.walk(bypassUnchangedValues);
      hasChanged = hoistFromLoops(module);
      DeadSlots dead;
      for (Boundary &boundary : findBoundaries(module))
        for (size_t slot = 0; slot < boundary.size(); ++slot)
          hasChanged |= carryOneOp(boundary, slot, dead);
      dead.erase();
      // Parts that were taken apart and assembled again become the whole.
      for (auto function : collectOps<func::FuncOp>(module))
        if (hasChanged)
          (void)rewriteKnownOps(function, onlyFolds);
    }
  }
};
} // namespace
