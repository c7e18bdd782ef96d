//===- Handoffs.cpp - Bytes that pass between workgroups ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "amdgcn/Handoffs.h"

#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::sim;

void Handoffs::beginLaunch() { *this = {}; }

void Handoffs::beginGroup() {
  released.push_back(0);
  hasAcquired = false;
}

void Handoffs::write(uint64_t address, uint32_t bytes) {
  for (const uint64_t end = address + bytes; address < end;) {
    std::array<Store, kLineBytes> &line = lines[address / kLineBytes];
    do
      line[address % kLineBytes] = {uint32_t(released.size()), now};
    while (++address < end && address % kLineBytes != 0);
  }
}

void Handoffs::read(uint64_t address, uint32_t bytes) const {
  for (uint64_t first = address - address % kLineBytes; first < address + bytes;
       first += kLineBytes) {
    const auto line = lines.find(first / kLineBytes);
    if (line == lines.end())
      continue;
    for (uint64_t at = std::max(first, address);
         at < std::min(first + kLineBytes, address + bytes); ++at) {
      const Store &store = line->second[at - first];
      if (store.group == 0 || store.group == released.size())
        continue;
      if (store.time >= released[store.group - 1])
        fail("it races with another workgroup, which did not release the bytes "
             "that it reads");
      if (!hasAcquired)
        fail("it races with another workgroup, as it did not acquire the bytes "
             "that it reads");
    }
  }
}
