//===- SimulatedDevice.cpp - The CUDA device on the simulator -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/SimulatedDevice.h"

#include "cuda/CudaDevice.h"
#include "ptx/Tables.h"

using namespace scaleloom;
using namespace scaleloom::sim;

namespace {

class SimulatedDevice final : public cuda::CudaDevice {
public:
  SimulatedDevice(const Chip &chip, uint64_t seed)
      : simulated(chip, seed),
        gpu{getDriver(), toContext(simulated), &getCudnn()} {}

  const std::string &getName() const override { return name; }
  std::string getTarget() const override {
    return std::string(simulated.chip.name);
  }

  std::optional<std::string> getCounters() const override {
    std::scoped_lock lock(simulated.mutex);
    return simulated.getCounters();
  }

private:
  const cuda::Gpu &getGpu() const override { return gpu; }

  std::string name = "the simulator";
  mutable Gpu simulated;
  cuda::Gpu gpu;
};

} // namespace

std::shared_ptr<Device> sim::openDevice(const Chip &chip, uint64_t seed) {
  return std::make_shared<SimulatedDevice>(chip, seed);
}
