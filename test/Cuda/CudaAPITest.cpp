//===- CudaAPITest.cpp - The C API on the doubles of CUDA and cuDNN -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fake.h"
#include "capi/Devices.h"
#include "capi/Handles.h"
#include "weights/GgmlStorage.h"

#include <gtest/gtest.h>

#include <thread>

using namespace scaleloom;

namespace {
/// Row `r` of the activations has the scale 2^(r % 3), and weight `n` has 2^n.
class CudaAPI : public testing::Test {
protected:
  void SetUp() override {
    plan = create<SlPlan>(slPlanOpenFile, SL_TEST_PLAN);
    device = create<SlDevice>(slDeviceOpen, "cuda", 0);
    HostTensor codes = getOnes(4);
    HostTensor scales = {ElementType::E8M0, {4, 1}, {127, 128, 129, 130}};
    std::array weights = {getView(codes), getView(scales)};
    SlLoadOptions options = {sizeof options, nullptr, nullptr, device.get(),
                             nullptr};
    model = create<SlModel>(slModelLoadWithOptions, plan.get(), weights.data(),
                            weights.size(), &options);
    context = create<SlContext>(slContextCreate, model.get(), nullptr);
  }

  void TearDown() override {
    // In the order that would fail if nothing kept its sources alive.
    device.reset();
    plan.reset();
    model.reset();
    context.reset();
    buffers.clear();
    EXPECT_EQ(fake::getCounters().liveAllocations, 0);
    EXPECT_EQ(fake::getCounters().depth, 0);
  }

  static HostTensor getOnes(int64_t rows) {
    return {
        ElementType::E4M3, {rows, 32}, std::vector<uint8_t>(rows * 32, 0x38)};
  }

  void upload(int64_t rows) {
    HostTensor codes = getOnes(rows),
               scales = {ElementType::E8M0, {rows, 1}, {}};
    for (int64_t row = 0; row < rows; ++row)
      scales.data.push_back(uint8_t(127 + row % 3));
    result = {ElementType::F32, {rows, 4}, std::vector<uint8_t>(rows * 16)};
    buffers.clear();
    tensors.clear();
    for (SlTensor host : {getView(codes), getView(scales), getView(result)}) {
      buffers.push_back(create<SlBuffer>(slBufferUpload, device.get(), &host));
      tensors.push_back(slBufferGetTensor(buffers.back().get()));
    }
  }

  std::string run() {
    Handle<SlError> error(
        slContextRun(context.get(), tensors.data(), 2, &tensors[2], 1));
    return slErrorGetMessage(error.get());
  }

  void expectResult() {
    SlTensor host = getView(result);
    throwIfError(slContextWait(context.get()));
    throwIfError(slBufferDownload(buffers[2].get(), &host));
    for (int64_t at = 0; at < result.shape[0] * 4; ++at)
      ASSERT_EQ(decode(ElementType::F32, loadCode(result.data.data(), at, 4)),
                32 << (at / 4 % 3 + at % 4));
  }

  Handle<SlPlan> plan;
  Handle<SlDevice> device;
  Handle<SlModel> model;
  Handle<SlContext> context;
  std::vector<Handle<SlBuffer>> buffers;
  std::vector<SlTensor> tensors;
  HostTensor result;
};
} // namespace

TEST_F(CudaAPI, ACallUsesTheStreamAndNeitherAllocatesNorWaits) {
  int stream = 0;
  throwIfError(slContextSetStream(context.get(), &stream));
  upload(200);
  fake::Counters before = fake::getCounters();
  EXPECT_EQ(run(), "");
  int descriptors = fake::getCounters().descriptors;
  EXPECT_EQ(run(), "");
  const fake::Counters &after = fake::getCounters();
  EXPECT_EQ(after.executions, before.executions + 2);
  EXPECT_EQ(after.lastStream, &stream);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_EQ(after.waits, before.waits);
  EXPECT_EQ(after.plans, before.plans);
  EXPECT_EQ(after.descriptors, descriptors);
  expectResult();
}

TEST_F(CudaAPI, EachShapeIsPlannedOnceForAllContexts) {
  int plans = fake::getCounters().plans;
  throwIfError(slContextPrepare(context.get(), 5));
  EXPECT_EQ(fake::getCounters().plans, plans + 1);
  for (int64_t rows : {5, 129, 0, 5, 200, 129}) {
    upload(rows);
    EXPECT_EQ(run(), "");
    expectResult();
    if (rows == 0)
      context = create<SlContext>(slContextCreate, model.get(), nullptr);
  }
  EXPECT_EQ(fake::getCounters().plans, plans + 2);
  EXPECT_THROW(throwIfError(slContextPrepare(context.get(), 201)), Error);
}

TEST_F(CudaAPI, ContextsTakeTurnsOnAPlan) {
  upload(3);
  EXPECT_EQ(run(), "");
  auto other = create<SlContext>(slContextCreate, model.get(), nullptr);
  auto runOther = [&] {
    throwIfError(slContextRun(other.get(), tensors.data(), 2, &tensors[2], 1));
  };
  runOther();
  setenv("FAKE_RUN_MILLISECONDS", "50", /*replace=*/1);
  std::thread thread(runOther);
  EXPECT_EQ(run(), "");
  thread.join();
  unsetenv("FAKE_RUN_MILLISECONDS");
  EXPECT_EQ(fake::getCounters().overlaps, 0);
  expectResult();
}

TEST_F(CudaAPI, APlanThatAskedForCudnnHasNoBackup) {
  upload(3);
  setenv("FAKE_GOOD_PLANS", "0", /*replace=*/1);
  EXPECT_TRUE(run().starts_with("cuDNN has no engine for"));
  unsetenv("FAKE_GOOD_PLANS");
  EXPECT_EQ(slModelTakeWarning(model.get()), nullptr);
}

TEST_F(CudaAPI, BadPointersAreRefusedBeforeAnyWork) {
  upload(3);
  int executions = fake::getCounters().executions;
  void *good = tensors[0].data;
  tensors[0].data = static_cast<char *>(good) + 8;
  EXPECT_EQ(run(), "argument 0 is not aligned to 16 bytes");
  alignas(16) std::array<uint8_t, 96> host = {};
  tensors[0].data = host.data();
  EXPECT_EQ(run(), "argument 0 is not in memory that the GPU can reach");
  EXPECT_EQ(fake::getCounters().executions, executions);
  tensors[0].data = good;
  EXPECT_EQ(run(), "");
  expectResult();
}

TEST_F(CudaAPI, NibblesSurviveARoundTrip) {
  HostTensor sent = {ElementType::E2M1, {5}, {1, 15, 2, 0, 9}};
  HostTensor received = {ElementType::E2M1, {5}, std::vector<uint8_t>(5)};
  SlTensor from = getView(sent), to = getView(received);
  auto buffer = create<SlBuffer>(slBufferUpload, device.get(), &from);
  throwIfError(slBufferDownload(buffer.get(), &to));
  EXPECT_EQ(received.data, sent.data);
  to.type = SL_U4;
  EXPECT_THROW(throwIfError(slBufferDownload(buffer.get(), &to)), Error);
}

TEST_F(CudaAPI, ATensorKeepsItsShapeOnTheDevice) {
  std::vector<uint8_t> blocks(6 * 18, 0x35);
  Tensor host({2, 3, 32}, std::make_shared<GgmlStorage>(*GgmlType::lookup(2),
                                                        Bytes(blocks)));
  Tensor there = host.copyTo(capi::openDevice("cuda", 0));
  EXPECT_NE(there.getDevice(), nullptr);
  EXPECT_TRUE(std::ranges::equal(there.getShape(), host.getShape()));
  EXPECT_EQ(there.clone().hash(), host.hash());
  Tensor back = there.copyTo(nullptr);
  EXPECT_EQ(back.getDevice(), nullptr);
  EXPECT_EQ(back, host);
}
