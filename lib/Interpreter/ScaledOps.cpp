//===- ScaledOps.cpp - The sl ops, from their stored bytes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ScaleGrid.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

std::vector<double> interpreter::getValues(Value value, const State &state) {
  const std::vector<Codes> &parts = state.getParts(value);
  Format format = getFormat(value.getType());
  Shape shape = state.getShape(value);
  SmallVector<ScaleGrid, 2> grids = getGrids(value.getType(), shape);

  std::vector<double> values(parts[0].size());
  SmallVector<double> scales(grids.size());
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    int64_t row = at / shape.back(), column = at % shape.back();
    for (auto [level, grid] : llvm::enumerate(grids))
      if (column % grid.getBlockColumns() == 0)
        scales[level] = decode(format.levels[level].type,
                               parts[level + 1][grid.locate(row, column)]);
    values[at] = format.getValue(decode(format.element, parts[0][at]), scales);
  }
  return values;
}

static std::vector<Codes> evaluate(QuantizeOp op, const State &state) {
  const Format &format = op.getType().getFormat();
  scaleloom::Quantizer quantizer(format, op.getQuantizeRule(),
                                 getElementType(op.getInput().getType()));
  std::vector<double> wide = getValues(op.getInput(), state);
  std::vector<float> values(wide.begin(), wide.end());

  float global = 1;
  if (op.getGlobal()) {
    global = float(decode(ElementType::F32, state.get(op.getGlobal()).front()));
  } else if (format.levels.size() > 1) {
    float amax = 0;
    for (float value : values)
      amax = std::isfinite(value) ? std::max(amax, std::abs(value)) : amax;
    global = quantizer.chooseGlobalScale(amax);
  }

  Shape shape = state.getShape(op);
  ScaleGrid grid(op.getType(), shape, 0);
  std::vector<uint8_t> codes(values.size());
  Codes scales(grid.getStoredSize());
  for (int64_t at = 0; at < std::ssize(values); at += grid.getBlockColumns())
    scales[grid.locate(at / shape.back(), at % shape.back())] =
        quantizer.quantizeBlock(
            std::span(values).subspan(at, grid.getBlockColumns()), global,
            &codes[at]);

  std::vector<Codes> parts = {Codes(codes.begin(), codes.end()), scales};
  if (format.levels.size() > 1)
    parts.push_back({encode(ElementType::F32, global)});
  return parts;
}

static std::vector<Codes> evaluate(DequantizeOp op, const State &state) {
  Codes codes;
  ElementType type = getElementType(op.getType());
  for (double value : getValues(op.getInput(), state))
    codes.push_back(encode(type, value));
  return {codes};
}

static std::vector<Codes> evaluate(RelayoutOp op, const State &state) {
  std::vector<Codes> parts = state.getParts(op.getInput());
  if (op.getType().getFormat().levels.empty())
    return parts;
  Shape shape = state.getShape(op);
  ScaleGrid from(op.getInput().getType(), shape, 0), to(op.getType(), shape, 0);
  Codes scales(to.getStoredSize());
  for (int64_t at = 0; at < std::ssize(parts[0]);
       at += from.getBlockColumns()) {
    int64_t row = at / shape.back(), column = at % shape.back();
    scales[to.locate(row, column)] = parts[1][from.locate(row, column)];
  }
  parts[1] = std::move(scales);
  return parts;
}

/// Applies a dense or a ragged dot's epilogue to `sums`, and sets its result.
static LogicalResult finishSums(auto op, Codes sums, State &state) {
  const Shape shape = state.getShape(op);
  if (op.getEpilogue().empty()) {
    state.set(op, std::move(sums));
    return success();
  }

  Block &body = op.getEpilogue().front();
  for (auto [extra, argument] :
       llvm::zip_equal(op.getExtras(), body.getArguments().drop_front())) {
    Shape sizes = state.getShape(extra);
    const Codes &source = state.get(extra);
    Codes codes;
    forEachIndex(shape, [&](ArrayRef<int64_t> index) {
      Shape from(index);
      for (auto [position, size] : llvm::zip_equal(from, sizes))
        position = size == 1 ? 0 : position;
      codes.push_back(source[flatten(from, sizes)]);
    });
    state.set(argument, std::move(codes));
  }
  state.set(body.getArgument(0), sums);
  FailureOr<Codes> result = evaluateBody(body, std::ssize(sums), state);
  if (succeeded(result))
    state.set(op, std::move(*result));
  return result;
}

static LogicalResult evaluateDot(DotOp op, State &state) {
  std::vector<double> lhs = getValues(op.getLhs(), state);
  std::vector<double> rhs = getValues(op.getRhs(), state);
  Shape shape = state.getShape(op);
  Shape rhsShape = state.getShape(op.getRhs());
  const int64_t n = shape.back(), k = rhsShape.back();
  const int64_t m = shape.end()[-2];
  ElementType acc = getElementType(op.getAcc());

  Codes sums(llvm::product_of(shape));
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    int64_t row = at / n, matrix = rhsShape.size() > 2 ? row / m : 0;
    const double *a = &lhs[row * k], *b = &rhs[(matrix * n + at % n) * k];
    double sum = 0;
    for (int64_t index = 0; index < k; ++index)
      sum += a[index] * b[index];
    sums[at] = encode(acc, sum);
  }
  return finishSums(op, std::move(sums), state);
}

/// The group of each row of the result that has one.
static FailureOr<SmallVector<int64_t>> findGroups(RaggedDotOp op,
                                                  const State &state) {
  const int64_t rows =
      llvm::product_of(ArrayRef(state.getShape(op)).drop_back());
  SmallVector<int64_t> groups;
  for (auto [index, value] :
       llvm::enumerate(getValues(op.getGroups(), state))) {
    const auto number = int64_t(value);
    if (op.getById() && (number < 0 || number >= op.getNumGroups()))
      return op.emitOpError("has the id ")
             << number << ", which names no group: they run from 0 to "
             << op.getNumGroups() - 1;
    if (!op.getById() && (number < 0 || std::ssize(groups) + number > rows))
      return op.emitOpError(
                 "has group sizes that are negative or do not fit its ")
             << rows << " rows: group " << index << " has " << number;
    if (op.getById())
      groups.push_back(number);
    else
      groups.append(number, int64_t(index));
  }
  return groups;
}

static LogicalResult evaluateRaggedDot(RaggedDotOp op, State &state) {
  FailureOr<SmallVector<int64_t>> groups = findGroups(op, state);
  if (failed(groups))
    return failure();
  const std::vector<double> lhs = getValues(op.getLhs(), state),
                            rhs = getValues(op.getRhs(), state),
                            bias = op.getBias() ? getValues(op.getBias(), state)
                                                : std::vector<double>();
  const Shape shape = state.getShape(op),
              lhsShape = state.getShape(op.getLhs());
  const int64_t n = shape.back(), k = lhsShape.back(),
                slots = lhsShape.size() < shape.size() ? shape[1] : 1;
  Codes sums(llvm::product_of(shape));
  for (int64_t at = 0; at < std::ssize(*groups) * n; ++at) {
    const int64_t column = (*groups)[at / n] * n + at % n;
    const double *row = &lhs[at / n / slots * k];
    sums[at] = encode(getElementType(op.getAcc()),
                      std::inner_product(row, row + k, &rhs[column * k],
                                         bias.empty() ? 0.0 : bias[column]));
  }
  return finishSums(op, std::move(sums), state);
}

LogicalResult interpreter::evaluateScaledOp(Operation *op, State &state) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](AssembleOp assemble) {
        std::vector<Codes> parts;
        for (Value part : assemble.getParts())
          parts.push_back(state.get(part));
        state.setParts(assemble, std::move(parts));
        return success();
      })
      .Case([&](DisassembleOp disassemble) {
        std::vector<Codes> parts = state.getParts(disassemble.getInput());
        for (auto [result, codes] :
             llvm::zip_equal(disassemble.getParts(), parts))
          state.set(result, std::move(codes));
        return success();
      })
      .Case<QuantizeOp, DequantizeOp, RelayoutOp>([&](auto typed) {
        state.setParts(typed, evaluate(typed, state));
        return success();
      })
      .Case([&](DotOp dot) { return evaluateDot(dot, state); })
      .Case([&](RaggedDotOp dot) { return evaluateRaggedDot(dot, state); })
      .Default(
          [&](Operation *other) { return evaluateStructureOp(other, state); });
}
