//===- ThreadsTest.cpp - Many threads on one language model ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "capi/Handles.h"

#include <gtest/gtest.h>

#include <numeric>
#include <thread>

using namespace scaleloom;

static constexpr int64_t kTokens = 24;

/// A prompt, and then a token at a time.
static std::vector<float> computeLogits(const SlModel *model,
                                        SlThreadPool *pool, int32_t firstToken,
                                        int64_t vocabulary) {
  auto context = create<SlContext>(slContextCreate, model, pool);
  std::vector<int32_t> tokens(kTokens);
  std::iota(tokens.begin(), tokens.end(), firstToken);
  std::vector<float> logits(kTokens * vocabulary);
  for (int64_t at = 0, count = kTokens - 3; at < kTokens;
       at += count, count = 1) {
    const int64_t shape[] = {count, vocabulary};
    const SlTensor input = {SL_I32, 1, shape, &tokens[at]},
                   output = {SL_F32, 2, shape, &logits[at * vocabulary]};
    throwIfError(slContextRun(context.get(), &input, 1, &output, 1));
  }
  return logits;
}

TEST(Threads, EachHasAContextOnOneModel) {
#ifndef __x86_64__
  GTEST_SKIP() << "the stored plan is for x86-64";
#endif
  auto plan = create<SlPlan>(slPlanOpenFile, SL_RELEASED "/0.1.0/llama.slp");
  auto shared = create<SlThreadPool>(slThreadPoolCreate, 3);
  auto model = create<SlModel>(slModelLoad, plan.get(), nullptr, 0,
                               shared.get(), nullptr);
  const int64_t vocabulary = slPlanGetResult(plan.get(), 0).shape[1];

  // They use no pool, the shared one, or one of their own.
  std::vector<float> logits[6];
  {
    std::vector<std::jthread> threads;
    threads.reserve(std::size(logits));
    for (int index = 0; index < std::ssize(logits); ++index)
      threads.emplace_back([&, index] {
        auto own = create<SlThreadPool>(slThreadPoolCreate, 8);
        SlThreadPool *pools[] = {nullptr, shared.get(), own.get()};
        logits[index] =
            computeLogits(model.get(), pools[index % 3], index % 2, vocabulary);
      });
  }
  EXPECT_NE(logits[0], logits[1]);
  for (int index = 2; index < std::ssize(logits); ++index)
    EXPECT_EQ(logits[index], logits[index % 2]);
}
