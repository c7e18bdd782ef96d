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
