//===- ViewTest.cpp - Views against moving the elements -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/View.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

using namespace scaleloom;
using Ints = std::vector<int64_t>;

static Ints listOffsets(const View &view) {
  Ints offsets = {0};
  for (const View::Dimension &dimension : view.getDimensions())
    for (const View::Run &run : dimension) {
      Ints next;
      for (int64_t offset : offsets)
        for (int64_t step = 0; step < run.size; ++step)
          next.push_back(offset + step * run.stride);
      offsets = next;
    }
  return offsets;
}

static Ints moveElements(const Ints &data, const Ints &from, const Ints &to,
                         const Ints &targets) {
  Ints result(std::reduce(to.begin(), to.end(), int64_t(1), std::multiplies()));
  for (int64_t at = 0; at < std::ssize(result); ++at) {
    Ints index(to.size());
    for (int64_t dim = std::ssize(to) - 1, rest = at; dim >= 0;
         rest /= to[dim--])
      index[dim] = rest % to[dim];
    int64_t source = 0;
    for (size_t dim = 0; dim < from.size(); ++dim)
      source = source * from[dim] + index[targets[dim]];
    result[at] = data[source];
  }
  return result;
}

TEST(View, RandomChainsAgreeWithMovingTheElements) {
  std::mt19937 engine(1);
  int numCompleted = 0;
  for (int chain = 0; chain < 2000; ++chain) {
    Ints factors = {2, 2, 2, 3}, data(24);
    std::iota(data.begin(), data.end(), 0);
    std::optional<View> view = View(Ints{24});
    for (int step = 0; step < 3; ++step) {
      Ints from(3, 1), targets = {0, 1, 2, 3}, to(4);
      for (int64_t factor : factors)
        from[engine() % 3] *= factor;
      if (!(view = view->reshape(from)))
        break;
      std::ranges::shuffle(targets, engine);
      factors.push_back(int64_t(1 + engine() % 2));
      for (size_t dim = 0; dim < 4; ++dim)
        to[targets[dim]] = dim < 3 ? from[dim] : factors.back();
      view = view->broadcast(to, targets);
      data = moveElements(data, from, to, targets);
      ASSERT_EQ(listOffsets(*view), data);
      ASSERT_EQ(view->getShape(), to);
    }
    numCompleted += view.has_value();
  }
  EXPECT_GT(numCompleted, 500);
}

TEST(View, TellsRepeatingFromTiling) {
  auto getRepeat = [](const Ints &shape, const Ints &targets) {
    auto view = View(Ints{2, 3}).broadcast(shape, targets).reshape(Ints{2, 12});
    return view ? view->getRepeat(1) : 0;
  };
  EXPECT_EQ(getRepeat({2, 3, 4}, {0, 1}), 4);
  EXPECT_EQ(getRepeat({2, 4, 3}, {0, 2}), 1);
}
