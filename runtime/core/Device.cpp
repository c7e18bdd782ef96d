//===- Device.cpp - What the runtime asks of a GPU ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Device.h"
#include "cuda/CudaDevice.h"
#include "sim/SimulatedDevice.h"
#include "support/Error.h"

using namespace scaleloom;

[[noreturn, maybe_unused]] static void refuseCuda() {
  fail("this runtime was built without the CUDA device; build it again with "
       "the headers of CUDA and cuDNN");
}

std::shared_ptr<Device> Device::open(std::string_view kind, int index) {
  if (kind != "cuda")
    fail("the device '", kind,
         "' is not available; the only GPU device is cuda");
#ifdef SCALELOOM_HAS_CUDA
  return cuda::openDevice(index);
#else
  refuseCuda();
#endif
}

std::shared_ptr<Device> Device::simulate(std::string_view chip, uint64_t seed) {
#ifdef SCALELOOM_HAS_CUDA
  return sim::openDevice(chip, seed);
#else
  refuseCuda();
#endif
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
