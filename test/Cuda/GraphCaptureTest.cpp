//===- GraphCaptureTest.cpp - A language model in a CUDA graph ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CallerStream.h"

#include <cuda.h>
#include <gtest/gtest.h>

using namespace scaleloom;

namespace {

/// The model has 256 tokens and a context of 4.
class GraphCapture : public CallerStreamTest {
protected:
  void SetUp() override {
    auto plan = create<SlPlan>(slPlanOpenFile, SL_TEST_MODEL);
    device = create<SlDevice>(slDeviceOpen, "cuda", 0);
    auto model =
        create<SlModel>(slModelLoad, plan.get(), nullptr, 0, nullptr, nullptr);
    context = create<SlContext>(slContextCreate, model.get(), nullptr);
    tensors = {getView(token), getView(logits)};
    buffers = upload(device.get(), tensors);

    attachStream(context.get());
  }

  void call() {
    throwIfError(slContextRun(context.get(), &tensors[0], 1, &tensors[1], 1));
  }

  std::vector<uint8_t> step(int32_t next, auto launch) {
    EXPECT_EQ(cuMemcpyHtoD(CUdeviceptr(tensors[0].data), &next, sizeof next),
              CUDA_SUCCESS);
    launch();
    throwIfError(slContextWait(context.get()));
    SlTensor host = getView(logits);
    throwIfError(slBufferDownload(buffers[1].get(), &host));
    return logits.data;
  }

  HostTensor token = {ElementType::I32, {1}, std::vector<uint8_t>(4)};
  HostTensor logits = {ElementType::F32, {1, 256}, std::vector<uint8_t>(1024)};
  Handle<SlDevice> device;
  Handle<SlContext> context;
  std::vector<SlTensor> tensors;
  std::vector<Handle<SlBuffer>> buffers;
};

} // namespace

TEST_F(GraphCapture, EachLaunchContinuesTheSequence) {
  const int32_t prompt[] = {7, 200, 7, 31};
  std::vector<std::vector<uint8_t>> expected;
  for (int32_t next : prompt)
    expected.push_back(step(next, [&] { call(); }));
  ASSERT_NE(expected[0], expected[2]);
  throwIfError(slContextRewind(context.get(), 0));

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_EQ(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_SUCCESS);
  call();
  ASSERT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
  ASSERT_EQ(cuGraphInstantiate(&executable, graph, 0), CUDA_SUCCESS);
  auto replay = [&] {
    ASSERT_EQ(cuGraphLaunch(executable, stream), CUDA_SUCCESS);
  };

  for (int64_t position = 0; position < 4; ++position) {
    EXPECT_THROW(step(256, replay), Error);
    EXPECT_EQ(slContextGetPosition(context.get()), position);
    EXPECT_EQ(step(prompt[position], replay), expected[position]);
  }
  EXPECT_THROW(step(1, replay), Error);
  EXPECT_EQ(slContextGetPosition(context.get()), 4);
  cuGraphExecDestroy(executable);
  cuGraphDestroy(graph);
}

TEST_F(GraphCapture, AFeedLeavesTheSameState) {
  step(7, [&] { call(); });
  const std::vector<uint8_t> expected = step(200, [&] { call(); });
  throwIfError(slContextRewind(context.get(), 0));
  step(7,
       [&] { throwIfError(slContextFeed(context.get(), tensors.data(), 1)); });
  EXPECT_EQ(step(200, [&] { call(); }), expected);
}
