//===- GpuDevice.h - What running a plan needs of a GPU ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_GPUDEVICE_H
#define SCALELOOM_RUNTIME_CORE_GPUDEVICE_H

#include "abi/Launch.h"
#include "core/Device.h"
#include "core/Streams.h"

namespace scaleloom {

/// A plan's own kernels, loaded.
class KernelModule {
public:
  virtual ~KernelModule() = default;

  /// Launches the kernel of `arguments.command`. The caller has filled in
  /// everything but the tensor maps.
  virtual void launch(plan::LaunchArguments &arguments, unsigned blocks,
                      void *stream) const = 0;
};

/// Thrown when a library cannot run a command. It has written nothing, so a
/// backup may run instead.
struct LibraryRefusal : Error {
  using Error::Error;
};

/// One context's calls of a vendor's library, such as cuDNN. `command` is an
/// index into the plan's call list.
class LibraryCalls {
public:
  virtual ~LibraryCalls() = default;

  virtual void setStream(void *stream) = 0;
  virtual void prepare(size_t command, int64_t extent) = 0;
  /// May throw a LibraryRefusal, though `prepare` succeeded.
  virtual void run(size_t command, const Frame &frame) = 0;
};

/// What a model's contexts share of that library.
class Library {
public:
  virtual ~Library() = default;

  /// The size of the plan's own arena plus the library's workspace, which
  /// follows it.
  virtual int64_t getArenaBytes() const = 0;
  virtual std::unique_ptr<LibraryCalls> createCalls() const = 0;
};

/// A GPU of either vendor. A subclass wraps the few driver operations below,
/// and this class runs plans with them.
class GpuDevice : public Device, public Streams {
public:
  std::unique_ptr<Executable> load(const plan::PlanT &plan) final;

  /// Times that are measured on a simulated GPU mean nothing.
  virtual bool isSimulated() const { return false; }

  virtual std::unique_ptr<KernelModule>
  loadKernels(const plan::PlanT &plan) = 0;
  virtual std::unique_ptr<Library> loadCudnn(const plan::PlanT &plan) = 0;

  /// Both are queued on `stream`, and return without waiting.
  virtual void copy(uint8_t *target, const uint8_t *source, int64_t bytes,
                    void *stream) = 0;
  virtual void fill(uint8_t *target, int32_t word, size_t count,
                    void *stream) = 0;
};

struct DeviceRelease {
  void operator()(uint8_t *pointer) const { device->release(pointer); }
  Device *device;
};
/// Owns device memory, but does not keep the device alive.
using DeviceBytes = std::unique_ptr<uint8_t, DeviceRelease>;

/// Whether the environment has set `variable` to 0.
bool isSwitchedOff(const char *variable);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_GPUDEVICE_H
