//===- WarpMmaKernel.cpp - Consumer Blackwell's dot -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "SquareMmaKernel.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

namespace {
struct WarpMmaKernel final : SquareMmaKernel {
  WarpMmaKernel()
      : SquareMmaKernel("warp_mma_dot", device::warp_mma::kThreads,
                        device::warp_mma::kSharedBytes) {}

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeDot(launch, target, "slWarpMmaDot").result;
  }
};
} // namespace

const DeviceKernel &sl::getWarpMmaKernel() {
  static const WarpMmaKernel kernel;
  return kernel;
}
