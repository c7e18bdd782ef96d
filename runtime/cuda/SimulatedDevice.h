//===- SimulatedDevice.h - The CUDA device on the simulator -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_SIMULATEDDEVICE_H
#define SCALELOOM_RUNTIME_CUDA_SIMULATEDDEVICE_H

#include "core/Device.h"
#include "scaleloom/Layout/Chip.h"

namespace scaleloom::cuda {

/// Opens the simulator's module, or throws.
std::shared_ptr<Device> openSimulator(const Chip &chip, uint64_t seed);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_SIMULATEDDEVICE_H
