//===- Ordering.cpp - Which writes a warp is sure to see ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Ordering.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::sim;

static void joinClocks(Clock &clock, const Clock &other) {
  for (auto [warp, epoch] : other)
    clock[warp] = std::max(clock[warp], epoch);
}

void View::join(const View &other) {
  joinClocks(known, other.known);
  joinClocks(released, other.released);
  joinClocks(observed, other.observed);
  hasWaited |= other.hasWaited;
}

void View::fence() {
  joinClocks(known, observed);
  observed.clear();
  released = known;
}

void WriteLog::startLaunch(bool isDependent) {
  if (!isDependent)
    finishLaunches();
  this->isDependent = isDependent;
  numEarlierStamps = stamps.size();
  releases.clear();
}

void WriteLog::finishLaunches() {
  pages.clear();
  stamps.clear();
}

void WriteLog::check(const Accessor &reader, uint32_t entry,
                     Semantics semantics) const {
  const size_t index = (entry & ~kIsStrong) - 1;
  if (index < numEarlierStamps) {
    if (!reader.view.hasWaited)
      fail("before griddepcontrol.wait, it reads what an earlier launch may "
           "still be writing");
    return;
  }
  const auto [writer, epoch] = stamps[index];
  if (writer.block == reader.id.block ||
      (semantics.isStrong && entry & kIsStrong))
    return;
  if (semantics.isNonCoherent)
    fail("a race: it reads what block ", writer.block,
         " wrote through a cache that is not coherent");
  const auto found = reader.view.known.find(writer);
  if (found == reader.view.known.end() || found->second < epoch)
    fail("a race: it reads what block ", writer.block,
         " wrote, with no fence, atomic and second fence between them");
}

void WriteLog::read(Accessor &reader, uint64_t address, int64_t bytes,
                    Semantics semantics) {
  uint32_t checked = 0;
  for (uint64_t at = address, end = address + bytes; at < end;) {
    const uint64_t stop = std::min(end, (at | (kPageBytes - 1)) + 1);
    if (auto page = pages.find(at / kPageBytes); page != pages.end())
      for (; at < stop; ++at)
        if (const uint32_t entry = page->second[at % kPageBytes];
            entry && entry != checked)
          check(reader, checked = entry, semantics);
    at = stop;
  }
  if (!semantics.isStrong)
    return;
  if (auto found = releases.find(address); found != releases.end())
    joinClocks(semantics.acquires ? reader.view.known : reader.view.observed,
               found->second);
}

void WriteLog::write(Accessor &writer, uint64_t address, int64_t bytes,
                     Semantics semantics, bool continues) {
  if (isDependent && !writer.view.hasWaited)
    fail("before griddepcontrol.wait, it writes memory that an earlier launch "
         "may still be using");
  if (!writer.stamp) {
    stamps.push_back(
        {writer.id, writer.view.known[writer.id] = ++writer.epoch});
    writer.stamp = uint32_t(stamps.size());
  }
  for (uint64_t at = address, end = address + bytes; at < end;) {
    const uint64_t stop = std::min(end, (at | (kPageBytes - 1)) + 1);
    std::fill_n(&pages[at / kPageBytes][at % kPageBytes], stop - at,
                writer.stamp | (semantics.isStrong ? kIsStrong : 0));
    at = stop;
  }
  if (!continues && !releases.empty())
    releases.erase(address);
  if (semantics.isStrong)
    joinClocks(releases[address], semantics.releases ? writer.share().known
                                                     : writer.view.released);
}
