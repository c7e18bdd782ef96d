//===- DecodedMmaKernel.cpp - Dots that decode both operands --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "device/MmaConfig.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

namespace {
/// Decodes any format to bf16, for wgmma or for mma.sync.
class DecodedMmaKernel final : public GpuDotKernel {
public:
  DecodedMmaKernel(StringLiteral name, bool usesWarpGroups)
      : GpuDotKernel(name), config{usesWarpGroups} {}

  Tile chooseTile(LaunchOp, int64_t) const override {
    return {device::kMmaTile, device::kMmaTile};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile), device::decoded_mma::kThreads,
            device::decoded_mma::kSharedBytes};
  }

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
