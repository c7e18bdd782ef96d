//===- Devices.h - Opening a device by name ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CAPI_DEVICES_H
#define SCALELOOM_RUNTIME_CAPI_DEVICES_H

#include "core/Device.h"

namespace scaleloom::capi {

/// Throws an Error that names what was found and what is needed.
std::shared_ptr<Device> openDevice(std::string_view kind, int index);

/// A device whose driver simulates the chip `name`.
std::shared_ptr<Device> openSimulator(std::string_view name, uint64_t seed);

/// Does nothing in a runtime without the CUDA device.
void addCudnnFolder(const char *folder);

} // namespace scaleloom::capi

#endif // SCALELOOM_RUNTIME_CAPI_DEVICES_H
