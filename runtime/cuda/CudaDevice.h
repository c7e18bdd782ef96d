//===- CudaDevice.h - An NVIDIA GPU -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_CUDADEVICE_H
#define SCALELOOM_RUNTIME_CUDA_CUDADEVICE_H

#include "core/GpuDevice.h"

namespace scaleloom::cuda {

struct Gpu;

/// Makes every call through a table of driver functions, which a subclass takes
/// from NVIDIA's driver or from the simulator.
class CudaDevice : public GpuDevice {
public:
  std::string_view getKind() const override { return "cuda"; }
  std::unique_ptr<KernelModule> loadKernels(const plan::PlanT &plan) override;
  std::unique_ptr<Library> loadCudnn(const plan::PlanT &plan) override;
  void copy(uint8_t *target, const uint8_t *source, int64_t bytes,
            void *stream) override;
  void fill(uint8_t *target, int32_t word, size_t count, void *stream) override;
  void synchronize(void *stream) override;
  std::unique_ptr<Event> createEvent() override;
  bool hasGraphs() const override { return true; }
  bool isCapturing(void *stream) override;
  std::unique_ptr<Graph> capture(const Recorder &record) override;
  void whileCurrent(const std::function<void()> &body) override;
  uint8_t *allocate(int64_t bytes) override;
  void release(uint8_t *pointer) noexcept override;
  bool canReach(const uint8_t *pointer) override;

private:
  virtual const Gpu &getGpu() const = 0;

  void write(uint8_t *target, std::span<const uint8_t> host) override;
  void read(const uint8_t *source, std::span<uint8_t> host) override;
};

/// Opens the system's GPU of this number, or throws.
std::shared_ptr<Device> openDevice(int index);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_CUDADEVICE_H
