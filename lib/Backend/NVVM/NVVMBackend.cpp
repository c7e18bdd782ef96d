//===- NVVMBackend.cpp - Our own kernels for NVIDIA's GPUs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Builtin.h"
#include "../GPU/DotKernels.h"
#include "../GPU/GpuBackend.h"
#include "device/MmaConfig.h"
#include "scaleloom/Backend/GPU/Rules.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

namespace {
/// A kernel for tensor cores. Each has one tile.
class MmaKernel : public GpuDotKernel {
public:
  MmaKernel(StringLiteral name, int64_t threads, int64_t sharedBytes)
      : GpuDotKernel(name), threads(threads), sharedBytes(sharedBytes) {}

  Tile chooseTile(LaunchOp, int64_t) const final {
    return {device::kMmaTile, device::kMmaTile};
  }
  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const final {
    return {coverResult(launch, tile), threads, sharedBytes};
  }

private:
  int64_t threads, sharedBytes;
};

struct Tcgen05Kernel final : MmaKernel {
  Tcgen05Kernel()
      : MmaKernel("tcgen05_dot", device::tcgen05::kThreads,
                  device::tcgen05::kSharedBytes) {}

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer dot = specializeDot(launch, target, "slTcgen05Dot");
    dot.define("Tcgen05Config", device::Tcgen05Config{target.ptxVersion >= 88});
    for (size_t side : {0, 1}) {
      const Type type = launch.getInputTypes()[side];
      SmallVector<int64_t> bytes(getShape(type));
      bytes.back() = getDeviceBytes(getFormat(type).element, bytes.back());
      dot.result.tensorMaps.push_back({dot.getInput(side).firstBuffer, bytes});
    }
    return dot.result;
  }
};

struct WarpMmaKernel final : MmaKernel {
  WarpMmaKernel()
      : MmaKernel("warp_mma_dot", device::warp_mma::kThreads,
                  device::warp_mma::kSharedBytes) {}

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeDot(launch, target, "slWarpMmaDot").result;
  }
};

/// Decodes any format to bf16, for wgmma or for mma.sync.
class DecodedMmaKernel final : public MmaKernel {
public:
  DecodedMmaKernel(StringLiteral name, bool usesWarpGroups)
      : MmaKernel(name, device::decoded_mma::kThreads,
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

/// One of the family `tensor_core`, for the chips with `feature`.
static Kernel describeTensorCore(const DeviceKernel &kernel, GpuKernel id,
                                 const StringRef &feature) {
  const bool decodes = id == GpuKernel::DecodedMma;
  return {.name = "tensor_core",
          .backend = "nvvm",
          .features = feature,
          .storage = id == GpuKernel::Tcgen05 ? OperandStorage::Swizzled
                                              : OperandStorage::Either,
          .check = decodes ? rules::checkRuns : rules::checkBlockScaledMma,
          .gpuId = id,
          .findDrawback = decodes ? rules::checkFewPieces : nullptr,
          .rank = TiledRank,
          .launch = kernel.getName()};
}

const Backend &sl::getNVVMBackend() {
  static const Tcgen05Kernel tcgen05;
  static const WarpMmaKernel warpMma;
  static const DecodedMmaKernel wgmma("wgmma_dot", /*usesWarpGroups=*/true),
      decodedMma("decoded_mma_dot", /*usesWarpGroups=*/false);
  static constexpr StringRef hasTcgen05 = feature::kTcgen05,
                             hasWarpMma = feature::kBlockScaledWarpMma,
                             hasWgmma = feature::kWgmma,
                             hasMma16 = feature::kMma16;
  static const Kernel kernels[] = {
      describeSmallM("nvvm", OperandStorage::Either),
      describeTensorCore(tcgen05, GpuKernel::Tcgen05, hasTcgen05),
      describeTensorCore(warpMma, GpuKernel::WarpMma, hasWarpMma),
      describeTensorCore(wgmma, GpuKernel::DecodedMma, hasWgmma),
      describeTensorCore(decodedMma, GpuKernel::DecodedMma, hasMma16),
      describeNaive("nvvm", OperandStorage::Either)};
  static const GpuBackend backend("nvvm", DeviceKind::Cuda, kernels,
                                  {&tcgen05, &warpMma, &wgmma, &decodedMma});
  return backend;
}
