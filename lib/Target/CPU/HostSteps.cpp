//===- HostSteps.cpp - The commands that run on the CPU -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Plan/PlanBuilder.h"
#include "TileFunctions.h"
#include "scaleloom/Target/Kernels.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;

static std::unique_ptr<plan::FunctionT> generateFunction(PlanBuilder &builder,
                                                         Operation *op) {
  auto generated = std::make_unique<plan::FunctionT>();
  generated->symbol = (isa<DotOp>(op) ? "sl_epilogue_" : "sl_loop_") +
                      std::to_string(builder.numFunctions++);
  SmallVector<Value> tensors = getTileInputs(op);
  tensors.push_back(op->getResult(0));
  if (tensors.size() > plan::kMaxTileBuffers) {
    op->emitOpError("has more than ") << plan::kMaxTileBuffers << " operands";
    return nullptr;
  }
  if (failed(buildTileFunction(*builder.code, generated->symbol, op)))
    return nullptr;
  generated->buffers.resize(tensors.size());
  for (auto [tensor, buffer] : llvm::zip_equal(tensors, generated->buffers))
    builder.refer(builder.read(tensor).front(), buffer);
  return generated;
}

static LogicalResult emit(PlanBuilder &builder, QuantizeOp op) {
  builder.allocate(op);
  plan::QuantizeT quantize;
  quantize.input = builder.describe(op.getInput());
  quantize.output = builder.describe(op);
  quantize.rule = uint8_t(op.getQuantizeRule());
  if (op.getGlobal())
    quantize.global = builder.describeBuffer(op.getGlobal());
  builder.append(std::move(quantize));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, DequantizeOp op) {
  builder.allocate(op);
  plan::DequantizeT dequantize;
  dequantize.input = builder.describe(op.getInput());
  dequantize.output = builder.describe(op);
  builder.append(std::move(dequantize));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, RelayoutOp op) {
  if (op.getType().getPacked()) {
    builder.allocate(op);
    plan::PackPanelsT pack;
    pack.input = builder.describe(op.getInput());
    pack.output = builder.describeBuffer(op);
    builder.append(std::move(pack));
    return success();
  }
  builder.allocateScales(op);
  plan::RelayoutT relayout;
  relayout.input = builder.describe(op.getInput());
  relayout.output = builder.describe(op);
  builder.append(std::move(relayout));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, DotOp op) {
  const Kernel *kernel = lookupKernel(op, builder.target);
  auto rhs = dyn_cast<ScaledType>(op.getRhs().getType());
  if (!kernel || !kernel->id || kernel->findObstacle(op, builder.target) ||
      !rhs || !rhs.getPacked())
    return op.emitOpError("is not routed; run sl-route-dots first");
  builder.allocate(op);
  plan::DotT dot;
  dot.kernel = uint8_t(*kernel->id);
  dot.accumulator = uint8_t(getElementType(op.getAcc()));
  dot.lhs = builder.describe(op.getLhs());
  dot.rhs = builder.describe(op.getRhs());
  dot.epilogue = generateFunction(builder, op);
  if (!dot.epilogue)
    return failure();
  builder.append(std::move(dot));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, ParameterOp op) {
  if (!op.getStored())
    return op.emitError("'")
           << op.getName() << "' needs a checkpoint; pass --weights";
  builder.allocate(op);
  plan::LoadParameterT load;
  load.name = op.getName();
  load.output = builder.describe(op);
  auto type = dyn_cast<ScaledType>(op.getType());
  load.in_panels = type && type.getPacked();
  builder.append(std::move(load));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, GatherOp op) {
  builder.allocate(op);
  plan::GatherT gather;
  gather.rows = builder.describe(op.getTable());
  gather.in_panels = op.getTable().getType().getPacked();
  gather.indices = builder.describe(op.getIndices());
  gather.output = builder.describe(op);
  gather.index_name = op.getIndexName();
  builder.append(std::move(gather));
  return success();
}

static LogicalResult emitLoop(PlanBuilder &builder, Operation *op) {
  if (!isGlue(op))
    return op->emitOpError("is not supported on the CPU");
  builder.allocate(op->getResult(0));
  plan::LoopT loop;
  loop.shape = toRuntimeShape(getShape(op->getResult(0).getType()));
  loop.function = generateFunction(builder, op);
  if (!loop.function)
    return failure();
  builder.append(std::move(loop));
  return success();
}

LogicalResult sl::emitHostStep(PlanBuilder &builder, Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<DequantizeOp, DotOp, GatherOp, ParameterOp, QuantizeOp, RelayoutOp>(
          [&](auto typed) { return emit(builder, typed); })
      .Default([&](Operation *other) { return emitLoop(builder, other); });
}
