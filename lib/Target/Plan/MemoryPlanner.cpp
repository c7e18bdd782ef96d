//===- MemoryPlanner.cpp - Offsets for buffers that share an arena --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MemoryPlanner.h"

#include "llvm/Support/MathExtras.h"

#include <map>

using namespace mlir;

int64_t sl::planMemory(ArrayRef<Allocation *> allocations, int64_t alignment) {
  std::map<int64_t, const Allocation *> live;
  int64_t size = 0;
  for (Allocation *allocation : allocations) {
    std::erase_if(live, [&](const auto &entry) {
      return entry.second->last < allocation->first;
    });
    // Take the first gap that is large enough.
    allocation->offset = 0;
    for (const auto &[start, other] : live) {
      if (allocation->offset + allocation->bytes <= start)
        break;
      allocation->offset =
          int64_t(llvm::alignTo(start + other->bytes, alignment));
    }
    live[allocation->offset] = allocation;
    size = std::max(size, allocation->offset + allocation->bytes);
  }
  return size;
}
