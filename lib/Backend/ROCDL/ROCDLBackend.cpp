//===- ROCDLBackend.cpp - Our own kernels for AMD's GPUs ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Builtin.h"
#include "../GPU/GpuBackend.h"
#include "DlKernels.h"
#include "StreamKernels.h"
#include "scaleloom/Backend/GPU/Rules.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::gpu::DotWord;

static Kernel describeDl(StringLiteral name, const DeviceKernel &kernel,
                         GpuKernel id, ArrayRef<StringRef> features,
                         Kernel::Check check) {
  return {.name = name,
          .backend = "rocdl",
          .features = features,
          .storage = OperandStorage::RowMajor,
          .check = check,
          .gpuId = id,
          .rank = TiledRank,
          .launch = kernel.getName(),
          .takesGroups = true};
}

const Backend &sl::getROCDLBackend() {
  const DeviceKernel &dot4 = getDlKernel(DotWord::Int8),
                     &dot2 = getDlKernel(DotWord::Half),
                     &fma = getDlKernel(DotWord::Float),
                     &finish = getFinishSplitKernel();
  static constexpr StringRef hasDot4 = feature::kDot4, hasDot2 = feature::kDot2;
  static const Kernel kernels[] = {
      describeStream(DotWord::Int8),
      describeStream(DotWord::Half),
      describeStream(DotWord::Float),
      describeSmallM("rocdl", OperandStorage::RowMajor),
      describeDl("dot4", dot4, GpuKernel::Dot4, hasDot4, rules::checkDot4),
      describeDl("dot2", dot2, GpuKernel::Dot2, hasDot2, rules::checkDot2),
      describeDl("fma", fma, GpuKernel::Fma, {}, rules::checkRunsOfAnyBlocks),
      describeNaive("rocdl", OperandStorage::RowMajor)};
  static const GpuBackend backend(
      "rocdl", DeviceKind::Hip, kernels,
      {&dot4, &dot2, &fma, &finish, &getStreamKernel(DotWord::Int8),
       &getStreamKernel(DotWord::Half), &getStreamKernel(DotWord::Float)});
  return backend;
}
