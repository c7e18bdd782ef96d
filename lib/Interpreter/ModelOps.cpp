//===- ModelOps.cpp - The nn dialect, in float64 --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A call is the whole sequence, so all that is left of a cache is its rounding.
//
//===----------------------------------------------------------------------===//

#include "Values.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

using Reals = std::vector<double>;

static Reals evaluate(nn::PositionsOp, const State &state) {
  Reals positions(state.getExtent());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

static Reals evaluate(nn::RMSNormOp op, const State &state) {
  Reals x = getValues(op.getInput(), state),
        weight = getValues(op.getWeight(), state);
  for (auto row = x.begin(); row != x.end(); row += std::ssize(weight)) {
    double mean = std::inner_product(row, row + std::ssize(weight), row, 0.0) /
                  double(weight.size());
    for (int64_t at = 0; at < std::ssize(weight); ++at)
      row[at] *=
          weight[at] / std::sqrt(mean + op.getEpsilon().convertToDouble());
  }
  return x;
}

static Reals evaluate(nn::RopeOp op, const State &state) {
  Reals x = getValues(op.getInput(), state),
        positions = getValues(op.getPositions(), state),
        frequencies = getValues(op.getFrequencies(), state);
  const Shape shape = state.getShape(op);
  forEachIndex({shape[0], shape[1], shape[2] / 2}, [&](ArrayRef<int64_t>
                                                           index) {
    double angle =
        roundTo(ElementType::F32, positions[index[0]] * frequencies[index[2]]);
    double *head = &x[flatten({index[0], index[1], 0}, shape)];
    double &a = head[op.getInterleaved() ? 2 * index[2] : index[2]];
    double &b =
        head[op.getInterleaved() ? 2 * index[2] + 1 : index[2] + shape[2] / 2];
    std::tie(a, b) = std::pair(a * std::cos(angle) - b * std::sin(angle),
                               b * std::cos(angle) + a * std::sin(angle));
  });
  return x;
}

static Reals evaluate(nn::AttentionOp op, const State &state) {
  auto getCached = [&](Value tensor) {
    Reals cached = getValues(tensor, state);
    for (double &value : cached)
      value = roundTo(getElementType(op.getCacheElementType()), value);
    return cached;
  };
  const Reals queries = getValues(op.getQueries(), state),
              keys = getCached(op.getKeys()),
              values = getCached(op.getValues());
  const Shape shape = state.getShape(op),
              keyShape = state.getShape(op.getKeys());
  Reals result(queries.size());
  forEachIndex({shape[0], shape[1]}, [&](ArrayRef<int64_t> index) {
    const int64_t token = index[0],
                  query = flatten({token, index[1], 0}, shape);
    auto locate = [&](int64_t back) {
      return flatten({token - back, index[1] * keyShape[1] / shape[1], 0},
                     keyShape);
    };
    Reals weights(
        std::min<uint64_t>(token + 1, op.getWindow().value_or(token + 1)));
    for (int64_t back = 0; back < std::ssize(weights); ++back)
      weights[back] =
          op.getScale().convertToDouble() *
          std::inner_product(&queries[query], &queries[query] + shape[2],
                             &keys[locate(back)], 0.0);
    double largest = *llvm::max_element(weights), total = 0;
    for (double &weight : weights)
      total += weight = std::exp(weight - largest);
    for (int64_t back = 0; back < std::ssize(weights); ++back)
      for (int64_t at = 0; at < shape[2]; ++at)
        result[query + at] += weights[back] / total * values[locate(back) + at];
  });
  return result;
}

LogicalResult interpreter::evaluateModelOp(Operation *op, State &state) {
  Reals values =
      TypeSwitch<Operation *, Reals>(op)
          .Case<nn::AttentionOp, nn::PositionsOp, nn::RMSNormOp, nn::RopeOp>(
              [&](auto typed) { return evaluate(typed, state); });
  Codes codes;
  for (double value : values)
    codes.push_back(encode(getElementType(op->getResult(0).getType()), value));
  state.set(op->getResult(0), std::move(codes));
  return success();
}
