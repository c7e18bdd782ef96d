//===- RoutinePatterns.cpp - Launches for the work between dots -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Patterns.h"
#include "GpuBackend.h"
#include "device/Config.h"
#include "scaleloom/Dialect/Kernel/Utils/Loops.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;
using scaleloom::gpu::kWarpSize;

static LaunchOp replaceWithLaunch(PatternRewriter &rewriter, Operation *op,
                                  StringRef kernel, ValueRange inputs,
                                  ArrayRef<NamedAttribute> config = {}) {
  auto launch =
      createStepFor<LaunchOp>(rewriter, op, inputs, op->getResultTypes(),
                              nameKernel(rewriter, kernel, config));
  rewriter.replaceOp(op, launch);
  return launch;
}

static LogicalResult launchQuantize(QuantizeOp op, PatternRewriter &rewriter,
                                    const LoweringContext &) {
  const ScaledType type = op.getType();
  SmallVector<Value> inputs = op->getOperands();
  // A global scale that is not given takes a pass over the whole input first.
  if (!op.getGlobal() && type.getFormat().levels.size() > 1)
    inputs.push_back(createStepFor<LaunchOp>(
                         rewriter, op, op.getInput(),
                         RankedTensorType::get({scaleloom::gpu::kPartialMaxima},
                                               rewriter.getF32Type()),
                         nameKernel(rewriter, "find_maxima"))
                         .getResult(0));
  // Each lane takes a few elements of a block.
  const int64_t block =
      type.getFormat().levels[0].getBlockColumns(type.getColumns());
  SmallVector<NamedAttribute> config = getConfig(op);
  config.emplace_back(
      "lanes", rewriter.getI64IntegerAttr(int64_t(llvm::bit_floor(
                   uint64_t(std::clamp<int64_t>(block / 4, 1, kWarpSize))))));
  replaceWithLaunch(rewriter, op, "quantize", inputs, config);
  return success();
}

static LogicalResult launchDequantize(DequantizeOp op,
                                      PatternRewriter &rewriter,
                                      const LoweringContext &) {
  replaceWithLaunch(rewriter, op, "dequantize", op.getInput());
  return success();
}

static LogicalResult launchRelayout(RelayoutOp op, PatternRewriter &rewriter,
                                    const LoweringContext &) {
  if (op.getType().getFragments())
    return rewriter.notifyMatchFailure(
        op, "packs fragments, which is done at load; list its operand in "
            "--weight-args");
  if (op.getType().getPacked())
    return rewriter.notifyMatchFailure(
        op, "packs panels, which only a CPU reads; run sl-route-dots first");
  replaceWithLaunch(rewriter, op, "relayout", op.getInput())
      .setScalesOnly(true);
  return success();
}

static LogicalResult launchGather(GatherOp op, PatternRewriter &rewriter,
                                  const LoweringContext &) {
  if (op.getTable().getType().isInPanels())
    return rewriter.notifyMatchFailure(
        op, "reads panels, which only a CPU does; run sl-route-dots first");
  replaceWithLaunch(rewriter, op, "gather", op->getOperands(), getConfig(op));
  return success();
}

static LogicalResult launchLoop(Operation *op, PatternRewriter &rewriter,
                                const LoweringContext &context) {
  FailureOr<kernel::Outliner::Loop> loop = outlineLoop(op, rewriter, context);
  if (failed(loop))
    return failure();
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    // Every thread reads all the row numbers. Shorter bands than the CPU's
    // repeat more of that reading, but keep more threads busy.
    const int64_t rows =
        scaleloom::divideCeil(getScatterBand(scatter), kWarpSize);
    replaceWithLaunch(rewriter, op, "scatter", loop->inputs,
                      {{"rows", rewriter.getI64IntegerAttr(rows)}})
        .setBodyAttr(loop->body);
    return success();
  }
  const int64_t lanes =
      kernel::findSharedCombiner(op, kWarpSize) ? kWarpSize : 1;
  replaceWithLaunch(rewriter, op, "loop", loop->inputs,
                    {{"lanes", rewriter.getI64IntegerAttr(lanes)}})
      .setBodyAttr(loop->body);
  return success();
}

void sl::populateGpuRoutinePatterns(RewritePatternSet &patterns,
                                    const LoweringContext &context) {
  addLowering(patterns, context, launchDequantize);
  addLowering(patterns, context, launchGather);
  addLowering(patterns, context, launchLoop);
  addLowering(patterns, context, launchQuantize);
  addLowering(patterns, context, launchRelayout);
}
