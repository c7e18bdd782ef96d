//===- Device.cpp - What the runtime asks of a GPU ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Device.h"
#include "cuda/CudaDevice.h"
#include "cuda/SimulatedDevice.h"
#include "hip/HipDevice.h"
#include "support/Error.h"

using namespace scaleloom;

[[noreturn]] static void refuseKind(std::string_view kind) {
  if (kind != "cuda" && kind != "hip")
    fail("the device '", kind,
         "' is not available; the GPU devices are cuda and hip");
  fail("this runtime was built without the ", kind,
       " device; build it again with the headers of ",
       kind == "cuda" ? "CUDA and cuDNN" : "HIP");
}

std::shared_ptr<Device> Device::open(std::string_view kind, int index) {
#ifdef SCALELOOM_HAS_CUDA
  if (kind == "cuda")
    return cuda::openDevice(index);
#endif
#ifdef SCALELOOM_HAS_HIP
  if (kind == "hip")
    return hip::openDevice(index);
#endif
  refuseKind(kind);
}

std::shared_ptr<Device> Device::simulate(std::string_view name, uint64_t seed) {
  const Chip *chip = lookupChip(name);
  if (!chip || chip->device == DeviceKind::Cpu) {
    std::string known;
    for (const Chip &other : getChips())
      if (other.device != DeviceKind::Cpu)
        known += (known.empty() ? "" : ", ") + std::string(other.name);
    fail("the simulator has no chip '", name, "'; it has ", known);
  }
#ifdef SCALELOOM_HAS_CUDA
  if (chip->device == DeviceKind::Cuda)
    return sim::openDevice(*chip, seed);
#endif
#ifdef SCALELOOM_HAS_HIP
  if (chip->device == DeviceKind::Hip)
    return hip::openSimulator(*chip, seed);
#endif
  refuseKind(chip->device == DeviceKind::Cuda ? "cuda" : "hip");
}

void Device::upload(ElementType type, int64_t count, const uint8_t *host,
                    uint8_t *device) {
  auto bytes = size_t(getDeviceBytes(type, count));
  if (bytes == 0)
    return;
  if (getBitWidth(type) != 4)
    return write(device, {host, bytes});
  std::vector<uint8_t> packed(bytes);
  for (int64_t at = 0; at < count; ++at)
    packed[at / 2] |= (host[at] & 0xF) << at % 2 * 4;
  write(device, packed);
}

void Device::download(ElementType type, int64_t count, const uint8_t *device,
                      uint8_t *host) {
  if (count == 0)
    return;
  read(device, {host, size_t(getDeviceBytes(type, count))});
  // Backwards, so that no byte is overwritten before it is read.
  if (getBitWidth(type) == 4)
    for (int64_t at = count; at-- > 0;)
      host[at] = host[at / 2] >> at % 2 * 4 & 0xF;
}
