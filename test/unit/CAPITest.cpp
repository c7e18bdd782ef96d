//===- CAPITest.cpp - The C API, on the plan of the C example -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "capi/Handles.h"
#include "support/File.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <thread>

using namespace scaleloom;

static std::atomic<int64_t> numAllocations = 0;

void *operator new(size_t size) {
  ++numAllocations;
  return std::malloc(size);
}
void operator delete(void *pointer) noexcept { std::free(pointer); }
void operator delete(void *pointer, size_t) noexcept { std::free(pointer); }

static std::string takeMessage(SlError *error) {
  return slErrorGetMessage(Handle<SlError>(error).get());
}

namespace {
/// Results are `sum(x)` and `-sum(x) / 2`.
class CAPI : public testing::Test {
protected:
  CAPI() {
    std::vector<int8_t> codes(64, 2);
    std::vector<float> scales = {0.5F, -0.25F};
    int64_t codeShape[] = {2, 32}, scaleShape[] = {2, 1};
    SlTensor weights[] = {{SL_I8, 2, codeShape, codes.data()},
                          {SL_F32, 2, scaleShape, scales.data()}};
    // The plan and the caller's weights are gone before the first call.
    auto plan = create<SlPlan>(slPlanOpenFile, SL_TEST_PLAN);
    model = create<SlModel>(slModelLoad, plan.get(), weights, 2, pool.get(),
                            nullptr);
    context = create<SlContext>(slContextCreate, model.get(), pool.get());
    std::ranges::fill(codes, 0);
  }

  static SlError *run(SlContext *with, int64_t rows, float *x, float *y) {
    int64_t inputShape[] = {rows, 32}, outputShape[] = {rows, 2};
    SlTensor input = {SL_F32, 2, inputShape, x},
             output = {SL_F32, 2, outputShape, y};
    return slContextRun(with, &input, 1, &output, 1);
  }

  Handle<SlThreadPool> pool = create<SlThreadPool>(slThreadPoolCreate, 2);
  Handle<SlModel> model;
  Handle<SlContext> context;
  std::vector<float> x = std::vector<float>(size_t(65) * 32, 1);
  std::vector<float> y = std::vector<float>(size_t(65) * 2, 7);
};
} // namespace

TEST_F(CAPI, WritesItsOutputAndNothingElse) {
  model.reset();
  pool.reset();
  ASSERT_EQ(takeMessage(run(context.get(), 3, x.data(), y.data())), "");
  EXPECT_EQ(std::vector(y.begin(), y.begin() + 7),
            std::vector<float>({32, -16, 32, -16, 32, -16, 7}));
}

TEST_F(CAPI, ACallAllocatesNothing) {
  int64_t before = numAllocations;
  SlError *error = run(context.get(), 64, x.data(), y.data());
  EXPECT_EQ(numAllocations, before);
  EXPECT_EQ(error, nullptr);
}

TEST_F(CAPI, BadTensorsLeaveTheContextUsable) {
  EXPECT_EQ(takeMessage(run(context.get(), 65, x.data(), y.data())),
            "argument 0 has shape [65, 32], but its dynamic extent may be at "
            "most 64; compile with a larger --max-m");
  EXPECT_EQ(takeMessage(run(context.get(), 1, nullptr, y.data())),
            "argument 0 has no data");
  EXPECT_EQ(takeMessage(run(context.get(), 1, x.data(), &x[31])),
            "result 0 overlaps argument 0");
  EXPECT_EQ(takeMessage(slContextRun(context.get(), nullptr, 0, nullptr, 0)),
            "the plan takes 1 inputs beside its weights, but got 0");
  EXPECT_EQ(takeMessage(run(nullptr, 1, x.data(), y.data())),
            "'context' is null");
  EXPECT_EQ(y[0], 7);
  ASSERT_EQ(takeMessage(run(context.get(), 1, x.data(), y.data())), "");
  EXPECT_EQ(y[0], 32);
}

TEST_F(CAPI, IgnoresTheHostsRoundingMode) {
  std::fill_n(x.begin() + 1, 31, 0x1p-40F);
  std::fesetround(FE_UPWARD);
  SlError *error = run(context.get(), 1, x.data(), y.data());
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(error, nullptr);
  EXPECT_EQ(y[0], 1);
}

TEST_F(CAPI, ThreadsShareAModel) {
  auto work = [&](float value) {
    auto own = create<SlContext>(slContextCreate, model.get(), pool.get());
    std::vector<float> input(x.size(), value), output(y.size());
    for (int call = 0; call < 200; ++call) {
      throwIfError(run(own.get(), 64, input.data(), output.data()));
      ASSERT_EQ(output[126], 32 * value);
    }
  };
  std::jthread first(work, 1), second(work, 3);
}

TEST(Plan, EveryDamagedByteAndEveryTruncationIsRefused) {
  std::vector<uint8_t> bytes = readFile(SL_TEST_PLAN);
  auto open = [&](size_t size) {
    SlPlan *plan = nullptr;
    std::string message =
        takeMessage(slPlanOpenMemory(bytes.data(), size, &plan));
    slPlanDestroy(plan);
    return message;
  };
  ASSERT_EQ(open(bytes.size()), "");
  for (size_t at = 0; at < bytes.size(); ++at) {
    ASSERT_NE(open(at), "") << at;
    bytes[at] ^= 1;
    ASSERT_NE(open(bytes.size()), "") << at;
    bytes[at] ^= 1;
  }
}
