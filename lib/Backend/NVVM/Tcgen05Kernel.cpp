//===- Tcgen05Kernel.cpp - Datacenter Blackwell's dot ---------------------===//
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
struct Tcgen05Kernel final : SquareMmaKernel {
  Tcgen05Kernel()
      : SquareMmaKernel("tcgen05_dot", device::tcgen05::kThreads,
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
} // namespace

const DeviceKernel &sl::getTcgen05Kernel() {
  static const Tcgen05Kernel kernel;
  return kernel;
}
