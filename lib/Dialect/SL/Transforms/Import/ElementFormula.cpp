//===- ElementFormula.cpp - One element of a tensor, as scalar ops --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ElementFormula.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace mlir::sl;

static bool canInlineLoops(linalg::LinalgOp op) {
  for (auto [size, kind] :
       llvm::zip_equal(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    if (kind == utils::IteratorType::reduction && size != 1)
      return false;
  return op->getNumResults() == 1 &&
         op.getMatchingIndexingMap(op.getDpsInitOperand(0))
             .isProjectedPermutation() &&
         llvm::all_of(op.getIndexingMapsArray(),
                      [](AffineMap map) {
                        return map.isProjectedPermutation(
                            /*allowZeroInResults=*/true);
                      }) &&
         llvm::all_of(op.getBlock()->without_terminator(), [](Operation &step) {
           return step.getNumRegions() == 0 && step.getNumResults() == 1 &&
                  isMemoryEffectFree(&step);
         });
}

/// Only the slowest dimension of a group may be dynamic, since the others'
/// sizes are strides.
static bool hasStaticStrides(ArrayRef<ReassociationIndices> groups,
                             ArrayRef<int64_t> shape) {
  return llvm::all_of(groups, [&](const ReassociationIndices &group) {
    const ArrayRef<int64_t> dims = ArrayRef(group).drop_while(
        [&](int64_t dim) { return shape[dim] == 1; });
    return dims.empty() || llvm::none_of(dims.drop_front(), [&](int64_t dim) {
             return ShapedType::isDynamic(shape[dim]);
           });
  });
}

bool ElementFormula::canInline(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  auto isStatic = [](Type type) {
    return isSupportedTensor(type) && ShapedType::isStaticShape(getShape(type));
  };
  if (!op || !hasStoredElements(tensor.getType()))
    return false;
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return canInlineLoops(loops);
  if (isa<tensor::ExpandShapeOp>(op))
    return true;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return hasStaticStrides(collapse.getReassociationIndices(),
                            collapse.getSrcType().getShape());
  if (!isa<tensor::ConcatOp, tensor::ExtractSliceOp, tensor::PadOp>(op) ||
      !isStatic(tensor.getType()) ||
      !llvm::all_of(op->getOperandTypes(), isStatic))
    return false;
  auto pad = dyn_cast<tensor::PadOp>(op);
  return getShape(op->getOperand(0).getType()).size() ==
             getShape(tensor.getType()).size() &&
         (!pad || (pad.getConstantPaddingValue() &&
                   matchPattern(pad.getConstantPaddingValue(), m_Constant())));
}

namespace {
/// An index, as a constant plus multiples of bounded values. In this form a
/// reshape's division undoes another's multiplication, so that a row's index
/// stays apart from a column's.
struct IndexSum {
  struct Term {
    Value value;
    int64_t factor, max;
  };

  int64_t getMax() const {
    int64_t max = constant;
    for (const Term &term : terms)
      max += term.factor * term.max;
    return max;
  }
  void add(const IndexSum &other, int64_t factor = 1) {
    constant += other.constant * factor;
    for (const Term &term : other.terms)
      terms.push_back({term.value, term.factor * factor, term.max});
  }

  int64_t constant = 0;
  SmallVector<Term, 2> terms = {};
};

class FormulaBuilder {
public:
  FormulaBuilder(Block &body, Location location)
      : builder(location.getContext()), location(location) {
    builder.setInsertionPointToEnd(&body);
  }

  Value read(Value tensor, ArrayRef<Value> position);

private:
  using Position = SmallVector<Value>;

  Value inlineOp(Operation *op, ArrayRef<Value> position);
  Value inlineLoops(linalg::LinalgOp op, ArrayRef<Value> position);
  Value inlineConcat(tensor::ConcatOp op, ArrayRef<Value> position);
  Value inlinePad(tensor::PadOp op, ArrayRef<Value> position);

  /// Folds a new op, or merges it with an equal one.
  Value simplify(Operation *op);
  template <typename Op, typename... Args> Value make(Args... args) {
    return simplify(Op::create(builder, location, args...));
  }
  Value getIndex(int64_t value) { return make<arith::ConstantIndexOp>(value); }
  /// Makes an outer value usable in the formula. Constants are copied in, so
  /// that they fold.
  Value import(Value value);

  IndexSum toSum(Value index, int64_t size);
  Value toValue(const IndexSum &sum);
  /// The quotient and the remainder.
  std::pair<IndexSum, IndexSum> divide(const IndexSum &sum, int64_t divisor);
  /// `index - start`, clamped to `size`, and whether it was inside.
  std::pair<Value, Value> locate(Value index, int64_t start, int64_t size);

  OpBuilder builder;
  Location location;
  std::map<SmallVector<const void *>, Value> elements;
  DenseMap<llvm::hash_code, SmallVector<Operation *, 1>> known;
  DenseMap<Value, IndexSum> sums;
  /// How many more ops may be inlined. It also bounds the recursion.
  int budget = 1024;
};
} // namespace

Value FormulaBuilder::simplify(Operation *op) {
  using Equivalence = OperationEquivalence;
  if (SmallVector<Value> folded;
      succeeded(builder.tryFold(op, folded)) && !folded.empty()) {
    op->erase();
    return import(folded[0]);
  }
  SmallVector<Operation *, 1> &earlier = known[Equivalence::computeHash(
      op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
      Equivalence::IgnoreLocations)];
  for (Operation *other : earlier)
    if (Equivalence::isEquivalentTo(other, op, Equivalence::IgnoreLocations)) {
      op->erase();
      return other->getResult(0);
    }
  earlier.push_back(op);
  return op->getResult(0);
}

Value FormulaBuilder::import(Value value) {
  return matchPattern(value, m_Constant())
             ? simplify(builder.clone(*value.getDefiningOp()))
             : value;
}

IndexSum FormulaBuilder::toSum(Value index, int64_t size) {
  if (size == 1)
    return {};
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return {*constant};
  if (auto sum = sums.find(index); sum != sums.end())
    return sum->second;
  return {0, {{index, 1, ShapedType::isDynamic(size) ? kMaxExtent : size - 1}}};
}

Value FormulaBuilder::toValue(const IndexSum &sum) {
  Value total = getIndex(sum.constant);
  for (const IndexSum::Term &term : sum.terms)
    total = make<arith::AddIOp>(
        make<arith::MulIOp>(term.value, getIndex(term.factor)), total);
  sums.try_emplace(total, sum);
  return total;
}

std::pair<IndexSum, IndexSum> FormulaBuilder::divide(const IndexSum &sum,
                                                     int64_t divisor) {
  IndexSum whole = {sum.constant / divisor}, rest = {sum.constant % divisor};
  int64_t largest = 1;
  for (const IndexSum::Term &term : sum.terms) {
    if (term.factor % divisor == 0) {
      whole.terms.push_back({term.value, term.factor / divisor, term.max});
    } else {
      rest.terms.push_back(term);
      largest = std::max(largest, term.factor);
    }
  }
  if (rest.getMax() < divisor)
    return {whole, rest};
  if (const int64_t common = std::gcd(divisor, largest); common > 1) {
    auto [inner, low] = divide(rest, common);
    auto [outer, high] = divide(inner, divisor / common);
    whole.add(outer);
    low.add(high, common);
    return {whole, low};
  }
  Value value = toValue(rest), by = getIndex(divisor);
  whole.terms.push_back(
      {make<arith::DivUIOp>(value, by), 1, rest.getMax() / divisor});
  return {whole, {0, {{make<arith::RemUIOp>(value, by), 1, divisor - 1}}}};
}

std::pair<Value, Value> FormulaBuilder::locate(Value index, int64_t start,
                                               int64_t size) {
  Value offset = make<arith::SubIOp>(index, getIndex(start));
  return {
      size == 1
          ? getIndex(0)
          : make<arith::MinSIOp>(make<arith::MaxSIOp>(offset, getIndex(0)),
                                 getIndex(size - 1)),
      make<arith::CmpIOp>(arith::CmpIPredicate::ult, offset, getIndex(size))};
}

Value FormulaBuilder::read(Value tensor, ArrayRef<Value> position) {
  if (!isa<RankedTensorType>(tensor.getType()))
    return import(tensor);
  Position at(position);
  SmallVector<const void *> key = {tensor.getAsOpaquePointer()};
  for (auto [index, size] : llvm::zip_equal(at, getShape(tensor.getType()))) {
    index = size == 1 ? getIndex(0) : index;
    key.push_back(index.getAsOpaquePointer());
  }
  if (auto element = elements.find(key); element != elements.end())
    return element->second;
  Value element = ElementFormula::canInline(tensor) && --budget >= 0
                      ? inlineOp(tensor.getDefiningOp(), at)
                      : make<tensor::ExtractOp>(tensor, ValueRange(at));
  return elements[key] = element;
}

Value FormulaBuilder::inlineLoops(linalg::LinalgOp op,
                                  ArrayRef<Value> position) {
  Position loops(op.getNumLoops(), getIndex(0));
  const AffineMap resultMap =
      op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (auto [dim, index] : llvm::enumerate(position))
    loops[resultMap.getDimPosition(dim)] = index;

  IRMapping mapping;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!op.payloadUsesValueFromOperand(&operand))
      continue;
    Position at;
    for (AffineExpr index : op.getMatchingIndexingMap(&operand).getResults()) {
      auto dim = dyn_cast<AffineDimExpr>(index);
      at.push_back(dim ? loops[dim.getPosition()] : getIndex(0));
    }
    mapping.map(op.getMatchingBlockArgument(&operand), read(operand.get(), at));
  }
  auto lookUp = [&](Value value) {
    return mapping.contains(value) ? mapping.lookup(value) : import(value);
  };
  for (Operation &step : op.getBlock()->without_terminator()) {
    Value value;
    if (auto index = dyn_cast<linalg::IndexOp>(step)) {
      value = loops[index.getDim()];
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(step)) {
      value = read(extract.getTensor(),
                   llvm::map_to_vector(extract.getIndices(), lookUp));
    } else {
      for (Value operand : step.getOperands())
        mapping.map(operand, lookUp(operand));
      value = simplify(builder.clone(step, mapping));
    }
    mapping.map(step.getResult(0), value);
  }
  return lookUp(op.getBlock()->getTerminator()->getOperand(0));
}

Value FormulaBuilder::inlineConcat(tensor::ConcatOp op,
                                   ArrayRef<Value> position) {
  const size_t dim = op.getDim();
  Position at(position);
  Value element;
  int64_t start = 0;
  for (Value input : op.getInputs()) {
    const int64_t size = getShape(input.getType())[dim];
    auto [index, isInside] = locate(position[dim], start, size);
    at[dim] = index;
    Value next = read(input, at);
    element = element ? make<arith::SelectOp>(isInside, next, element) : next;
    start += size;
  }
  return element;
}

Value FormulaBuilder::inlinePad(tensor::PadOp op, ArrayRef<Value> position) {
  Position at(position);
  Value isInside = make<arith::ConstantIntOp>(1, 1);
  for (auto [index, low, size, padded] :
       llvm::zip_equal(at, op.getStaticLow(), op.getSourceType().getShape(),
                       op.getResultType().getShape())) {
    if (size == padded)
      continue;
    auto [inner, isWithin] = locate(index, low, size);
    index = inner;
    isInside = make<arith::AndIOp>(isInside, isWithin);
  }
  Value element = read(op.getSource(), at);
  return make<arith::SelectOp>(isInside, element,
                               import(op.getConstantPaddingValue()));
}

Value FormulaBuilder::inlineOp(Operation *op, ArrayRef<Value> position) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return inlineLoops(loops, position);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return inlineConcat(concat, position);
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return inlinePad(pad, position);

  const ArrayRef<int64_t> from = getShape(op->getOperand(0).getType()),
                          to = getShape(op->getResult(0).getType());
  SmallVector<IndexSum> at(from.size());
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    for (auto [dim, sum] : llvm::enumerate(at)) {
      sum.constant = slice.getStaticOffset(dim);
      sum.add(toSum(position[dim], to[dim]), slice.getStaticStride(dim));
    }
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (auto [sum, group] : llvm::zip(at, expand.getReassociationIndices())) {
      for (int64_t dim : group) {
        const IndexSum slower =
            std::exchange(sum, toSum(position[dim], to[dim]));
        if (ShapedType::isStatic(to[dim]) || slower.getMax() == 0) {
          sum.add(slower, std::max<int64_t>(to[dim], 1));
          continue;
        }
        Value size =
            expand.getOutputShape()[expand.getResultType().getDynamicDimIndex(
                dim)];
        sum.add(toSum(make<arith::MulIOp>(toValue(slower), size),
                      ShapedType::kDynamic));
      }
    }
  } else {
    for (auto [joined, group] : llvm::enumerate(
             cast<tensor::CollapseShapeOp>(op).getReassociationIndices())) {
      IndexSum left = toSum(position[joined], to[joined]);
      const ArrayRef<int64_t> dims = ArrayRef(group).drop_while(
          [&](int64_t dim) { return from[dim] == 1; });
      for (int64_t dim : llvm::reverse(dims))
        if (dim == dims.front())
          at[dim] = left;
        else
          std::tie(left, at[dim]) = divide(left, from[dim]);
    }
  }
  return read(op->getOperand(0),
              llvm::map_to_vector(
                  at, [&](const IndexSum &sum) { return toValue(sum); }));
}

SmallVector<Operation *> sl::findNeededOps(Value scalar, ValueRange given) {
  Block *block = scalar.getParentBlock();
  DenseSet<Value> needed = {scalar};
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(*block))
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0)) &&
        !llvm::is_contained(given, op.getResult(0))) {
      ops.push_back(&op);
      needed.insert_range(op.getOperands());
    }
  std::ranges::reverse(ops);
  return ops;
}

ElementFormula::ElementFormula(Value tensor) : body(std::make_unique<Block>()) {
  SmallVector<Value> position;
  for (size_t dim = 0; dim < getShape(tensor.getType()).size(); ++dim)
    position.push_back(body->addArgument(IndexType::get(tensor.getContext()),
                                         tensor.getLoc()));
  result = FormulaBuilder(*body, tensor.getLoc()).read(tensor, position);
  if (result.getParentBlock() == body.get())
    ops = findNeededOps(result, {});
}

Value ElementFormula::cloneAt(OpBuilder &builder, Value scalar,
                              ValueRange position) const {
  if (scalar.getParentBlock() != body.get())
    return scalar;
  IRMapping mapping;
  mapping.map(getPosition(), position);
  for (Operation *op : findNeededOps(scalar, {}))
    builder.clone(*op, mapping);
  return mapping.lookup(scalar);
}

Value sl::createInlined(OpBuilder &builder, Location location, Value tensor) {
  const ElementFormula formula(tensor);
  ExtentBuilder sized(builder, tensor);
  return createGenerated(
      sized, location, cast<RankedTensorType>(tensor.getType()),
      [&](IndexBuilder &at, ValueRange position) {
        return formula.cloneAt(at.builder, formula.getResult(), position);
      });
}
