//===- CopyLayers.cpp - Picks that need no wait ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/Kernel/Utils/Outliner.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"
#include "scaleloom/Target/ModuleTarget.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_COPYLAYERS
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;

/// Whether the host must read the device to follow the loops and branches.
static bool waitsForConditions(func::FuncOp function) {
  return function
      .walk([](Operation *op) {
        return isa<scf::ConditionOp, scf::IfOp>(op) &&
                       !isKnownToHost(op->getOperand(0))
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether generated code can compute `index`, which it cannot from a counter.
static bool needsOnlyTensors(Value index) {
  SetVector<Value> needed;
  needed.insert(index);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!isa<RankedTensorType>(needed[next].getType())) {
      if (!op || op->getNumRegions() > 0)
        return false;
      needed.insert_range(op->getOperands());
    }
  }
  return true;
}

/// Launches a loop that gives the first elements of layer `pick.getIndex()` of
/// `stack`, as a `type`.
static Value launchLayerCopy(PickOp pick, Value stack, RankedTensorType type,
                             kernel::Outliner &outliner) {
  OpBuilder builder(pick);
  Operation *copy =
      createGenerated(
          builder, pick.getLoc(), type,
          [&](IndexBuilder &at, ValueRange position) {
            SmallVector<Value> from(position);
            // A read clamps only an index that is too large.
            from.insert(from.begin(),
                        at.make<arith::MaxSIOp>(pick.getIndex(), at.get(0)));
            return at.extract(stack, from);
          })
          .getDefiningOp();
  const kernel::Outliner::Loop loop = *outliner.outlineLoop(copy);
  copy->erase();
  const DictionaryAttr config =
      builder.getDictionaryAttr({{"lanes", builder.getI64IntegerAttr(1)}});
  return kernel::createStep(
             builder, pick.getLoc(), kernel::LaunchOp::getOperationName(),
             loop.inputs,
             /*outputs=*/{}, type,
             {{"kernel", builder.getStringAttr("loop")},
              {"body", loop.body},
              {"config", config},
              {"label", builder.getStringAttr("copy of a layer")}})
      ->getResult(0);
}

static Value copyLayer(PickOp pick, kernel::Outliner &outliner) {
  if (!isa<StackType>(pick.getStack().getType()))
    return launchLayerCopy(pick, pick.getStack(),
                           cast<RankedTensorType>(pick.getType()), outliner);
  OpBuilder builder(pick);
  SmallVector<Type> stackTypes;
  SmallVector<RankedTensorType> layerTypes;
  for (RankedTensorType part : plan::getStoredTypes(pick.getType(), {})) {
    // The widest words that leave the padding after a layer unread.
    const int64_t bytes = plan::getStoredBytes(part, /*isOnDevice=*/true),
                  wordBytes = std::gcd(bytes, int64_t(8));
    const Type word = builder.getIntegerType(8 * wordBytes);
    stackTypes.push_back(RankedTensorType::get(
        {pick.getCount(),
         scaleloom::roundUp(bytes, plan::AllocOp::kAlignment) / wordBytes},
        word));
    layerTypes.push_back(RankedTensorType::get({bytes / wordBytes}, word));
  }
  auto stacks = kernel::ReinterpretOp::create(
      builder, pick.getLoc(), stackTypes, ValueRange(pick.getStack()));
  SmallVector<Value> parts;
  for (auto [stack, type] : llvm::zip_equal(stacks.getResults(), layerTypes))
    parts.push_back(launchLayerCopy(pick, stack, type, outliner));
  return kernel::ReinterpretOp::create(builder, pick.getLoc(),
                                       TypeRange(pick->getResultTypes()),
                                       ValueRange(parts))
      ->getResult(0);
}

namespace {
struct CopyLayersPass : kernel::impl::CopyLayersBase<CopyLayersPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    const auto picks = llvm::filter_to_vector(
        collectOps<PickOp>(getOperation()), [](PickOp pick) {
          return isPerCall(pick) && !isKnownToHost(pick.getIndex()) &&
                 needsOnlyTensors(pick.getIndex()) &&
                 !waitsForConditions(pick->getParentOfType<func::FuncOp>());
        });
    if (target->device == DeviceKind::Cpu || picks.empty())
      return markAllAnalysesPreserved();
    kernel::Outliner outliner(getOperation());
    for (PickOp pick : picks) {
      mlir::emitRemark(pick.getLoc(),
                       "each call copies this layer, as only the GPU has its "
                       "index, and the host would have to wait for that");
      pick.replaceAllUsesWith(copyLayer(pick, outliner));
      pick.erase();
    }
    eraseDeadKnownOps(getOperation());
  }
};
} // namespace
