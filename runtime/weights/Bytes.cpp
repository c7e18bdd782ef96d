//===- Bytes.cpp - A shared range of immutable bytes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Bytes.h"
#include "support/Error.h"
#include "support/Memory.h"

#include <cassert>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace scaleloom;

Bytes::Bytes(std::vector<uint8_t> given) {
  auto held = std::make_shared<std::vector<uint8_t>>(std::move(given));
  bytes = *held;
  owner = std::move(held);
}

Bytes Bytes::mapFile(const std::string &path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    fail("cannot read '", path, "': ", std::strerror(errno));
  struct stat status = {};
  bool isFile = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  auto size = size_t(status.st_size);
  void *address = isFile && size > 0 ? mmap(nullptr, size, PROT_READ,
                                            MAP_PRIVATE, descriptor, 0)
                                     : nullptr;
  int error = errno;
  close(descriptor);
  if (!isFile || address == MAP_FAILED)
    fail("cannot map '", path,
         "': ", isFile ? std::strerror(error) : "it is not a regular file");
  if (size == 0)
    return {};
  Bytes mapped(
      std::shared_ptr<void>(address, [size](void *at) { munmap(at, size); }),
      {static_cast<const uint8_t *>(address), size});
  mapped.isMapped = true;
  return mapped;
}

Bytes Bytes::slice(int64_t offset, int64_t length) const {
  assert(offset >= 0 && length >= 0 && offset + length <= size());
  Bytes part = *this;
  part.bytes = bytes.subspan(offset, length);
  return part;
}

Bytes Bytes::copyTo(const std::shared_ptr<DeviceMemory> &target) const {
  if (device) {
    std::vector<uint8_t> host(bytes.size());
    if (!host.empty())
      device->read(data(), host);
    Bytes downloaded(std::move(host));
    return target ? downloaded.copyTo(target) : downloaded;
  }
  if (!target)
    return Bytes({bytes.begin(), bytes.end()});
  auto memory = std::make_shared<Memory>(size(), target);
  if (!bytes.empty())
    target->write(memory->data(), bytes);
  Bytes uploaded(memory, {memory->data(), bytes.size()});
  uploaded.device = target;
  return uploaded;
}

void Bytes::evict() const {
  if (!isMapped)
    return;
  size_t lead = reinterpret_cast<uintptr_t>(data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<uint8_t *>(data() - lead), lead + bytes.size(),
          MADV_DONTNEED);
}
