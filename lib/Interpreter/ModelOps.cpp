//===- ModelOps.cpp - The nn dialect, in float64 --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The interpreter runs a whole sequence in one call, so it keeps no KV cache.
// It only rounds keys and values as the cache's type would.
//
//===----------------------------------------------------------------------===//

#include "Values.h"
#include "scaleloom/Dialect/NN/IR/Cache.h"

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
  const int64_t pairs = std::ssize(frequencies);
  forEachIndex({shape[0], shape[1], pairs}, [&](ArrayRef<int64_t> index) {
    double angle =
        roundTo(ElementType::F32, positions[index[0]] * frequencies[index[2]]);
    double *head = &x[flatten({index[0], index[1], 0}, shape)];
    double &a = head[op.getInterleaved() ? 2 * index[2] : index[2]];
    double &b = head[op.getInterleaved() ? 2 * index[2] + 1 : index[2] + pairs];
    std::tie(a, b) = std::pair(a * std::cos(angle) - b * std::sin(angle),
                               b * std::cos(angle) + a * std::sin(angle));
  });
  return x;
}

/// One key or value, as an 8-bit cache holds it.
static void roundToCodes(MutableArrayRef<double> head, ElementType element,
                         FloatAttr givenScale) {
  if (!llvm::all_of(head, [](double x) { return std::isfinite(x); }))
    return llvm::fill(head, NAN);
  double largest = 0;
  for (double value : head)
    largest = std::max(largest, std::abs(value));
  const double most = getMax(element),
               scale = givenScale && element == ElementType::E4M3
                           ? givenScale.getValueAsDouble()
                           : roundTo(ElementType::F32, largest / most);
  for (double &value : head) {
    const double ratio = scale ? roundTo(ElementType::F32, value / scale) : 0;
    value = scale * roundTo(element, std::clamp(ratio, -most, most));
  }
}

static Reals evaluate(nn::AttentionOp op, const State &state) {
  const Format format = nn::getCacheFormat(op.getCache());
  auto getCached = [&](Value tensor, FloatAttr scale) {
    Reals cached = getValues(tensor, state);
    const size_t size = op.getType().getDimSize(2);
    if (format.levels.empty())
      for (double &value : cached)
        value = roundTo(format.element, value);
    else
      for (size_t first = 0; first < cached.size(); first += size)
        roundToCodes({&cached[first], size}, format.element, scale);
    return cached;
  };
  const Reals queries = getValues(op.getQueries(), state),
              keys = getCached(op.getKeys(), op.getKeyScaleAttr()),
              values = getCached(op.getValues(), op.getValueScaleAttr()),
              sinks = op.getSinks() ? getValues(op.getSinks(), state) : Reals();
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
    if (!sinks.empty())
      total += std::exp(sinks[index[1]] - largest);
    for (int64_t back = 0; back < std::ssize(weights); ++back)
      for (int64_t at = 0; at < shape[2]; ++at)
        result[query + at] += weights[back] / total * values[locate(back) + at];
  });
  return result;
}

static double getSigmoid(double x) { return 1 / (1 + std::exp(-x)); }

static Reals evaluate(nn::CausalConvOp op, const State &state) {
  const Reals x = getValues(op.getInput(), state),
              weight = getValues(op.getWeight(), state);
  const Shape shape = state.getShape(op), taps = state.getShape(op.getWeight());
  Reals result;
  forEachIndex(shape, [&](ArrayRef<int64_t> index) {
    double sum = 0;
    for (int64_t back = 0; back < std::min(taps[1], index[0] + 1); ++back)
      sum += x[flatten({index[0] - back, index[1]}, shape)] *
             weight[flatten({index[1], taps[1] - 1 - back}, taps)];
    result.push_back(sum * getSigmoid(sum));
  });
  return result;
}

static Reals evaluate(nn::DeltaRuleOp op, const State &state) {
  const Reals x = getValues(op.getInput(), state),
              decays = getValues(op.getDecay(), state),
              rates = getValues(op.getRate(), state);
  const Shape shape = state.getShape(op), rows = state.getShape(op.getInput());
  const int64_t keyHeads = int64_t(op.getKeyHeads()), size = op.getKeySize();
  auto multiply = [](const Reals &a, const Reals &b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  auto getUnit = [&](int64_t token, int64_t number) {
    const double *first = &x[flatten({token, number * size}, rows)];
    Reals head(first, first + size);
    const double length = std::sqrt(multiply(head, head) + 1e-6);
    for (double &element : head)
      element /= length;
    return head;
  };

  Reals result(llvm::product_of(shape));
  // Each column of a head's matrix evolves on its own.
  forEachIndex({shape[1], shape[2]}, [&](ArrayRef<int64_t> index) {
    const int64_t keyHead =
        op.getTiled() ? index[0] % keyHeads : index[0] * keyHeads / shape[1];
    Reals column(size);
    for (int64_t token = 0; token < shape[0]; ++token) {
      const Reals key = getUnit(token, keyHeads + keyHead);
      const int64_t head = token * shape[1] + index[0];
      for (double &element : column)
        element *= std::exp(decays[head]);
      const double value = x[flatten({token, 2 * keyHeads * size}, rows) +
                             flatten(index, {shape[1], shape[2]})],
                   change = rates[head] * (value - multiply(key, column));
      for (int64_t at = 0; at < size; ++at)
        column[at] += key[at] * change;
      result[head * shape[2] + index[1]] =
          multiply(getUnit(token, keyHead), column) / std::sqrt(double(size));
    }
  });
  return result;
}

/// The positions of `keys`, best first.
static SmallVector<int64_t> rankKeys(const Reals &keys) {
  auto order = llvm::to_vector(llvm::seq(std::ssize(keys)));
  auto isBetter = [&](int64_t a, int64_t b) {
    return std::isnan(keys[b]) ? !std::isnan(keys[a]) : keys[a] > keys[b];
  };
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return isBetter(a, b) || (!isBetter(b, a) && a < b);
  });
  return order;
}

/// The experts of one token that may be chosen, best first.
static SmallVector<int64_t> rankExperts(nn::ChooseExpertsOp op,
                                        const Reals &keys) {
  SmallVector<int64_t> experts = rankKeys(keys);
  if (!op.getGroups())
    return experts;
  const int64_t size = std::ssize(keys) / int64_t(*op.getGroups());
  Reals merits;
  for (auto first = keys.begin(); first != keys.end(); first += size) {
    const SmallVector<int64_t> best = rankKeys(Reals(first, first + size));
    merits.push_back(first[best[0]] + first[best[1]]);
  }
  SmallVector<int64_t> kept = rankKeys(merits);
  kept.truncate(*op.getTopGroups());
  llvm::erase_if(experts, [&](int64_t expert) {
    return !llvm::is_contained(kept, expert / size);
  });
  return experts;
}

/// The ids, and the weights.
static std::pair<Reals, Reals> chooseExperts(nn::ChooseExpertsOp op,
                                             const State &state) {
  const Reals logits = getValues(op.getLogits(), state);
  const int64_t count = op.getLogits().getType().getDimSize(1);
  const Reals bias =
      op.getBias() ? getValues(op.getBias(), state) : Reals(count);
  Reals ids, weights;
  for (auto row = logits.begin(); row != logits.end(); row += count) {
    const double largest = *std::max_element(row, row + count);
    Reals scores(row, row + count), keys = scores;
    for (double &score : scores)
      score = op.getSigmoid() ? getSigmoid(score) : std::exp(score - largest);
    const double total = op.getSigmoid() ? 1 : llvm::sum_of(scores);
    // Without a bias or groups, rank by the logits: they are in the same order
    // as the scores, and never saturate into ties.
    if (op.getBias() || op.getGroups())
      for (int64_t expert = 0; expert < count; ++expert)
        keys[expert] = scores[expert] / total + bias[expert];

    SmallVector<int64_t> chosen = rankExperts(op, keys);
    chosen.truncate(op.getIds().getType().getDimSize(1));
    double divisor = op.getNormalize() ? 1e-20 : total;
    for (int64_t expert : chosen)
      divisor += op.getNormalize() ? scores[expert] : 0;
    for (int64_t expert : chosen) {
      ids.push_back(double(expert));
      weights.push_back(
          scores[expert] / divisor *
          op.getScale().value_or(APFloat(1.0F)).convertToDouble());
    }
  }
  return {ids, weights};
}

static void setValues(Value result, const Reals &values, State &state) {
  Codes codes;
  for (double value : values)
    codes.push_back(encode(getElementType(result.getType()), value));
  state.set(result, std::move(codes));
}

LogicalResult interpreter::evaluateModelOp(Operation *op, State &state) {
  TypeSwitch<Operation *>(op)
      .Case([&](nn::ChooseExpertsOp choice) {
        const auto [ids, weights] = chooseExperts(choice, state);
        setValues(choice.getIds(), ids, state);
        setValues(choice.getWeights(), weights, state);
      })
      .Case<nn::AttentionOp, nn::CausalConvOp, nn::DeltaRuleOp, nn::PositionsOp,
            nn::RMSNormOp, nn::RopeOp>(
          [&](auto typed) { setValues(typed, evaluate(typed, state), state); });
  return success();
}
