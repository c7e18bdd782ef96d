//===- HipDevice.h - An AMD GPU ---------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_HIP_HIPDEVICE_H
#define SCALELOOM_RUNTIME_HIP_HIPDEVICE_H

#include "core/Device.h"
#include "scaleloom/Layout/Chip.h"

namespace scaleloom::hip {

std::shared_ptr<Device> openDevice(int index);
std::shared_ptr<Device> openSimulator(const Chip &chip, uint64_t seed);

} // namespace scaleloom::hip

#endif // SCALELOOM_RUNTIME_HIP_HIPDEVICE_H
