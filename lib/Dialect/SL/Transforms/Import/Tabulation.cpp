//===- Tabulation.cpp - Tensors that take few values ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tabulation.h"
#include "Rearrangement.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

static constexpr size_t kMaxDomain = 256;

/// The op that made what `op` reads, or null.
static Operation *getReadSource(Operation *op) {
  return isa<tensor::ExtractOp>(op) ? op->getOperand(0).getDefiningOp()
                                    : nullptr;
}

SmallVector<Value, 2> Tabulation::getCopiedTensors(Operation *op) {
  if (ScatterOp scatter = asOverwrite(op))
    return {scatter.getInput(), scatter.getUpdates()};
  if (auto pick = dyn_cast_or_null<PickOp>(op);
      pick && isa<RankedTensorType>(pick.getStack().getType()))
    return {pick.getStack()};
  return {};
}

Tabulation::Tabulation(Value tensor) : Tabulation(tensor, /*depth=*/0) {}

Tabulation::Tabulation(Value tensor, int depth)
    : tensor(tensor), formula(tensor) {
  for (Operation *op : formula.getOps())
    visit(op, depth);
}

ConstantIntRanges Tabulation::getRange(Value scalar) const {
  auto range = ranges.find(scalar);
  return range != ranges.end()
             ? range->second
             : ConstantIntRanges::maxRange(
                   ConstantIntRanges::getStorageBitwidth(scalar.getType()));
}

void Tabulation::visit(Operation *op, int depth) {
  // A word unpacks to at most eight codes, each by a scatter into the last.
  constexpr int maxDepth = 10;
  Value result = op->getResult(0);
  for (auto [index, source] : llvm::enumerate(
           getCopiedTensors(depth < maxDepth ? getReadSource(op) : nullptr))) {
    const auto &part = copies[result].emplace_back(
        new Tabulation(source, index == 0 ? depth + 1 : maxDepth));
    if (!result.getType().isInteger())
      continue;
    ConstantIntRanges &range =
        ranges.try_emplace(result, part->getRange()).first->second;
    range = range.rangeUnion(part->getRange());
  }
  if (auto inference = dyn_cast<InferIntRangeInterface>(op);
      inference && result.getType().isIntOrIndex() &&
      llvm::all_of(op->getOperandTypes(),
                   [](Type type) { return type.isIntOrIndex(); }))
    inference.inferResultRanges(
        llvm::map_to_vector(op->getOperands(),
                            [&](Value operand) { return getRange(operand); }),
        [&](Value value, const ConstantIntRanges &range) {
          ranges.try_emplace(value, range);
        });

  SetVector<Value> all;
  bool isKnown = true;
  for (Value operand : op->getOperands()) {
    const bool isTensor = isa<ShapedType>(operand.getType());
    if (isTensor || data.contains(operand))
      data.insert(result);
    if (auto known = variables.find(operand); known != variables.end())
      all.insert_range(known->second);
    else
      isKnown &= isTensor && isCompileTimeConstant(operand);
  }
  if (isKnown && all.size() <= 2)
    variables[result] = Variables(all.begin(), all.end());
  // An integer made of two, such as a byte and a shift, counts as one.
  if (data.contains(result) &&
      (!variables.contains(result) ||
       (all.size() == 2 && result.getType().isInteger())))
    tryVariable(op);
}

void Tabulation::tryVariable(Operation *op) {
  Value result = op->getResult(0);
  const Type type = result.getType();
  BitPatterns domain;
  auto addRange = [&](APInt first, const APInt &last) {
    for (; first != last; ++first)
      domain.push_back(first.getZExtValue());
    domain.push_back(last.getZExtValue());
  };
  if (type.isInteger(1) || (!type.isIndex() && !lookupElementType(type)))
    return;
  if (type.isIntOrIndex()) {
    const ConstantIntRanges range = getRange(result);
    const APInt unsignedSpan = range.umax() - range.umin(),
                signedSpan = range.smax() - range.smin();
    if (unsignedSpan.ule(signedSpan) && unsignedSpan.ult(kMaxDomain))
      addRange(range.umin(), range.umax());
    else if (signedSpan.ult(kMaxDomain))
      addRange(range.smin(), range.smax());
  } else if (const unsigned bits = type.getIntOrFloatBitWidth(); bits <= 8) {
    addRange(APInt::getZero(bits), APInt::getAllOnes(bits));
  } else if (isa<arith::SelectOp>(op) || copies.contains(result)) {
    SetVector<uint64_t> either;
    SmallVector<std::optional<BitPatterns>, 2> sides;
    if (isa<arith::SelectOp>(op))
      sides = {getValues(op->getOperand(1)), getValues(op->getOperand(2))};
    else
      for (const std::unique_ptr<Tabulation> &part : copies.at(result))
        sides.push_back(part->getValues(part->formula.getResult()));
    for (const std::optional<BitPatterns> &values : sides) {
      if (!values)
        return;
      either.insert_range(*values);
    }
    domain.assign(either.begin(), either.end());
  } else if (auto read = dyn_cast<tensor::ExtractOp>(op);
             read && llvm::any_of(read.getIndices(), [&](Value index) {
               return data.contains(index);
             })) {
    // A table of several dimensions, such as one of both nibbles of a byte.
    domain = evaluateTensor(read.getTensor()).value_or(BitPatterns());
    llvm::sort(domain);
    domain.erase(llvm::unique(domain), domain.end());
  }
  if (domain.empty() || domain.size() > kMaxDomain)
    return;
  domains[result] = std::move(domain);
  variables[result] = {result};
}

ArrayRef<Value> Tabulation::getVariables() const {
  auto known = variables.find(formula.getResult());
  return known == variables.end() ? ArrayRef<Value>() : known->second;
}

std::optional<BitPatterns> Tabulation::evaluate(Value scalar) const {
  const Variables &inputs = variables.at(scalar);
  size_t count = 1;
  for (Value input : inputs)
    count *= getDomain(input).size();
  SmallVector<BitPatterns> grid;
  size_t stride = count;
  for (Value input : inputs) {
    const BitPatterns &domain = getDomain(input);
    stride /= domain.size();
    for (auto [point, bits] : llvm::enumerate(grid.emplace_back(count)))
      bits = domain[point / stride % domain.size()];
  }
  return evaluateScalar(scalar, inputs, grid);
}

std::optional<BitPatterns> Tabulation::getValues(Value scalar) const {
  auto known = variables.find(scalar);
  if (known == variables.end() || known->second.size() > 1)
    return std::nullopt;
  return evaluate(scalar);
}

std::optional<std::vector<double>> Tabulation::getTable() const {
  std::optional<BitPatterns> bits =
      getVariables().empty() ? std::nullopt : evaluate(formula.getResult());
  if (!bits)
    return std::nullopt;
  std::vector<double> table;
  for (uint64_t code : *bits)
    table.push_back(decode(getElementType(tensor.getType()), code));
  return table;
}

static Value resizeInteger(IndexBuilder &at, Value value, unsigned bits) {
  const Type type = at.builder.getIntegerType(bits);
  if (value.getType() == type)
    return value;
  if (value.getType().isIndex())
    return at.make<arith::IndexCastUIOp>(type, value);
  return value.getType().getIntOrFloatBitWidth() > bits
             ? at.make<arith::TruncIOp>(type, value)
             : at.make<arith::ExtUIOp>(type, value);
}

Value Tabulation::recodeScalar(OpBuilder &outer, IndexBuilder &at,
                               ValueRange position, Value scalar,
                               const Recoding &recoding) const {
  const Type byte = at.builder.getI8Type();
  auto getByte = [&](uint64_t bits) {
    return at.make<arith::ConstantOp>(
        IntegerAttr::get(byte, APInt(8, uint8_t(bits))));
  };
  if (!domains.contains(scalar)) {
    // It was evaluated before, as one side of a variable.
    const BitPatterns values = getValues(scalar).value_or(BitPatterns());
    if (variables.at(scalar).empty())
      return getByte(recoding.at(values.front()));
    Value variable = variables.at(scalar).front();
    Recoding composed;
    for (auto [input, output] : llvm::zip_equal(getDomain(variable), values))
      composed[input] = recoding.at(output);
    return recodeScalar(outer, at, position, variable, composed);
  }

  Operation *op = scalar.getDefiningOp();
  auto clone = [&](Value value) {
    return formula.cloneAt(at.builder, value, position);
  };
  auto real = dyn_cast<FloatType>(scalar.getType());
  if (real && real.getWidth() > 8 && isa<arith::SelectOp>(op)) {
    Value first =
        recodeScalar(outer, at, position, op->getOperand(1), recoding);
    Value second =
        recodeScalar(outer, at, position, op->getOperand(2), recoding);
    return at.make<arith::SelectOp>(clone(op->getOperand(0)), first, second);
  }
  auto createTable = [&](ArrayRef<int64_t> shape,
                         ArrayRef<uint8_t> codes) -> Value {
    return arith::ConstantOp::create(
        outer, at.location,
        DenseElementsAttr::get(RankedTensorType::get(shape, byte), codes));
  };
  if (real && real.getWidth() > 8 && !copies.contains(scalar)) {
    Value table = op->getOperand(0);
    auto codes =
        llvm::map_to_vector(evaluateTensor(table).value_or(BitPatterns()),
                            [&](uint64_t value) { return recoding.at(value); });
    return at.extract(
        createTable(getShape(table.getType()), codes),
        llvm::map_to_vector(op->getOperands().drop_front(), clone));
  }
  if (real && real.getWidth() > 8) {
    auto parts = llvm::map_to_vector(copies.at(scalar), [&](auto &part) {
      return part->recodeTensor(outer, part->formula.getResult(), recoding,
                                byte);
    });
    auto from = llvm::map_to_vector(op->getOperands().drop_front(), clone);
    if (ScatterOp scatter = asOverwrite(getReadSource(op)))
      return at.extract(
          createOverwrite(outer, parts[0], scatter.getRows(), parts[1]), from);
    Value index = cast<PickOp>(getReadSource(op)).getIndex();
    auto layer = PickOp::create(outer, at.location, parts[0], index);
    if (layer.isAligned())
      return at.extract(layer, from);
    from.insert(from.begin(),
                at.make<arith::MinUIOp>(index, at.get(layer.getCount() - 1)));
    return at.extract(parts[0], from);
  }

  // The domain is a range of at most 256 values, so the low byte identifies
  // each.
  const BitPatterns &domain = getDomain(scalar);
  Value bits = clone(scalar);
  if (real)
    bits = at.make<arith::BitcastOp>(at.builder.getIntegerType(real.getWidth()),
                                     bits);
  bits = resizeInteger(at, bits, 8);
  if (llvm::all_of(domain, [&](uint64_t value) {
        return recoding.at(value) == uint8_t(value);
      }))
    return bits;
  SmallVector<uint8_t> table;
  for (uint64_t value : domain) {
    table.resize(std::max<size_t>(table.size(), uint8_t(value) + 1));
    table[uint8_t(value)] = recoding.at(value);
  }
  return at.extract(
      createTable(std::ssize(table), table),
      at.make<arith::IndexCastUIOp>(at.builder.getIndexType(), bits));
}

Value Tabulation::recodeTensor(OpBuilder &builder, Value scalar,
                               const Recoding &recoding, Type type) const {
  ExtentBuilder outer(builder, tensor);
  return createGenerated(
      outer, tensor.getLoc(),
      cast<RankedTensorType>(tensor.getType()).clone(type),
      [&](IndexBuilder &at, ValueRange position) {
        Value bits = resizeInteger(
            at, recodeScalar(builder, at, position, scalar, recoding),
            type.getIntOrFloatBitWidth());
        return type.isInteger() ? bits : at.make<arith::BitcastOp>(type, bits);
      });
}

Value Tabulation::recode(OpBuilder &builder, Value variable,
                         ArrayRef<uint8_t> codes, Type type) const {
  Recoding recoding;
  for (auto [value, code] : llvm::zip_equal(getDomain(variable), codes))
    recoding[value] = code;
  return recodeTensor(builder, variable, recoding, type);
}
