//===- Producers.cpp - Looking back through StableHLO ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Producers.h"

using namespace mlir;
using namespace mlir::sl;

using Dims = SmallVector<int64_t>;

Operation *sl::getProducer(Value value, StringRef name) {
  Operation *op = value.getDefiningOp();
  StringRef own = op ? op->getName().getStringRef() : "";
  if (!own.consume_front("stablehlo.") || op->getNumResults() != 1)
    return nullptr;
  // The import does not verify an op whose result is empty.
  if (hasNoElements(value.getType()))
    return nullptr;
  // A dynamic_slice is a different op, and not a slice with dynamic sizes.
  if (name != "slice")
    own.consume_front("dynamic_");
  return own == name ? op : nullptr;
}

SourceOp sl::reread(Operation *op, const SourceOp &user) {
  SourceOp source = {op,
                     op->getName().stripDialect(),
                     op->getOperands(),
                     {cast<RankedTensorType>(op->getResult(0).getType())},
                     user.builder};
  source.extents = user.extents;
  return source;
}

SmallVector<int64_t> sl::readDimensions(Operation *op, StringRef attribute) {
  OpBuilder builder(op->getContext());
  const SourceOp source = {op, op->getName().stripDialect(), {}, {}, builder};
  const size_t rank = std::max(getShape(op->getOperand(0).getType()).size(),
                               getShape(op->getResult(0).getType()).size());
  return source.getDimensions(attribute, rank).value_or(SmallVector<int64_t>());
}

Dims sl::getLongDims(Value value, ArrayRef<int64_t> among) {
  return llvm::filter_to_vector(
      among, [&](int64_t dim) { return getShape(value.getType())[dim] != 1; });
}

Dims sl::getLongDims(Value value) {
  return getLongDims(
      value, llvm::to_vector(llvm::seq(std::ssize(getShape(value.getType())))));
}

Dims sl::traceBroadcast(Operation *op, ArrayRef<int64_t> dims) {
  const Dims targets = readDimensions(op, "broadcast_dimensions");
  Dims from;
  for (int64_t dim : dims)
    if (const auto *found = llvm::find(targets, dim); found != targets.end())
      from.push_back(found - targets.begin());
  return getLongDims(op->getOperand(0), from);
}

std::optional<WindowMap> sl::readPlainGather(Value value,
                                             const SourceOp &user) {
  Operation *op = getProducer(value, "gather");
  if (!op || hasNoElements(op->getOperand(0).getType()) ||
      hasNoElements(op->getOperand(1).getType()))
    return std::nullopt;
  SourceOp source = reread(op, user);
  FailureOr<WindowMap> map = WindowMap::readGather(source);
  if (failed(map) || !map->batchDims.empty())
    return std::nullopt;
  return map;
}

bool sl::isIdleConvert(Value value) {
  Operation *op = getProducer(value, "convert");
  return op && op->getOperand(0).getType() == value.getType();
}

TypedAttr sl::findSourceSplat(Value value) {
  while (isIdleConvert(value) || getProducer(value, "broadcast_in_dim") ||
         getProducer(value, "reshape") || getProducer(value, "slice") ||
         getProducer(value, "transpose"))
    value = value.getDefiningOp()->getOperand(0);
  Operation *constant = getProducer(value, "constant");
  auto splat = dyn_cast_or_null<SplatElementsAttr>(
      constant ? getSourceAttr(constant, "value") : Attribute());
  return splat ? cast<TypedAttr>(splat.getSplatValue<Attribute>())
               : TypedAttr();
}

namespace {
class ComputationComparer {
public:
  bool areSame(Value a, Value b) {
    if (a == b || same.contains({a, b}))
      return true;
    auto first = dyn_cast<OpResult>(a), second = dyn_cast<OpResult>(b);
    return first && second && --budget >= 0 && isSourceOp(first.getOwner()) &&
           first.getResultNumber() == second.getResultNumber() &&
           OperationEquivalence::isEquivalentTo(
               first.getOwner(), second.getOwner(),
               [&](Value x, Value y) { return success(areSame(x, y)); },
               [&](Value x, Value y) { same.insert({x, y}); },
               OperationEquivalence::IgnoreLocations);
  }

private:
  DenseSet<std::pair<Value, Value>> same;
  /// The ops that may still be compared. It also bounds the recursion.
  int budget = 512;
};
} // namespace

bool sl::areSameComputation(Value a, Value b) {
  return ComputationComparer().areSame(a, b);
}
