//===- Memory.cpp - Large aligned allocations -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Memory.h"
#include "support/Error.h"

#include <sys/mman.h>

using namespace scaleloom;

void Memory::Free::operator()(uint8_t *pointer) const {
  if (device)
    device->release(pointer);
  else
    std::free(pointer);
}

Memory::Memory(int64_t size, const std::shared_ptr<DeviceMemory> &device,
               Use use)
    : bytes(device && size > 0 ? device->allocate(size) : nullptr, {device}) {
  constexpr int64_t cacheLine = 64, hugePage = 2 << 20;
  if (size == 0 || device)
    return;
  bool isHuge = size >= hugePage;
  void *pointer = nullptr;
  if (posix_memalign(&pointer, isHuge ? hugePage : cacheLine, size) != 0)
    fail("cannot allocate ", size, " bytes");
  bytes.reset(static_cast<uint8_t *>(pointer));
#ifdef MADV_HUGEPAGE
  if (isHuge)
    madvise(pointer, size, use == Use::Dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}
