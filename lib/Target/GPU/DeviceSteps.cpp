//===- DeviceSteps.cpp - The commands of a call on a GPU ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../../CodeGen/ElementBuilder.h"
#include "DotSteps.h"
#include "../../CodeGen/DeviceFunction.h"
#include "LaunchBuilder.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::sl;

static LogicalResult emit(PlanBuilder &builder, DotOp dot) {
  return emitDeviceDot(builder, dot);
}

/// The first of two steps towards a global scale.
static Extent emitMaxima(PlanBuilder &builder, Value input,
                         RankedTensorType type) {
  const Extent maxima = builder.allocateTemporary(type);
  LaunchBuilder launch(builder);
  launch.config.first = launch.pass(input);
  launch.config.result = launch.pass(type, maxima);
  launch.launch.shape = {gpu::kPartialMaxima};
  launch.launch.tile = {1};
  launch.launch.shared_bytes = launch.config.threads / gpu::kWarpSize * 4;
  launch.append("slFindMaxima");
  return maxima;
}

static int64_t getRowMultiple(ScaledType type) {
  return type.getLayout().getPaddedExtent(scaleloom::Axis::Row, 1);
}

static LogicalResult emit(PlanBuilder &builder, QuantizeOp op) {
  builder.allocate(op);
  ScaledType type = op.getType();
  LaunchBuilder launch(builder);
  gpu::Config &config = launch.config;
  if (op.getGlobal()) {
    config.second = launch.pass(op.getGlobal());
  } else if (type.getFormat().levels.size() > 1) {
    auto maxima = RankedTensorType::get({gpu::kPartialMaxima},
                                        Float32Type::get(op.getContext()));
    config.second =
        launch.pass(maxima, emitMaxima(builder, op.getInput(), maxima));
  }
  config.first = launch.pass(op.getInput());
  config.result = launch.pass(op);
  config.rule = int32_t(op.getQuantizeRule());
  config.hasGlobal = bool(op.getGlobal());
  // Each lane takes a few elements of a block.
  const int64_t block =
      type.getFormat().levels[0].getBlockColumns(type.getColumns());
  config.lanes = int32_t(llvm::bit_floor(
      uint64_t(std::clamp<int64_t>(block / 4, 1, gpu::kWarpSize))));
  launch.coverItems(type.getShape(), double(config.lanes) / double(block),
                    getRowMultiple(type));
  launch.append("slQuantize");
  return success();
}

static LogicalResult emit(PlanBuilder &builder, DequantizeOp op) {
  builder.allocate(op);
  LaunchBuilder launch(builder);
  launch.config.first = launch.pass(op.getInput());
  launch.config.result = launch.pass(op);
  launch.coverItems(op.getType().getShape());
  launch.append("slDequantize");
  return success();
}

static LogicalResult emit(PlanBuilder &builder, RelayoutOp op) {
  if (isLeftToCudnn(op, builder.target))
    return success();
  ScaledType type = op.getType();
  if (type.getPacked())
    return op.emitOpError(
        "packs panels, which only a CPU reads; run sl-route-dots first");
  builder.allocateScales(op);
  LaunchBuilder launch(builder);
  launch.config.first = launch.pass(op.getInput());
  launch.config.result = launch.pass(op);
  launch.coverItems(type.getShape(),
                    1.0 / double(type.getFormat().levels[0].getBlockColumns(
                              type.getColumns())),
                    getRowMultiple(type));
  launch.append("slRelayout");
  return success();
}

static LogicalResult emit(PlanBuilder &builder, GatherOp op) {
  if (op.getTable().getType().getPacked())
    return op.emitOpError(
        "reads panels, which only a CPU does; run sl-route-dots first");
  builder.allocate(op);
  LaunchBuilder launch(builder);
  launch.config.first = launch.pass(op.getTable());
  launch.config.second = launch.pass(op.getIndices());
  launch.config.result = launch.pass(op);
  launch.coverItems(op.getType().getShape());
  launch.launch.fault = llvm::formatv(
      "the {0} {{} is outside the {1}, which runs from 0 to {2}",
      op.getIndexName(), op.getIndexName() == "token" ? "vocabulary" : "table",
      op.getTable().getType().getRows() - 1);
  launch.append("slGather");
  return success();
}

static LogicalResult emit(PlanBuilder &builder, nn::PositionsOp op) {
  builder.allocate(op);
  LaunchBuilder launch(builder);
  launch.pass(op);
  launch.coverItems(op.getType().getShape());
  launch.append("slPositions");
  return success();
}

/// Moves the sequence on, once nothing else reads its position.
static void advanceIfLast(PlanBuilder &builder, Operation *op) {
  for (Operation *later = op->getNextNode(); later;
       later = later->getNextNode())
    if (isa<nn::AttentionOp, nn::PositionsOp>(later))
      return;
  LaunchBuilder launch(builder);
  launch.config.threads = gpu::kWarpSize;
  launch.config.context = int32_t(builder.result.max_context);
  launch.launch.fault = "{} more tokens do not fit the context, which holds " +
                        std::to_string(builder.result.max_context);
  launch.append("slAdvance");
  builder.result.state_commands = std::ssize(builder.result.call->commands);
}

static LogicalResult emit(PlanBuilder &builder, nn::AttentionOp op) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  if (shape[2] > gpu::attention::kMaxHeadSize)
    return op.emitOpError("has heads of ")
           << shape[2] << ", and a GPU takes up to "
           << gpu::attention::kMaxHeadSize;
  const int64_t context = nn::getContextSize(op);
  auto cacheType = op.getType().clone(
      {2 * context, op.getKeys().getType().getShape()[1], shape[2]});
  const Extent cache = builder.allocateState(cacheType.getNumElements() * 4);

  LaunchBuilder remember(builder);
  remember.config.first = remember.pass(op.getKeys());
  remember.pass(op.getValues());
  remember.pass(cacheType, cache);
  remember.config.context = int32_t(context);
  remember.coverItems(op.getKeys().getType().getShape());
  remember.append("slRemember");

  builder.allocate(op);
  LaunchBuilder attend(builder);
  attend.config.first = attend.pass(op.getQueries());
  attend.config.second = attend.pass(cacheType, cache);
  attend.pass(op);
  attend.config.threads = gpu::attention::kWarps * gpu::kWarpSize;
  attend.config.context = int32_t(context);
  attend.config.window =
      int32_t(std::min<uint64_t>(op.getWindow().value_or(context), context));
  attend.config.scale = op.getScale().convertToFloat();
  attend.launch.shared_bytes = gpu::attention::kSharedBytes;
  attend.coverTiles(shape.drop_back(), 1, 1);
  attend.append("slAttend");
  return success();
}

static LogicalResult emitLoop(PlanBuilder &builder, Operation *op) {
  builder.allocate(op->getResult(0));
  LaunchBuilder launch(builder);
  launch.config.result = launch.pass(op->getResult(0));
  launch.config.lanes = countLanes(op);
  if (failed(launch.generate(op)))
    return failure();
  launch.coverItems(getShape(op->getResult(0).getType()), launch.config.lanes);
  launch.append("slLoop");
  return success();
}

LogicalResult sl::emitDeviceStep(PlanBuilder &builder, Operation *op) {
  if (!isGlue(op) && !isa<DotOp, GatherOp, QuantizeOp, DequantizeOp, RelayoutOp,
                          nn::AttentionOp, nn::PositionsOp>(op))
    return op->emitOpError("is not supported on a GPU");
  if (Value stored = getTransposedSource(op->getResult(0), builder.target)) {
    builder.forward(op->getResult(0), stored);
    return success();
  }
  LogicalResult result =
      TypeSwitch<Operation *, LogicalResult>(op)
          .Case<DequantizeOp, DotOp, GatherOp, QuantizeOp, RelayoutOp,
                nn::AttentionOp, nn::PositionsOp>(
              [&](auto typed) { return emit(builder, typed); })
          .Default([&](Operation *other) { return emitLoop(builder, other); });
  if (isa<nn::AttentionOp, nn::PositionsOp>(op))
    advanceIfLast(builder, op);
  return result;
}
