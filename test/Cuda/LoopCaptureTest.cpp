//===- LoopCaptureTest.cpp - Loops on a stream that is captured -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CallerStream.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include <deque>

using namespace scaleloom;

namespace {

class LoopCapture : public CallerStreamTest {
protected:
  /// Every element of every input is the byte 0x21, and of the outputs 0xFF.
  void load(const char *path) {
    auto plan = create<SlPlan>(slPlanOpenFile, path);
    std::vector<SlTensor> weights;
    auto add = [&](const SlTensor &signature, uint8_t byte) {
      const TensorSpec spec = getSpec(signature);
      return getView(tensors.emplace_back(
          spec.type, spec.shape, std::vector<uint8_t>(spec.getBytes(0), byte)));
    };
    for (size_t index = 0; index < slPlanGetNumArguments(plan.get()); ++index)
      (slPlanIsWeight(plan.get(), index) ? weights : inputs)
          .push_back(add(slPlanGetArgument(plan.get(), index), 0x21));
    for (size_t index = 0; index < slPlanGetNumResults(plan.get()); ++index)
      outputs.push_back(add(slPlanGetResult(plan.get(), index), 0xFF));

    device = create<SlDevice>(slDeviceOpen, "cuda", 0);
    auto model = create<SlModel>(slModelLoad, plan.get(), weights.data(),
                                 weights.size(), nullptr, nullptr);
    context = create<SlContext>(slContextCreate, model.get(), nullptr);
    inputBuffers = upload(device.get(), inputs);
    outputBuffers = upload(device.get(), outputs);

    attachStream(context.get());
  }

  void TearDown() override {
    cuGraphDestroy(graph);
    CallerStreamTest::TearDown();
  }

  SlError *call() {
    return slContextRun(context.get(), inputs.data(), inputs.size(),
                        outputs.data(), outputs.size());
  }

  /// Gives the call's error, or nothing.
  std::string capture() {
    EXPECT_EQ(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
              CUDA_SUCCESS);
    const Handle<SlError> error(call());
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
    return slErrorGetMessage(error.get());
  }

  std::vector<uint8_t> getLastResult() {
    throwIfError(slContextWait(context.get()));
    const SlTensor host = getView(tensors.back());
    throwIfError(slBufferDownload(outputBuffers.back().get(), &host));
    return tensors.back().data;
  }

  void expectCapturable() {
    const std::vector<uint8_t> unwritten = getLastResult();
    ASSERT_EQ(capture(), "");
    EXPECT_EQ(getLastResult(), unwritten);

    CUgraphExec executable = nullptr;
    ASSERT_EQ(cuGraphInstantiate(&executable, graph, 0), CUDA_SUCCESS);
    ASSERT_EQ(cuGraphLaunch(executable, stream), CUDA_SUCCESS);
    const std::vector<uint8_t> replayed = getLastResult();
    cuGraphExecDestroy(executable);
    EXPECT_NE(replayed, unwritten);
    throwIfError(call());
    EXPECT_EQ(getLastResult(), replayed);
  }

  std::deque<HostTensor> tensors;
  std::vector<SlTensor> inputs, outputs;
  Handle<SlDevice> device;
  Handle<SlContext> context;
  std::vector<Handle<SlBuffer>> inputBuffers, outputBuffers;
  CUgraph graph = nullptr;
};

} // namespace

TEST_F(LoopCapture, AFixedCountNeedsNoWait) {
  load(SL_TEST_LOOPS "/scan_layers.slp");
  expectCapturable();
}

TEST_F(LoopCapture, AnIndexIntoAStackNeedsNoWait) {
  load(SL_TEST_LOOPS "/indexed.slp");
  expectCapturable();
}

TEST_F(LoopCapture, ACountOnTheDeviceIsRefused) {
  load(SL_TEST_LOOPS "/loop_decode.slp");
  EXPECT_TRUE(capture().starts_with("a call of this plan cannot be captured"));
}
