//===- Lifetimes.cpp - When each allocation is in use ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Plan/IR/Lifetimes.h"

using namespace mlir;
using namespace mlir::sl;
using plan::Lifetime;
using plan::SharedSpace;

namespace {
class ArenaWalker {
public:
  explicit ArenaWalker(Block &list) {
    visit(list, /*isOneInstant=*/false);
    // One that no command names overlaps nothing.
    for (auto alloc : list.getOps<plan::AllocOp>())
      use(alloc, ++now);
  }

  SharedSpace take() {
    return llvm::to_vector(llvm::make_second_range(lifetimes));
  }

private:
  void use(plan::AllocOp alloc, int64_t when) {
    lifetimes.try_emplace(alloc, Lifetime{alloc, when, when});
  }

  void visit(Block &block, bool isOneInstant) {
    for (Operation &op : block) {
      now += !isOneInstant;
      if (!isa<kernel::PrologueOp>(op))
        extendOperands(&op);
      for (Region &region : op.getRegions())
        visit(region.front(),
              isOneInstant || isa<kernel::SiblingsOp, plan::WhileOp>(op));
    }
  }

  /// A prologue's buffers are read by the launches that use it.
  void extendOperands(Operation *op) {
    for (Value buffer : op->getOperands())
      if (auto view = buffer.getDefiningOp<plan::ViewOp>())
        extendParts(view);
      else if (auto prologue = buffer.getDefiningOp<kernel::PrologueOp>())
        extendOperands(prologue);
  }

  void extendParts(plan::ViewOp view) {
    for (Value memory : view.getMemories()) {
      auto alloc = memory.getDefiningOp<plan::AllocOp>();
      if (!alloc || alloc.getSpace() != plan::Space::Arena)
        continue;
      use(alloc, now);
      lifetimes.find(alloc)->second.last = now;
    }
  }

  int64_t now = 0;
  llvm::MapVector<Operation *, Lifetime> lifetimes;
};
} // namespace

SmallVector<SharedSpace> plan::findLifetimes(ProgramOp program) {
  SharedSpace weights, state;
  for (auto alloc : program.getOps<AllocOp>())
    (alloc.getSpace() == Space::Weights ? weights : state)
        .push_back({alloc, 0, 0});
  return {weights, state, ArenaWalker(*program.getLoad().getBody()).take(),
          ArenaWalker(*program.getCall().getBody()).take()};
}
