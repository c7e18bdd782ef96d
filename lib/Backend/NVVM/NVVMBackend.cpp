//===- NVVMBackend.cpp - Our own kernels for NVIDIA's GPUs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Builtin.h"
#include "../GPU/GpuBackend.h"
#include "Kernels.h"
#include "scaleloom/Backend/GPU/Rules.h"

using namespace mlir;
using namespace mlir::sl;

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
  const DeviceKernel &tcgen05 = getTcgen05Kernel(),
                     &warpMma = getWarpMmaKernel(), &wgmma = getWgmmaKernel(),
                     &decodedMma = getDecodedMmaKernel();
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
