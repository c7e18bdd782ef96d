//===- SquareMmaKernel.h - A dot with one square tile -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_SQUAREMMAKERNEL_H
#define SCALELOOM_LIB_BACKEND_NVVM_SQUAREMMAKERNEL_H

#include "../GPU/DotKernels.h"
#include "device/MmaConfig.h"

namespace mlir::sl {

class SquareMmaKernel : public GpuDotKernel {
public:
  SquareMmaKernel(StringLiteral name, int64_t threads, int64_t sharedBytes)
      : GpuDotKernel(name), threads(threads), sharedBytes(sharedBytes) {}

  Tile chooseTile(kernel::LaunchOp, int64_t) const final {
    return {device::kMmaTile, device::kMmaTile};
  }
  Geometry getGeometry(kernel::LaunchOp launch,
                       ArrayRef<int64_t> tile) const final {
    return {coverResult(launch, tile), threads, sharedBytes};
  }

private:
  int64_t threads, sharedBytes;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_NVVM_SQUAREMMAKERNEL_H
