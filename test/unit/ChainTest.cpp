//===- ChainTest.cpp - Absorbing chains, against moving every element -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Chain.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

using namespace scaleloom;

using Sizes = std::vector<int64_t>;

static int64_t count(const Sizes &shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t(1), std::multiplies());
}

namespace {

/// Applies a chain to a tensor whose elements are their own first positions.
class Tracer {
public:
  static constexpr int64_t kPadding = -1;

  explicit Tracer(const Sizes &shape) : shape(shape), origins(count(shape)) {
    std::iota(origins.begin(), origins.end(), 0);
  }

  Tracer &reshape(const Sizes &result) {
    shape = result;
    return *this;
  }

  Tracer &transpose(const Sizes &order) {
    Sizes result, targets(order.size());
    for (int64_t dim : order) {
      targets[dim] = std::ssize(result);
      result.push_back(shape[dim]);
    }
    return move(Movement::broadcast(shape, result, targets), result,
                [&](const Sizes &at, size_t dim) { return at[targets[dim]]; });
  }

  Tracer &slice(const Sizes &result, const Sizes &starts, const Sizes &steps) {
    return move(Movement::slice(shape, result, starts, steps), result,
                [&](const Sizes &at, size_t dim) {
                  return starts[dim] + at[dim] * steps[dim];
                });
  }

  Tracer &pad(const Sizes &result, const Sizes &low) {
    return move(
        Movement::pad(shape, result, low), result,
        [&](const Sizes &at, size_t dim) { return at[dim] - low[dim]; });
  }

  /// Reads the tensor as scales, and checks any window at the chain's start.
  Absorption absorb(const Layout &layout, ScaleShape scales) const {
    Absorption absorption = absorbChain(layout, scales, chain).back();
    const auto *window = std::get_if<Window>(&absorption);
    if (!window)
      return absorption;
    auto locate = [&](const Layout &order, int64_t at) {
      auto [batch, rows, columns] = scales;
      return at / columns / rows * order.getSize(rows, columns) +
             Addressing(order, rows, columns)
                 .getOffset(at / columns % rows, at % columns);
    };
    EXPECT_EQ(window->size, scales.batch * window->layout.getSize(
                                               scales.rows, scales.columns));
    EXPECT_LE(window->offset + window->size, chain.back().sourceSize);
    int64_t wrong = 0;
    for (int64_t at = 0; at < scales.batch * scales.rows * scales.columns; ++at)
      wrong += origins[locate(layout, at)] !=
               window->offset + locate(window->layout, at);
    EXPECT_EQ(wrong, 0) << window->layout.toString();
    return absorption;
  }

  std::string absorbToText(const Layout &layout, ScaleShape scales) const {
    Absorption absorption = absorb(layout, scales);
    const auto *window = std::get_if<Window>(&absorption);
    return window ? window->layout.toString()
                  : std::string(describe(std::get<ChainObstacle>(absorption)));
  }

  Sizes shape;

private:
  Tracer &move(const Movement &movement, const Sizes &result, auto getSource) {
    chain.insert(chain.begin(), movement);
    Sizes moved, at(result.size());
    for (int64_t left = count(result); left > 0; --left) {
      int64_t position = 0;
      bool isInside = true;
      for (size_t dim = 0; dim < shape.size(); ++dim) {
        int64_t from = getSource(at, dim);
        isInside &= from >= 0 && from < shape[dim];
        position = position * shape[dim] + from;
      }
      moved.push_back(isInside ? origins[position] : kPadding);
      for (size_t dim = at.size(); dim-- > 0 && ++at[dim] == result[dim];)
        at[dim] = 0;
    }
    origins = moved;
    return reshape(result);
  }

  Sizes origins;
  std::vector<Movement> chain;
};

struct Random {
  int64_t below(int64_t limit) { return int64_t(engine() % limit); }

  Sizes factor(int64_t size, size_t rank) {
    Sizes shape(rank, 1);
    for (int64_t prime = 2; size > 1; ++prime)
      for (; size % prime == 0; size /= prime)
        shape[below(int64_t(rank))] *= prime;
    return shape;
  }

  Sizes shuffle(size_t rank) {
    Sizes order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, engine);
    return order;
  }

  std::mt19937_64 engine{41201};
};

} // namespace

static const char *const kSwizzled = "r/128, c/4, r%32, r/32%4, c%4";

static Tracer unswizzle(int64_t batch, int64_t rows, int64_t columns) {
  return Tracer({batch, rows / 128, columns / 4, 32, 4, 4})
      .transpose({0, 1, 4, 3, 2, 5})
      .reshape({batch, rows, columns});
}

TEST(Chain, FindsTheSwizzleAtEveryRaggedSize) {
  for (int64_t batch : {1, 3})
    for (int64_t rows : {2, 31, 33, 100, 128, 130, 384})
      for (int64_t columns : {1, 3, 4, 7, 12}) {
        Tracer tracer =
            unswizzle(batch, (rows + 127) / 128 * 128, (columns + 3) / 4 * 4);
        tracer.slice({batch, rows, columns}, {0, 0, 0}, {1, 1, 1});
        EXPECT_EQ(tracer.absorbToText({}, {batch, rows, columns}), kSwizzled);
      }
}

TEST(Chain, SeesThroughPadAndSwizzle) {
  Tracer tracer({130, 7});
  tracer.pad({256, 8}, {0, 0})
      .reshape({2, 4, 32, 2, 4})
      .transpose({0, 3, 2, 1, 4});
  EXPECT_EQ(tracer.absorbToText(Layout::getSwizzled128x4(), {1, 130, 7}),
            "r, c");
  EXPECT_EQ(tracer.absorbToText(Layout::getSwizzled128x4(), {1, 130, 8}),
            describe(ChainObstacle::ReadsPadding));
}

TEST(Chain, TheSwizzleIsNotItsOwnInverse) {
  Tracer tracer({1, 4, 32, 1, 4});
  tracer.transpose({0, 3, 2, 1, 4});
  EXPECT_EQ(tracer.absorbToText({}, {1, 128, 4}), "r%4, r/4, c");
}

TEST(Chain, GapsBecomePadding) {
  EXPECT_EQ(Tracer({130, 8})
                .slice({130, 7}, {0, 0}, {1, 1})
                .absorbToText({}, {1, 130, 7}),
            "c/8, r, c%8");
  EXPECT_EQ(
      Tracer({6, 8}).slice({6, 4}, {0, 0}, {1, 2}).absorbToText({}, {1, 6, 4}),
      "c/8, r, c%4, c/4%2");
}

TEST(Chain, WholeTilesAreAWindow) {
  Tracer tracer = unswizzle(1, 384, 12);
  tracer.slice({1, 130, 12}, {0, 128, 0}, {1, 1, 1});
  auto window = std::get<Window>(tracer.absorb({}, {1, 130, 12}));
  EXPECT_EQ(window.layout, Layout::getSwizzled128x4());
  EXPECT_EQ(window.offset, 128 * 12);
}

TEST(Chain, RandomChainsKeepEveryScale) {
  Random random;
  const std::array sizes = {24, 64, 72, 130 * 7, 512, 1024, 384 * 12};
  int absorbed = 0;
  for (int round = 0; round < 20000; ++round) {
    Tracer tracer({sizes[random.below(round % 20 ? 3 : std::ssize(sizes))]});
    for (int64_t step = random.below(3); step >= 0; --step) {
      size_t rank = 2 + random.below(3);
      tracer.reshape(random.factor(count(tracer.shape), rank));
      Sizes result = tracer.shape, starts(rank), steps(rank, 1);
      int64_t dim = random.below(int64_t(rank)), size = result[dim];
      if (int64_t kind = random.below(4); kind == 0) {
        starts[dim] = random.below(2) * random.below(size);
        steps[dim] = 1 + random.below(2);
        result[dim] =
            1 + random.below((size - starts[dim] - 1) / steps[dim] + 1);
        tracer.slice(result, starts, steps);
      } else if (kind == 1) {
        starts[dim] = random.below(2);
        result[dim] += starts[dim] + random.below(3);
        tracer.pad(result, starts);
      } else {
        tracer.transpose(random.shuffle(rank));
      }
    }
    // Tiles of 4x2, with the last ones partly filled.
    std::string error;
    bool isTiled = count(tracer.shape) % 8 == 0 && random.below(2);
    Sizes shape = random.factor(count(tracer.shape) / (isTiled ? 8 : 1), 3);
    if (isTiled)
      shape = {shape[0], shape[1] * 4 - random.below(4),
               shape[2] * 2 - random.below(2)};
    Layout layout = *Layout::parse(
        isTiled ? "r/4, c/2, r%2, r/2%2, c%2" : "row_major", error);
    absorbed += std::holds_alternative<Window>(
        tracer.absorb(layout, {shape[0], shape[1], shape[2]}));
    ASSERT_FALSE(HasFailure()) << "round " << round;
  }
  EXPECT_GT(absorbed, 5000);
}

TEST(Chain, AnyShuffleCancelsAgainstItsInverse) {
  Random random;
  for (int round = 0; round < 1000; ++round) {
    Tracer tracer({18, 20});
    std::vector<std::pair<Sizes, Sizes>> inverses;
    for (int64_t step = random.below(4); step >= 0; --step) {
      Sizes order = random.shuffle(3), inverse(3);
      for (int64_t dim = 0; dim < 3; ++dim)
        inverse[order[dim]] = dim;
      tracer.reshape(random.factor(360, 3)).transpose(order);
      inverses.emplace_back(tracer.shape, inverse);
    }
    for (; !inverses.empty(); inverses.pop_back())
      tracer.reshape(inverses.back().first).transpose(inverses.back().second);
    ASSERT_EQ(tracer.absorbToText({}, {1, 18, 20}), "r, c") << round;
  }
}
