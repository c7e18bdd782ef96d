//===- CudaDevice.cpp - An NVIDIA GPU -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/CudaDevice.h"

#include "cuda/Launches.h"
#include "cuda/Matmuls.h"

#include <array>
#include <bit>

using namespace scaleloom;
using namespace scaleloom::cuda;

std::unique_ptr<KernelModule> CudaDevice::loadKernels(const plan::PlanT &plan) {
  return cuda::loadKernels(getGpu(), plan);
}

std::unique_ptr<Library> CudaDevice::loadCudnn(const plan::PlanT &plan) {
  return loadMatmuls(getGpu(), plan);
}

void CudaDevice::copy(uint8_t *target, const uint8_t *source, int64_t bytes,
                      void *stream) {
  const Driver &driver = getGpu().driver;
  CurrentGpu current(getGpu());
  driver.check(driver.cuMemcpyDtoDAsync(toAddress(target), toAddress(source),
                                        bytes, static_cast<CUstream>(stream)),
               "copy on the GPU");
}

void CudaDevice::fill(uint8_t *target, int32_t word, size_t count,
                      void *stream) {
  const Driver &driver = getGpu().driver;
  CurrentGpu current(getGpu());
  driver.check(driver.cuMemsetD32Async(toAddress(target), word, count,
                                       static_cast<CUstream>(stream)),
               "write to the GPU");
}

void CudaDevice::synchronize(void *stream) {
  const Driver &driver = getGpu().driver;
  CurrentGpu current(getGpu());
  driver.check(driver.cuStreamSynchronize(static_cast<CUstream>(stream)),
               "finish the GPU's work");
}

void CudaDevice::whileCurrent(const std::function<void()> &body) {
  CurrentGpu current(getGpu());
  body();
}

uint8_t *CudaDevice::allocate(int64_t bytes) {
  const Driver &driver = getGpu().driver;
  CurrentGpu current(getGpu());
  CUdeviceptr address = 0;
  driver.check(
      driver.cuMemAlloc(&address, bytes),
      ("allocate " + std::to_string(bytes) + " bytes on the GPU").c_str());
  return std::bit_cast<uint8_t *>(address);
}

void CudaDevice::release(uint8_t *pointer) noexcept {
  releaseOn(getGpu(), [&] { getGpu().driver.cuMemFree(toAddress(pointer)); });
}

bool CudaDevice::canReach(const uint8_t *pointer) {
  CurrentGpu current(getGpu());
  unsigned type = 0;
  return getGpu().driver.cuPointerGetAttribute(
             &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, toAddress(pointer)) ==
         CUDA_SUCCESS;
}

void CudaDevice::write(uint8_t *target, std::span<const uint8_t> host) {
  const Driver &driver = getGpu().driver;
  CurrentGpu current(getGpu());
  driver.check(driver.cuMemcpyHtoD(toAddress(target), host.data(), host.size()),
               "copy to the GPU");
  // From pageable memory, the copy returns once it is staged, which may be
  // before it reaches the GPU.
  driver.check(driver.cuStreamSynchronize(nullptr), "copy to the GPU");
}

void CudaDevice::read(const uint8_t *source, std::span<uint8_t> host) {
  const Driver &driver = getGpu().driver;
  CurrentGpu current(getGpu());
  driver.check(driver.cuMemcpyDtoH(host.data(), toAddress(source), host.size()),
               "copy from the GPU");
}

namespace {

class SystemDevice final : public CudaDevice {
public:
  SystemDevice(const Driver &driver, CUdevice device)
      : driver(driver), device(device), gpu{driver, nullptr} {
    std::array<char, 256> text = {};
    driver.check(driver.cuDeviceGetName(text.data(), text.size(), device),
                 "read the GPU's name");
    name = text.data();
    readsHostMemory = getAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
    driver.check(driver.cuDevicePrimaryCtxRetain(&gpu.context, device),
                 "open the GPU");
  }
  ~SystemDevice() override { driver.cuDevicePrimaryCtxRelease(device); }

  const std::string &getName() const override { return name; }

  std::string getTarget() const override {
    const int major =
        getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    return "sm_" +
           std::to_string(
               10 * major +
               getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)) +
           (major >= 9 ? "a" : "");
  }

  bool canReach(const uint8_t *pointer) override {
    return readsHostMemory || CudaDevice::canReach(pointer);
  }

  void simulate(const HostWork &, std::span<const uint8_t>, std::span<uint8_t>,
                void *) override {
    fail(name, " is no simulator");
  }

private:
  const Gpu &getGpu() const override { return gpu; }

  int getAttribute(CUdevice_attribute attribute) const {
    int value = 0;
    driver.check(driver.cuDeviceGetAttribute(&value, attribute, device),
                 "read the GPU's properties");
    return value;
  }

  const Driver &driver;
  CUdevice device;
  Gpu gpu;
  std::string name;
  bool readsHostMemory = false;
};

} // namespace

std::shared_ptr<Device> cuda::openDevice(int index) {
  const Driver &driver = Driver::get();
  int count = 0;
  driver.check(driver.cuDeviceGetCount(&count), "count the GPUs");
  if (index < 0 || index >= count)
    fail("there is no GPU ", index, ": the driver found ", count,
         ", numbered from 0");
  CUdevice device = 0;
  driver.check(driver.cuDeviceGet(&device, index), "open the GPU");
  return std::make_shared<SystemDevice>(driver, device);
}
