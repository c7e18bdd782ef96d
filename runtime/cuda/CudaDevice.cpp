//===- CudaDevice.cpp - An NVIDIA GPU -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/CudaDevice.h"
#include "cuda/CudaExecutable.h"
#include "support/Error.h"

#include <array>
#include <bit>

using namespace scaleloom;
using namespace scaleloom::cuda;

namespace {
class CudaDevice final : public Device {
public:
  CudaDevice(const Driver &driver, CUdevice device)
      : driver(driver), device(device), gpu{driver, nullptr} {
    std::array<char, 256> text = {};
    driver.check(driver.cuDeviceGetName(text.data(), text.size(), device),
                 "read the GPU's name");
    name = text.data();
    capability =
        10 * getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
        getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    readsHostMemory = getAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
    driver.check(driver.cuDevicePrimaryCtxRetain(&gpu.context, device),
                 "open the GPU");
  }

  ~CudaDevice() override { driver.cuDevicePrimaryCtxRelease(device); }

  std::string_view getKind() const override { return "cuda"; }
  const std::string &getName() const override { return name; }

  std::unique_ptr<Executable> load(const plan::PlanT &plan) override {
    if (plan.compute_capability != capability)
      fail("the plan was compiled for ", plan.target, ", but the GPU, ", name,
           ", is sm_", capability, "; compile for that target");
    return createExecutable(gpu, plan);
  }

  uint8_t *allocate(int64_t bytes) override {
    CurrentGpu current(gpu);
    CUdeviceptr address = 0;
    driver.check(
        driver.cuMemAlloc(&address, bytes),
        ("allocate " + std::to_string(bytes) + " bytes on the GPU").c_str());
    return std::bit_cast<uint8_t *>(address);
  }

  void release(uint8_t *pointer) noexcept override {
    releaseOn(gpu, [&] { driver.cuMemFree(toAddress(pointer)); });
  }

  // A kernel that faults would spoil the context for the whole process.
  const char *findPointerFault(const uint8_t *pointer) override {
    if (toAddress(pointer) % 16 != 0)
      return "is not aligned to 16 bytes";
    unsigned type = 0;
    if (!readsHostMemory &&
        driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                     toAddress(pointer)) != CUDA_SUCCESS)
      return "is not in memory that the GPU can reach";
    return nullptr;
  }

private:
  int getAttribute(CUdevice_attribute attribute) const {
    int value = 0;
    driver.check(driver.cuDeviceGetAttribute(&value, attribute, device),
                 "read the GPU's properties");
    return value;
  }

  void write(uint8_t *target, std::span<const uint8_t> host) override {
    CurrentGpu current(gpu);
    driver.check(
        driver.cuMemcpyHtoD(toAddress(target), host.data(), host.size()),
        "copy to the GPU");
    // From pageable memory, the copy returns once it is staged.
    driver.check(driver.cuStreamSynchronize(nullptr), "copy to the GPU");
  }

  void read(const uint8_t *source, std::span<uint8_t> host) override {
    CurrentGpu current(gpu);
    driver.check(
        driver.cuMemcpyDtoH(host.data(), toAddress(source), host.size()),
        "copy from the GPU");
  }

  const Driver &driver;
  CUdevice device;
  Gpu gpu;
  std::string name;
  int capability = 0;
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
  return std::make_shared<CudaDevice>(driver, device);
}
