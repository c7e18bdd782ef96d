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

void plan::forEachMemory(Value operand, function_ref<void(Value)> visit) {
  if (auto view = operand.getDefiningOp<ViewOp>())
    for (Value memory : view.getMemories())
      visit(getWholeMemory(memory));
  // A prologue's buffers are read by the launches that use it.
  if (auto prologue = operand.getDefiningOp<kernel::PrologueOp>())
    for (Value buffer : prologue->getOperands())
      forEachMemory(buffer, visit);
}

namespace {
class ArenaWalker {
public:
  explicit ArenaWalker(Block &list) {
    visit(list, /*isOneInstant=*/false);
    // An allocation that no command uses gets an instant of its own, so it
    // overlaps nothing.
    list.walk([&](plan::AllocOp alloc) { use(alloc, ++now); });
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
      if (isa<scf::WhileOp>(op))
        useThroughout(&op);
      if (!isa<kernel::PrologueOp>(op))
        forEachAlloc(&op, [&](plan::AllocOp alloc) { extend(alloc); });
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          visit(inner,
                isOneInstant || isa<kernel::SiblingsOp, plan::WhileOp>(op));
      if (isa<scf::WhileOp>(op))
        useThroughout(&op);
    }
  }

  static void forEachAlloc(Operation *op,
                           function_ref<void(plan::AllocOp)> visit) {
    for (Value operand : op->getOperands())
      plan::forEachMemory(operand, [&](Value memory) {
        auto alloc = memory.getDefiningOp<plan::AllocOp>();
        if (alloc && alloc.getSpace() == plan::Space::Arena)
          visit(alloc);
      });
  }

  /// A later round may read what an earlier one wrote.
  void useThroughout(Operation *loop) {
    loop->walk([&](Operation *op) {
      forEachAlloc(op, [&](plan::AllocOp alloc) {
        if (!loop->isAncestor(alloc))
          extend(alloc);
      });
    });
  }

  void extend(plan::AllocOp alloc) {
    use(alloc, now);
    lifetimes.find(alloc)->second.last = now;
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
