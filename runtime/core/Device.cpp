//===- Device.cpp - What the runtime asks of a GPU ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Device.h"

using namespace scaleloom;

void Device::upload(ElementType type, int64_t count, const uint8_t *host,
                    uint8_t *device) {
  auto bytes = size_t(getDeviceBytes(type, count));
  if (bytes == 0)
    return;
  if (getDeviceBits(type) >= 8)
    return write(device, {host, bytes});
  std::vector<uint8_t> packed(bytes);
  packBits({host, size_t(count)}, getDeviceBits(type), packed.data());
  write(device, packed);
}

void Device::download(ElementType type, int64_t count, const uint8_t *device,
                      uint8_t *host) {
  auto bytes = size_t(getDeviceBytes(type, count));
  if (bytes == 0)
    return;
  if (getDeviceBits(type) >= 8)
    return read(device, {host, bytes});
  std::vector<uint8_t> packed(bytes);
  read(device, packed);
  unpackBits(packed.data(), getDeviceBits(type), {host, size_t(count)});
}
