//===- DecodedMmaKernel.cpp - Dots that decode both operands --------------===//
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
/// Decodes any format to bf16, for wgmma or for mma.sync.
class DecodedMmaKernel final : public SquareMmaKernel {
public:
  DecodedMmaKernel(StringLiteral name, bool usesWarpGroups)
      : SquareMmaKernel(name, device::decoded_mma::kThreads,
                        device::decoded_mma::kSharedBytes),
        config{usesWarpGroups} {}

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer dot = specializeDot(launch, target, "slDecodedMmaDot");
    dot.define("DecodedMmaConfig", config);
    return dot.result;
  }

private:
  device::DecodedMmaConfig config;
};
} // namespace

const DeviceKernel &sl::getWgmmaKernel() {
  static const DecodedMmaKernel kernel("wgmma_dot", /*usesWarpGroups=*/true);
  return kernel;
}

const DeviceKernel &sl::getDecodedMmaKernel() {
  static const DecodedMmaKernel kernel("decoded_mma_dot",
                                       /*usesWarpGroups=*/false);
  return kernel;
}
