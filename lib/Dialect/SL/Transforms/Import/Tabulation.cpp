//===- Tabulation.cpp - Tensors that take few values ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tabulation.h"
#include "MoveMatcher.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

static constexpr size_t kMaxDomain = 256;

/// The scatter that `op` reads, if its updates replace what was there.
static ScatterOp getOverwritingScatter(Operation *op) {
  return isa<tensor::ExtractOp>(op)
             ? asOverwrite(op->getOperand(0).getDefiningOp())
             : ScatterOp();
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
  // A byte unpacks to at most eight codes.
  constexpr int maxScatters = 8;
  Value result = op->getResult(0);
  if (ScatterOp scatter = getOverwritingScatter(op);
      scatter && depth < maxScatters) {
    auto &parts = scatters[result];
    parts[0].reset(new Tabulation(scatter.getInput(), depth + 1));
    parts[1].reset(new Tabulation(scatter.getUpdates(), maxScatters));
    if (result.getType().isInteger())
      ranges.try_emplace(result,
                         parts[0]->getRange().rangeUnion(parts[1]->getRange()));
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
  } else if (isa<arith::SelectOp>(op) || scatters.contains(result)) {
    SetVector<uint64_t> either;
    for (unsigned side : {0, 1}) {
      const Tabulation &part =
          isa<arith::SelectOp>(op) ? *this : *scatters.at(result)[side];
      std::optional<BitPatterns> values = part.getValues(
          &part == this ? op->getOperand(1 + side) : part.formula.getResult());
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
  if (real && real.getWidth() > 8 && !scatters.contains(scalar)) {
    Value table = op->getOperand(0);
    auto codes =
        llvm::map_to_vector(evaluateTensor(table).value_or(BitPatterns()),
                            [&](uint64_t value) { return recoding.at(value); });
    return at.extract(
        createTable(getShape(table.getType()), codes),
        llvm::map_to_vector(op->getOperands().drop_front(), clone));
  }
  if (real && real.getWidth() > 8) {
    auto parts = llvm::map_to_vector(scatters.at(scalar), [&](auto &part) {
      return part->recodeTensor(outer, part->formula.getResult(), recoding,
                                byte);
    });
    Value scatter = createOverwrite(
        outer, parts[0], getOverwritingScatter(op).getRows(), parts[1]);
    return at.extract(
        scatter, llvm::map_to_vector(op->getOperands().drop_front(), clone));
  }

  // The domain is a range of at most 256, so its low bytes differ.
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
