//===- ReplayTest.cpp - The graphs that a context keeps -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fake.h"
#include "capi/Handles.h"
#include "core/GraphCache.h"

#include <gtest/gtest.h>

using namespace scaleloom;

namespace {

/// The model has 256 tokens and a context of 4.
class Replay : public testing::Test {
protected:
  /// The tensors of one call.
  struct Call {
    HostTensor logits;
    std::vector<SlTensor> tensors;
    std::vector<Handle<SlBuffer>> buffers;
  };

  void SetUp() override {
    auto plan = create<SlPlan>(slPlanOpenFile, SL_TEST_MODEL);
    device = create<SlDevice>(slDeviceOpen, "cuda", 0);
    model =
        create<SlModel>(slModelLoad, plan.get(), nullptr, 0, nullptr, nullptr);
    context = create<SlContext>(slContextCreate, model.get(), nullptr);
  }

  void TearDown() override {
    context.reset();
    EXPECT_EQ(counters.liveGraphs, 0);
    EXPECT_EQ(counters.depth, 0);
  }

  Call prepare(const std::vector<uint8_t> &tokens) {
    const int64_t count = std::ssize(tokens);
    HostTensor input = {
        ElementType::I32, {count}, std::vector<uint8_t>(4 * count)};
    for (int64_t at = 0; at < count; ++at)
      input.data[4 * at] = tokens[at];
    Call call = {
        {ElementType::F32, {count, 256}, std::vector<uint8_t>(1024 * count)},
        {},
        {}};
    call.tensors = {getView(input), getView(call.logits)};
    call.buffers = upload(device.get(), call.tensors);
    return call;
  }

  void queue(const Call &call) {
    throwIfError(
        slContextRun(context.get(), &call.tensors[0], 1, &call.tensors[1], 1));
  }

  std::vector<uint8_t> run(Call &call) {
    queue(call);
    throwIfError(slContextWait(context.get()));
    SlTensor host = getView(call.logits);
    throwIfError(slBufferDownload(call.buffers[1].get(), &host));
    return call.logits.data;
  }

  std::vector<uint8_t> runFromStart(Call &call) {
    throwIfError(slContextRewind(context.get(), 0));
    return run(call);
  }

  const fake::Counters &counters = fake::getCounters();
  Handle<SlDevice> device;
  Handle<SlModel> model;
  Handle<SlContext> context;
};

} // namespace

TEST_F(Replay, ATokenIsOneLaunchOfOneGraphOnAnyStream) {
  Call call = prepare({7});
  const std::vector<uint8_t> first = run(call);
  const fake::Counters before = counters;
  int stream = 0;
  throwIfError(slContextSetStream(context.get(), &stream));
  queue(call);
  EXPECT_EQ(counters.lastStream, &stream);
  EXPECT_EQ(counters.graphLaunches, before.graphLaunches + 1);
  EXPECT_EQ(counters.kernelLaunches, before.kernelLaunches);
  EXPECT_EQ(counters.captures, before.captures);
  EXPECT_EQ(counters.allocations, before.allocations);
  EXPECT_EQ(counters.waits, before.waits);
  EXPECT_EQ(runFromStart(call), first);
}

TEST_F(Replay, TokensInNewTensorsShareAGraph) {
  std::vector<Call> calls;
  std::vector<std::vector<uint8_t>> got;
  const int captures = counters.captures, launches = counters.graphLaunches;
  for (uint8_t token : {7, 200, 7, 31})
    got.push_back(run(calls.emplace_back(prepare({token}))));
  EXPECT_EQ(counters.captures, captures + 2);
  EXPECT_EQ(counters.graphLaunches, launches + 4);

  setenv("SCALELOOM_GRAPHS", "0", /*replace=*/1);
  context = create<SlContext>(slContextCreate, model.get(), nullptr);
  unsetenv("SCALELOOM_GRAPHS");
  for (size_t index = 0; index < calls.size(); ++index)
    EXPECT_EQ(run(calls[index]), got[index]);
  EXPECT_EQ(counters.graphLaunches, launches + 4);
}

TEST_F(Replay, EachExtentHasAGraphOfItsOwn) {
  Call call = prepare({7, 200, 31});
  const std::vector<uint8_t> expected = runFromStart(call);
  const int captures = counters.captures;
  int64_t tokens[] = {0}, logits[] = {0, 256};
  call.tensors[0].shape = tokens;
  call.tensors[1].shape = logits;
  for (int64_t count : {2, 2, 3, 2}) {
    tokens[0] = logits[0] = count;
    EXPECT_EQ(runFromStart(call), expected);
    EXPECT_EQ(slContextGetPosition(context.get()), count);
  }
  EXPECT_EQ(counters.captures, captures + 2);
}

TEST_F(Replay, OnlyTheLatestGraphsAreKept) {
  std::vector<Call> calls;
  for (uint8_t token = 0; token < GraphCache::kCapacity + 2; ++token) {
    Call &call = calls.emplace_back(prepare({token}));
    const std::vector<uint8_t> expected = runFromStart(call);
    EXPECT_EQ(runFromStart(call), expected);
  }
  EXPECT_EQ(counters.liveGraphs, int(GraphCache::kCapacity));
}

TEST_F(Replay, WithNoGraphTheKernelsStillRun) {
  Call call = prepare({7});
  setenv("FAKE_NO_GRAPHS", "1", /*replace=*/1);
  const std::vector<uint8_t> got = run(call);
  unsetenv("FAKE_NO_GRAPHS");
  EXPECT_EQ(slContextGetPosition(context.get()), 1);
  const char *warning = slModelTakeWarning(model.get());
  ASSERT_NE(warning, nullptr);
  EXPECT_TRUE(std::string_view(warning).starts_with("launching kernels one"));

  context = create<SlContext>(slContextCreate, model.get(), nullptr);
  EXPECT_EQ(run(call), got);
  EXPECT_EQ(slModelTakeWarning(model.get()), nullptr);
}
