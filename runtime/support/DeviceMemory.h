//===- DeviceMemory.h - A device, as a place for bytes ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_DEVICEMEMORY_H
#define SCALELOOM_RUNTIME_SUPPORT_DEVICEMEMORY_H

#include <cstdint>
#include <span>

namespace scaleloom {

/// Memory that the host cannot address. It is all that buffers and tensors know
/// of a device.
class DeviceMemory {
public:
  virtual ~DeviceMemory() = default;

  virtual uint8_t *allocate(int64_t bytes) = 0;
  virtual void release(uint8_t *pointer) noexcept = 0;

  /// Both copy at least one byte, and wait.
  virtual void write(uint8_t *device, std::span<const uint8_t> host) = 0;
  virtual void read(const uint8_t *device, std::span<uint8_t> host) = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_DEVICEMEMORY_H
