//===- Scan.cpp - cumsum and its kin --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// JAX spells a cumulative reduction as a window as long as the input, which
// would take quadratic time. Here each block is reduced, the blocks' totals are
// scanned in turn, and each element then adds the part of its own block to the
// total of those before.
//
//===----------------------------------------------------------------------===//

#include "Scan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
class BlockScan {
public:
  BlockScan(SourceOp &source, Combiner &combine, size_t dim, TypedAttr identity)
      : source(source), combine(combine), dim(dim), identity(identity) {}

  Value build(Value input, int level = 0) {
    const Extents shape = getExtents(input);
    const std::optional<int64_t> length = shape[dim].getConstant();
    if (length ? *length <= kBlock : level == kDynamicLevels)
      return addOwnBlock(input, createIdentities(shape), /*isWhole=*/true);

    Extents blocks = shape;
    blocks[dim] = Extent::apply(Extent::Function::FloorDiv,
                                shape[dim] + (kBlock - 1), kBlock);
    Value totals = createFold(
        source.builder, source.getLoc(), createIdentities(blocks), kBlock,
        [&](IndexBuilder &at, ValueRange position, ValueRange step, Value sum) {
          Value index = at.add(at.multiply(position[dim], kBlock), step[0]);
          return take(at, sum,
                      read(at, input, position, index,
                           at.isBelow(index, source.getSize(at, shape[dim]))));
        });
    totals = build(totals, level + 1);
    ExtentBuilder builder(source.builder, shape);
    const Value before = createGenerated(
        builder, source.getLoc(),
        RankedTensorType::get(getStaticShape(shape), identity.getType()),
        [&](IndexBuilder &at, ValueRange position) {
          Value previous = at.add(at.divide(position[dim], kBlock), -1);
          return read(at, totals, position, previous,
                      at.isBelow(previous, source.getSize(at, blocks[dim])));
        });
    return addOwnBlock(input, before, /*isWhole=*/false);
  }

private:
  static constexpr int64_t kBlock = 16;
  /// A dynamic length is cut into blocks this often. That leaves at most 256 of
  /// the 2^20 elements that an extent may have.
  static constexpr int kDynamicLevels = 3;

  Value createIdentities(ArrayRef<Extent> shape) {
    ExtentBuilder builder(source.builder, shape);
    return createSplat(builder, source.getLoc(), getStaticShape(shape),
                       identity);
  }

  Value take(IndexBuilder &at, Value partial, Value element) {
    return combine(at.builder, partial, element)[0];
  }

  /// The element at `position` but `index` along the scan, or else the
  /// identity.
  Value read(IndexBuilder &at, Value tensor, SmallVector<Value> position,
             Value index, Value isWanted) {
    position[dim] = at.make<arith::SelectOp>(isWanted, index, at.get(0));
    return at.make<arith::SelectOp>(
        isWanted,
        createFloatCast(at.builder, at.location, at.extract(tensor, position),
                        identity.getType()),
        at.make<arith::ConstantOp>(identity));
  }

  /// If `isWhole`, the input is one block.
  Value addOwnBlock(Value input, Value before, bool isWhole) {
    const Extent steps = isWhole ? getExtent(input, int64_t(dim)) : kBlock;
    ExtentBuilder builder(source.builder, steps);
    return createFold(
        builder, source.getLoc(), before, getStaticShape(steps),
        [&](IndexBuilder &at, ValueRange position, ValueRange step, Value sum) {
          Value index = step[0];
          if (!isWhole)
            index = at.add(
                at.multiply(at.divide(position[dim], kBlock), kBlock), index);
          return take(at, sum,
                      read(at, input, position, index,
                           at.make<arith::CmpIOp>(arith::CmpIPredicate::ule,
                                                  index, position[dim])));
        });
  }

  SourceOp &source;
  Combiner &combine;
  size_t dim;
  TypedAttr identity;
};
} // namespace

/// StableHLO leaves the result unspecified unless the initial value is the
/// reduction's identity. A sum or a product that plainly starts from another
/// value is not scanned, so that each padded element still counts.
bool sl::canScan(const Combiner &combine, Value tensor) {
  const TypedAttr start = getSplat(tensor);
  if (!start)
    return false;
  auto real = dyn_cast<FloatAttr>(start);
  const double value =
      real ? real.getValueAsDouble()
           : double(cast<IntegerAttr>(start).getValue().getZExtValue());
  return combine.is("add") ? value == 0 : !combine.is("multiply") || value == 1;
}

Value sl::createScan(SourceOp &source, Combiner &combine, Value start,
                     size_t dim, bool isReversed) {
  const SmallVector<int64_t> reversed(isReversed, int64_t(dim));
  return createReverse(
      source,
      BlockScan(source, combine, dim, getSplat(start))
          .build(createReverse(source, source.operands[0], reversed)),
      reversed);
}

//===----------------------------------------------------------------------===//
// Along a dynamic dimension
//===----------------------------------------------------------------------===//

namespace {
enum DynamicWindowOperand : uint8_t {
  WindowSizes = 2,
  WindowStrides,
  BaseDilations,
  WindowDilations,
  WindowPadding,
  NumWindowOperands,
};
} // namespace

void sl::respellDynamicWindows(ModuleOp module) {
  const SymbolTable symbols(module);
  SetVector<Operation *> reducers;
  module.walk([&](Operation *call) {
    auto names =
        dyn_cast_or_null<ArrayAttr>(getSourceAttr(call, "called_computations"));
    auto name = names && names.size() == 1
                    ? dyn_cast<FlatSymbolRefAttr>(names[0])
                    : nullptr;
    auto reducer =
        name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
    if (getCallTarget(call) != "stablehlo.dynamic_reduce_window" || !reducer ||
        !reducer.getBody().hasOneBlock() || reducer->isAncestor(call) ||
        call->getNumOperands() != NumWindowOperands)
      return;
    OperationState state(call->getLoc(), "stablehlo.reduce_window",
                         call->getOperands(), call->getResultTypes());
    Region &region = *state.addRegion();
    IRMapping mapping;
    reducer.getBody().cloneInto(&region, mapping);
    Operation *last = &region.front().back();
    OpBuilder builder(last);
    builder.create(last->getLoc(), builder.getStringAttr("stablehlo.return"),
                   last->getOperands());
    last->erase();
    call->replaceAllUsesWith(OpBuilder(call).create(state));
    call->erase();
    reducers.insert(reducer);
  });
  for (Operation *reducer : reducers) {
    bool isCalled = false;
    module.walk([&](func::CallOp call) {
      isCalled |= symbols.lookup(call.getCallee()) == reducer;
    });
    if (!isCalled)
      reducer->erase();
  }
}

bool sl::isDynamicWindow(Operation *op) {
  return isStableHLOOp(op, "reduce_window") &&
         op->getNumOperands() == NumWindowOperands;
}

LogicalResult sl::translateDynamicWindow(SourceOp &source) {
  auto refuse = [&] {
    return source.error() << "is supported with a dynamic window only as a "
                             "cumulative reduction, such as cumsum";
  };
  if (failed(source.expectCounts(NumWindowOperands)) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(source.expectResult(source.getShape(), source.getOperandType(1))))
    return failure();
  if (!source.getOperandShape(1).empty())
    return refuse();
  auto read = [&](DynamicWindowOperand operand, size_t index) {
    return source.readSize(source.op->getOperand(operand), index)
        .value_or(kUnknownExtent);
  };

  std::optional<size_t> along;
  for (auto [dim, length] : llvm::enumerate(source.getOperandExtents(0))) {
    const Extent size = read(WindowSizes, dim),
                 low = read(WindowPadding, 2 * dim),
                 high = read(WindowPadding, 2 * dim + 1);
    if (read(WindowStrides, dim) != 1 || read(BaseDilations, dim) != 1 ||
        read(WindowDilations, dim) != 1 || low + high != size - 1 ||
        (low != 0 && high != 0) || (size != 1 && (size != length || along)))
      return refuse();
    if (size != 1)
      along = dim;
  }
  Combiner combine(source);
  const Value start = combine.toPartial(source.operands[1]);
  if (!along || !canScan(combine, start))
    return refuse();
  const Value partials = createScan(source, combine, start, *along,
                                    read(WindowPadding, 2 * *along) == 0);
  return source.replaceWith(combine.toResult(partials), combine.getStatus());
}
