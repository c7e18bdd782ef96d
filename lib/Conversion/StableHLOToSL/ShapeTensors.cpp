//===- ShapeTensors.cpp - Small integer tensors, as formulas --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ShapeTensors.h"

#include "SourceOp.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::sl;
using SizeFunction = Extent::Function;

std::string sl::getComparison(Operation *op) {
  return isStableHLOOp(op, "compare") && op->getNumOperands() == 2
             ? getDirection(op)
             : "";
}

/// 0 for anything but a static tensor whose integers hold any size.
static int64_t countSizes(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type && type.hasStaticShape() && type.getElementType().isInteger() &&
                 (type.getElementTypeBitWidth() == 1 ||
                  type.getElementTypeBitWidth() >= 32)
             ? type.getNumElements()
             : 0;
}

std::optional<Extent> ShapeTensorReader::read(Value tensor, int64_t index) {
  // A size's formula is short. These limits stop us from following long
  // arithmetic on data.
  constexpr int maxDepth = 200;
  constexpr size_t maxLength = 200;
  if (const auto found = known.find({tensor, index}); found != known.end())
    return found->second;
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getNumResults() != 1 || index >= countSizes(tensor) ||
      depth > maxDepth)
    return std::nullopt;
  const llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Extent> formula = compute(op, index);
  // Whatever has wrapped around, or may have, is no size.
  if (const Extent::Range range =
          formula ? formula->getRange() : Extent::Range();
      formula &&
      (formula->toString().size() > maxLength || range.min > kMaxExtent ||
       range.max < -kMaxExtent ||
       (range.min < 0 && getElementTypeOrSelf(tensor).isUnsignedInteger())))
    formula.reset();
  return known[{tensor, index}] = formula;
}

std::optional<Extent> ShapeTensorReader::compute(Operation *op, int64_t index) {
  if (isStableHLOOp(op, "constant")) {
    auto values =
        dyn_cast_or_null<DenseIntElementsAttr>(getSourceAttr(op, "value"));
    if (!values || index >= values.size())
      return std::nullopt;
    const APInt value = values.getValues<APInt>()[index];
    return value.getBitWidth() == 1 ? value.getBoolValue()
                                    : value.trySExtValue().value_or(INT64_MAX);
  }
  if (op->getNumOperands() == 0 ||
      !isa<RankedTensorType>(op->getOperand(0).getType()))
    return std::nullopt;
  const Value first = op->getOperand(0);
  auto dim = dyn_cast_or_null<IntegerAttr>(getSourceAttr(op, "dimension"));
  if (isStableHLOOp(op, "get_dimension_size")) {
    const Extents shape = getShape(first);
    if (!dim || dim.getValue().uge(shape.size()) ||
        shape[dim.getValue().getZExtValue()] == kUnknownExtent)
      return std::nullopt;
    return shape[dim.getValue().getZExtValue()];
  }
  if (isStableHLOOp(op, "concatenate") && dim && dim.getValue().isZero()) {
    for (Value part : op->getOperands()) {
      if (index < countSizes(part))
        return read(part, index);
      index -= countSizes(part);
    }
    return std::nullopt;
  }
  if (isStableHLOOp(op, "broadcast_in_dim") && countSizes(first) == 1)
    return read(first, 0);
  // A `convert` keeps the value, unless it gives a boolean.
  if (isStableHLOOp(op, "reshape") || isa<UnrealizedConversionCastOp>(op) ||
      (isStableHLOOp(op, "convert") &&
       !getElementTypeOrSelf(op->getResult(0)).isInteger(1)))
    return read(first, index);
  if (isStableHLOOp(op, "select"))
    if (std::optional<Extent> rounded = readRoundedDown(op, index))
      return rounded;
  return computeElementwise(op, index);
}

/// StableHLO divides towards zero. For `//` and `%`, JAX selects a corrected
/// result where the signs differ `and` the remainder is not 0.
std::optional<Extent> ShapeTensorReader::readRoundedDown(Operation *select,
                                                         int64_t index) {
  auto getSource = [](Operation *op, unsigned operand, StringRef name) {
    Operation *source = op && operand < op->getNumOperands()
                            ? op->getOperand(operand).getDefiningOp()
                            : nullptr;
    return isStableHLOOp(source, name) && source->getNumOperands() == 2
               ? source
               : nullptr;
  };
  Operation *both = getSource(select, 0, "and"),
            *quotient = getSource(select, 2, "divide"),
            *plain = quotient ? quotient : getSource(select, 2, "remainder"),
            *corrected = getSource(select, 1, quotient ? "subtract" : "add"),
            *isInexact = getSource(both, 1, "compare"),
            *remainder = getSource(isInexact, 0, "remainder");
  if (!plain || !corrected || !remainder ||
      corrected->getOperand(0) != plain->getResult(0) ||
      !llvm::equal(remainder->getOperands(), plain->getOperands()) ||
      getComparison(isInexact) != "ne" ||
      getComparison(getSource(both, 0, "compare")) != "ne")
    return std::nullopt;
  const std::optional<Extent> a = read(plain->getOperand(0), index),
                              b = read(plain->getOperand(1), index);
  if (!a || !b ||
      read(corrected->getOperand(1), index) != (quotient ? Extent(1) : *b))
    return std::nullopt;
  return Extent::apply(quotient ? SizeFunction::FloorDiv : SizeFunction::Mod,
                       *a, *b);
}

static Extent clampSize(const Extent &least, const Extent &size,
                        const Extent &most) {
  return Extent::apply(SizeFunction::Min,
                       Extent::apply(SizeFunction::Max, size, least), most);
}

static std::optional<Extent> compareSizes(StringRef direction, const Extent &a,
                                          const Extent &b) {
  const Extent less = clampSize(0, b - a, 1), greater = clampSize(0, a - b, 1),
               one = 1;
  return llvm::StringSwitch<std::optional<Extent>>(direction)
      .Case("lt", less)
      .Case("gt", greater)
      .Case("ge", one - less)
      .Case("le", one - greater)
      .Case("ne", less + greater)
      .Case("eq", one - less - greater)
      .Default(std::nullopt);
}

std::optional<Extent> ShapeTensorReader::computeElementwise(Operation *op,
                                                            int64_t index) {
  const bool isBoolean = getElementTypeOrSelf(op->getResult(0)).isInteger(1);
  auto is = [&](StringRef name, size_t count) {
    return isStableHLOOp(op, name) && op->getNumOperands() == count;
  };
  if (op->getNumOperands() > 3)
    return std::nullopt;
  Extents x;
  for (Value operand : op->getOperands()) {
    std::optional<Extent> formula =
        read(operand, countSizes(operand) == 1 ? 0 : index);
    if (!formula)
      return std::nullopt;
    x.push_back(*formula);
  }
  if (is("compare", 2))
    return compareSizes(getComparison(op), x[0], x[1]);
  if (is("select", 3))
    return x[0] * (x[1] - x[2]) + x[2];
  if (is("maximum", 2) || (isBoolean && is("or", 2)))
    return Extent::apply(SizeFunction::Max, x[0], x[1]);
  if (is("minimum", 2) || (isBoolean && is("and", 2)))
    return Extent::apply(SizeFunction::Min, x[0], x[1]);
  if (isBoolean)
    return std::nullopt;
  if (is("add", 2))
    return x[0] + x[1];
  if (is("subtract", 2))
    return x[0] - x[1];
  if (is("multiply", 2))
    return x[0] * x[1];
  if (is("negate", 1))
    return x[0] * -1;
  if (is("sign", 1))
    return clampSize(-1, x[0], 1);
  if (is("clamp", 3))
    return clampSize(x[0], x[1], x[2]);
  if ((is("divide", 2) || is("remainder", 2)) && x[0].getRange().min >= 0 &&
      x[1].getRange().min >= 1)
    return Extent::apply(is("divide", 2) ? SizeFunction::FloorDiv
                                         : SizeFunction::Mod,
                         x[0], x[1]);
  return std::nullopt;
}
