//===- CallerStream.h - A fixture with a stream of the caller's -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TEST_CUDA_CALLERSTREAM_H
#define SCALELOOM_TEST_CUDA_CALLERSTREAM_H

#include "capi/Handles.h"

#include <cuda.h>
#include <gtest/gtest.h>

namespace scaleloom {

class CallerStreamTest : public testing::Test {
protected:
  /// Has `context` queue its calls on a new `stream`.
  void attachStream(SlContext *context) {
    CUcontext primary = nullptr;
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxPushCurrent(primary), CUDA_SUCCESS);
    ASSERT_EQ(cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
    throwIfError(slContextSetStream(context, stream));
  }

  void TearDown() override {
    cuStreamDestroy(stream);
    CUcontext primary = nullptr;
    cuCtxPopCurrent(&primary);
  }

  CUstream stream = nullptr;
};

} // namespace scaleloom

#endif // SCALELOOM_TEST_CUDA_CALLERSTREAM_H
