//===- AssignOffsets.cpp - A place for each allocation --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Plan/IR/Lifetimes.h"
#include "scaleloom/Dialect/Plan/Transforms/Passes.h"

#include <map>

namespace mlir::sl::plan {
#define GEN_PASS_DEF_ASSIGNOFFSETS
#include "scaleloom/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::sl::plan

using namespace mlir;
using namespace mlir::sl;
using plan::AllocOp;

static void placeInFirstGaps(const plan::SharedSpace &space) {
  struct Placed {
    uint64_t end;
    int64_t lastUse;
  };
  // By offset.
  std::map<uint64_t, Placed> live;
  for (plan::Lifetime next : space) {
    std::erase_if(live, [&](const auto &entry) {
      return entry.second.lastUse < next.first;
    });
    const uint64_t bytes = next.alloc.getBytes();
    uint64_t offset = 0;
    for (const auto &[begin, other] : live) {
      if (offset + bytes <= begin)
        break;
      offset = llvm::alignTo(other.end, AllocOp::kAlignment);
    }
    live[offset] = {offset + bytes, next.last};
    next.alloc.setOffset(offset);
  }
}

/// Weights and state are never freed, so they have no gaps to look for.
static void placeInOrder(const plan::SharedSpace &space) {
  uint64_t offset = 0;
  for (plan::Lifetime next : space) {
    next.alloc.setOffset(offset);
    offset = llvm::alignTo(offset + next.alloc.getBytes(), AllocOp::kAlignment);
  }
}

namespace {
struct AssignOffsetsPass : plan::impl::AssignOffsetsBase<AssignOffsetsPass> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<plan::ProgramOp>())
      for (plan::SharedSpace &space : findLifetimes(program)) {
        if (llvm::all_of(space, [](plan::Lifetime lifetime) {
              return lifetime.alloc.getOffset().has_value();
            }))
          continue;
        if (space.front().alloc.getSpace() == plan::Space::Arena)
          placeInFirstGaps(space);
        else
          placeInOrder(space);
      }
  }
};
} // namespace
