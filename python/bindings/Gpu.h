//===- Gpu.h - A GPU, as Python holds it ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PYTHON_BINDINGS_GPU_H
#define SCALELOOM_PYTHON_BINDINGS_GPU_H

#include "capi/Handles.h"
#include "core/GpuDevice.h"

#include <bit>

namespace scaleloom::python {

struct Gpu {
  explicit Gpu(Handle<SlDevice> opened)
      : handle(std::move(opened)), device(getGpuDevice(handle.get())) {}

  std::shared_ptr<SlDevice> handle;
  std::shared_ptr<GpuDevice> device;
};

/// Python has addresses and streams as integers.
inline uint8_t *toPointer(uintptr_t address) {
  return std::bit_cast<uint8_t *>(address);
}

/// Throws for a name that no type has.
ElementType findElementType(const std::string &name);

} // namespace scaleloom::python

#endif // SCALELOOM_PYTHON_BINDINGS_GPU_H
