//===- Memory.h - Large aligned allocations -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_MEMORY_H
#define SCALELOOM_RUNTIME_SUPPORT_MEMORY_H

#include "support/DeviceMemory.h"

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace scaleloom {

/// Uninitialised bytes that start on a cache line, on `device` or else the
/// host.
class Memory {
public:
  /// Sparse memory gets small pages, so that only what is written takes room.
  enum class Use : uint8_t { Dense, Sparse };

  explicit Memory(int64_t bytes = 0,
                  const std::shared_ptr<DeviceMemory> &device = nullptr,
                  Use use = Use::Dense);

  uint8_t *data() const { return bytes.get(); }

private:
  struct Free {
    void operator()(uint8_t *pointer) const;
    std::shared_ptr<DeviceMemory> device;
  };
  std::unique_ptr<uint8_t, Free> bytes;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_MEMORY_H
