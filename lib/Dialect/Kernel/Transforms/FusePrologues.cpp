//===- FusePrologues.cpp - Norms and quantizers join their readers --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RowMatcher.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Target/ModuleTarget.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_FUSEPROLOGUES
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;
using kernel::PrologueOp;
using kernel::RowWork;

namespace {
class PrologueFuser {
public:
  PrologueFuser(ModuleOp module, const Target &target)
      : module(module), target(target), outliner(module) {}

  /// From the last op to the first, so that the longest chain is met first.
  void run() {
    SmallVector<Operation *> producers;
    module.walk([&](Operation *op) {
      if (isa<LaunchOp, kernel::ViewOp>(op) && op->getNumResults() == 1)
        producers.push_back(op);
    });
    for (Operation *op : llvm::reverse(producers)) {
      if (!op->use_empty()) {
        fuseIntoReaders(op->getResult(0));
        storeRows(op->getResult(0));
      }
      if (op->use_empty() && bypassed.contains(op)) {
        for (Value input : op->getOperands())
          if (isRowWork(input.getDefiningOp()))
            bypassed.insert(input.getDefiningOp());
        bypassed.erase(op);
        op->erase();
      }
    }
    eraseUnusedFunctions();
  }

private:
  /// Whether a prologue can replace `op`.
  static bool isRowWork(Operation *op) {
    auto launch = dyn_cast_or_null<LaunchOp>(op);
    return launch
               ? llvm::is_contained({"loop", "find_maxima"}, launch.getKernel())
               : isa_and_nonnull<kernel::ViewOp>(op);
  }

  bool canRead(OpOperand &use, const RowWork &work) const {
    auto launch = dyn_cast<LaunchOp>(use.getOwner());
    if (!launch || use.getOperandNumber() != 0 || launch.getGrid() ||
        !lookupDeviceKernel(launch, target)->readsPrologue())
      return false;
    // Every block repeats the prologue if the kernel is a dot, or if a global
    // scale must be found. That is cheap only for a few rows.
    const bool repeats =
        lookupKernel(launch.getKernel(), target) || work.findsGlobal();
    return !repeats ||
           kernel::countRows(use.get().getType(), getMaxExtent(launch)) <=
               PrologueOp::kMaxRows;
  }

  /// Gives the launches that read `value` a prologue in its place. That saves
  /// nothing, and is skipped, if a call with one row still needs `value` in
  /// memory.
  void fuseIntoReaders(Value value) {
    std::optional<RowWork> work = RowWork::match(value);
    auto view = value.getDefiningOp<kernel::ViewOp>();
    if (!work || (view && !view.getInput().hasOneUse()))
      return;
    SmallVector<OpOperand *> readers;
    for (OpOperand &use : value.getUses())
      if (canRead(use, *work))
        readers.push_back(&use);
      else if (getMinExtent(use.getOwner()) == 1)
        return;
    if (readers.empty())
      return;
    PrologueOp prologue = std::move(*work).build(outliner);
    for (OpOperand *use : readers)
      use->set(prologue);
    bypassed.insert(value.getDefiningOp());
  }

  /// Makes one launch of a norm that is still needed in memory.
  void storeRows(Value value) {
    auto last = value.getDefiningOp<LaunchOp>();
    std::optional<RowWork> work =
        last && !value.use_empty() ? RowWork::match(value) : std::nullopt;
    if (!work || !work->factor || work->findsGlobal())
      return;
    PrologueOp prologue = std::move(*work).build(outliner);
    OpBuilder builder(prologue->getNextNode());
    auto store = cast<LaunchOp>(kernel::createStep(
        builder, last.getLoc(), LaunchOp::getOperationName(),
        prologue.getResult(), /*outputs=*/{}, value.getType(),
        {{"kernel", builder.getStringAttr("store_rows")}}));
    store.setLabelAttr(last.getLabelAttr());
    value.replaceAllUsesWith(store.getResult(0));
    bypassed.insert(last);
  }

  void eraseUnusedFunctions() {
    SymbolTableCollection tables;
    const SymbolUserMap users(tables, module);
    for (auto function :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (function->hasAttr(kernel::KernelDialect::kOutlinedAttr) &&
          users.useEmpty(function))
        function.erase();
  }

  ModuleOp module;
  const Target &target;
  kernel::Outliner outliner;
  /// The ops that go, if they have lost all their users to prologues.
  DenseSet<Operation *> bypassed;
};

struct FuseProloguesPass : kernel::impl::FuseProloguesBase<FuseProloguesPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (target->device == DeviceKind::Cpu)
      return markAllAnalysesPreserved();
    PrologueFuser(getOperation(), *target).run();
  }
};
} // namespace
