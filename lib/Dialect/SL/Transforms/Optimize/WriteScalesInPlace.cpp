//===- WriteScalesInPlace.cpp - Scales born in their layout ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"
#include "scaleloom/Target/Kernels.h"

namespace mlir::sl {
#define GEN_PASS_DEF_WRITESCALESINPLACE
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Axis;
using scaleloom::Digit;

using Index = SmallVector<Value>;

static Value flatten(IndexBuilder &at, ValueRange index,
                     ArrayRef<int64_t> shape) {
  Value position = at.get(0);
  for (auto [digit, size] : llvm::zip_equal(index, shape))
    position = at.add(at.multiply(position, size), digit);
  return position;
}

static Index unflatten(IndexBuilder &at, Value position,
                       ArrayRef<int64_t> shape) {
  Index index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;
       position = at.divide(position, shape[dim]))
    index[dim] = dim == 0 ? position : at.remainder(position, shape[dim]);
  return index;
}

static Index applyMap(IndexBuilder &at, OpOperand &input, ValueRange loops) {
  return llvm::map_to_vector(cast<linalg::LinalgOp>(input.getOwner())
                                 .getMatchingIndexingMap(&input)
                                 .getResults(),
                             [&](AffineExpr expr) {
                               auto dim = dyn_cast<AffineDimExpr>(expr);
                               return dim ? loops[dim.getPosition()]
                                          : at.get(0);
                             });
}

namespace {
/// Between a row-major position and the index of the same scale in a layout.
class ScaleMap {
public:
  explicit ScaleMap(ScaledType type)
      : layout(type.getLayout()), storedType(type.getPartTypes()[1]) {
    ArrayRef<int64_t> shape = type.withLayout({}).getPartTypes()[1].getShape();
    logical = {llvm::product_of(shape.drop_back(2)), shape.end()[-2],
               shape.back()};
    radices = {logical[0]};
    for (const Digit &digit : layout.getDigits())
      radices.push_back(
          digit.modulus != Digit::kNoModulus
              ? digit.modulus
              : layout.getPaddedExtent(digit.axis, logical[getDim(digit)]) /
                    digit.divisor);
  }

  RankedTensorType getStoredType() const { return storedType; }

  Index toStored(IndexBuilder &at, Value position) const {
    Index index = unflatten(at, position, logical), digits = {index[0]};
    for (const Digit &digit : layout.getDigits())
      digits.push_back(
          at.remainder(at.divide(index[getDim(digit)], digit.divisor),
                       radices[digits.size()]));
    return unflatten(at, flatten(at, digits, radices), storedType.getShape());
  }

  /// The position, and whether there is one: padding has none.
  std::pair<Value, Value> fromStored(IndexBuilder &at,
                                     ValueRange stored) const {
    Index digits =
        unflatten(at, flatten(at, stored, storedType.getShape()), radices);
    Index index = {digits[0], at.get(0), at.get(0)};
    for (auto [digit, value] :
         llvm::zip_equal(layout.getDigits(), ArrayRef(digits).drop_front()))
      index[getDim(digit)] =
          at.add(index[getDim(digit)], at.multiply(value, digit.divisor));
    Value isInside = at.make<arith::AndIOp>(at.isBelow(index[1], logical[1]),
                                            at.isBelow(index[2], logical[2]));
    return {at.make<arith::SelectOp>(isInside, flatten(at, index, logical),
                                     at.get(0)),
            isInside};
  }

private:
  static size_t getDim(const Digit &digit) {
    return digit.axis == Axis::Row ? 1 : 2;
  }

  Layout layout;
  RankedTensorType storedType;
  SmallVector<int64_t> logical, radices;
};

/// The uses of a tensor of scales, through any reshapes and bitcasts.
struct Readers {
  /// False if one of them needs the scales as they are.
  bool find(Value scales, ScaledType wanted);

  SmallVector<OpOperand *> loops;
  SmallVector<RelayoutOp> relayouts;
};
} // namespace

/// The tensor that `value` is a reshape or a bitcast of, or null.
static Value getAliasSource(Value value) {
  std::optional<Move> move = Move::match(value);
  return move && move->keepsBits && move->movement.isIdentity() ? move->source
                                                                : Value();
}

bool Readers::find(Value scales, ScaledType wanted) {
  return llvm::all_of(scales.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user->getNumResults() == 1 &&
        getAliasSource(user->getResult(0)) == scales)
      return find(user->getResult(0), wanted);
    if (auto loop = dyn_cast<linalg::GenericOp>(user);
        loop && loop.isDpsInput(&use)) {
      loops.push_back(&use);
      return true;
    }
    if (isa<AssembleOp>(user) && use.getOperandNumber() == 1)
      return llvm::all_of(user->getUsers(), [&](Operation *next) {
        auto relayout = relayouts.emplace_back(dyn_cast<RelayoutOp>(next));
        return relayout && relayout.getType() == wanted &&
               relayout.getInput().getType().getLayout().isRowMajor();
      });
    return false;
  });
}

/// The loop that computes `scales`. One that only moves them is a relayout
/// itself.
static linalg::LinalgOp findWriter(Value scales) {
  while (Value source = getAliasSource(scales))
    scales = source;
  std::optional<Move> move = Move::match(scales);
  return move && move->keepsBits ? linalg::LinalgOp()
                                 : asPointwise(scales.getDefiningOp());
}

static Value rewriteWriter(linalg::LinalgOp writer, const ScaleMap &map) {
  OpBuilder builder(writer);
  return createGenerated(
      builder, writer.getLoc(), map.getStoredType(),
      [&](IndexBuilder &at, ValueRange stored) {
        auto [position, isInside] = map.fromStored(at, stored);
        Index loops =
            unflatten(at, position, getShape(writer->getResult(0).getType()));
        auto arguments = llvm::map_to_vector(
            writer.getDpsInputOperands(), [&](OpOperand *input) {
              return at.extract(input->get(), applyMap(at, *input, loops));
            });
        Value scale = at.make<arith::BitcastOp>(
            map.getStoredType().getElementType(),
            cloneBody(at.builder, *writer.getBlock(), arguments));
        // E8M0 has no zero, but its byte 0 is what padding holds.
        Value padding = at.make<arith::ConstantOp>(
            getScalarAttr(builder.getContext(), getElementType(scale.getType()),
                          decode(getElementType(scale.getType()), 0)));
        return at.make<arith::SelectOp>(isInside, scale, padding);
      });
}

static void redirect(OpOperand &input, Value stored, const ScaleMap &map) {
  auto loop = cast<linalg::GenericOp>(input.getOwner());
  OpBuilder builder = OpBuilder::atBlockBegin(loop.getBody());
  IndexBuilder at = {builder, loop.getLoc()};
  Index loops;
  for (unsigned dim = 0; dim < loop.getNumLoops(); ++dim)
    loops.push_back(linalg::IndexOp::create(builder, loop.getLoc(), dim));
  ArrayRef<int64_t> shape = getShape(input.get().getType());
  Value position = flatten(at, applyMap(at, input, loops), shape);
  Value argument = loop.getMatchingBlockArgument(&input);
  argument.replaceAllUsesWith(at.make<arith::BitcastOp>(
      argument.getType(), at.extract(stored, map.toStored(at, position))));
  // The operand may still give a loop its size.
  builder.setInsertionPoint(loop);
  input.set(createEmpty(builder, loop.getLoc(), shape, argument.getType()));
}

static void writeInPlace(RelayoutOp op) {
  auto source = op.getInput().getDefiningOp<AssembleOp>();
  if (!source || !op.getType().getLayoutAttr() ||
      ShapedType::isDynamicShape(op.getType().getShape()))
    return;
  linalg::LinalgOp writer = findWriter(source.getParts()[1]);
  Readers readers;
  if (!writer || !readers.find(writer->getResult(0), op.getType()))
    return;

  ScaleMap map(op.getType());
  Value stored = rewriteWriter(writer, map);
  for (OpOperand *input : readers.loops)
    redirect(*input, stored, map);
  for (RelayoutOp relayout : readers.relayouts) {
    OpBuilder builder(relayout);
    SmallVector<Value> parts(
        relayout.getInput().getDefiningOp<AssembleOp>().getParts());
    parts[1] = stored;
    relayout.replaceAllUsesWith(AssembleOp::create(builder, relayout.getLoc(),
                                                   relayout.getType(), parts)
                                    .getResult());
  }
}

namespace {
struct WriteScalesInPlacePass
    : sl::impl::WriteScalesInPlaceBase<WriteScalesInPlacePass> {
  using Base::Base;

  void runOnOperation() override {
    if (!target.empty() && packsPanels(target, &getContext()))
      return markAllAnalysesPreserved();
    DenseSet<Value> loadTime = findLoadTimeValues(getOperation());
    for (RelayoutOp op : collectOps<RelayoutOp>(getOperation()))
      if (!loadTime.contains(op) && !op->use_empty())
        writeInPlace(op);
  }
};
} // namespace
