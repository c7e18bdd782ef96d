//===- HostSteps.cpp - The commands that run on the CPU -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Plan/PlanBuilder.h"
#include "../../CodeGen/TileFunctions.h"
#include "abi/Cache.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Target/Kernels.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;

static std::unique_ptr<plan::FunctionT> generateFunction(PlanBuilder &builder,
                                                         Operation *op) {
  auto generated = std::make_unique<plan::FunctionT>();
  SmallVector<Value> tensors = getTileInputs(op);
  tensors.push_back(op->getResult(0));
  if (tensors.size() > plan::kMaxTileBuffers) {
    op->emitOpError("has more than ") << plan::kMaxTileBuffers << " operands";
    return nullptr;
  }
  FailureOr<std::string> symbol = builder.code.add(op);
  if (failed(symbol))
    return nullptr;
  generated->symbol = *symbol;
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

/// Whether the op after `group` is a dot that is to run in the same command.
static bool isMergedSibling(ArrayRef<DotOp> group) {
  auto next = dyn_cast<DotOp>(group.back()->getNextNode());
  return next && next.getMerged() && next.canMergeWith(group.back()) &&
         llvm::none_of(group.drop_back(), [&](DotOp earlier) {
           return llvm::is_contained(next.getExtras(), earlier.getResult());
         });
}

static LogicalResult emit(PlanBuilder &builder, DotOp first) {
  if (builder.hasBuffers(first))
    return success();
  plan::DotT dot;
  dot.lhs = builder.describe(first.getLhs());
  SmallVector<DotOp> group = {first};
  while (group.size() < plan::kMaxProducts && isMergedSibling(group))
    group.push_back(cast<DotOp>(group.back()->getNextNode()));
  for (DotOp op : group) {
    const Kernel *kernel = lookupKernel(op, builder.target);
    auto rhs = dyn_cast<ScaledType>(op.getRhs().getType());
    if (!kernel || !kernel->id || !rhs || !rhs.getPacked())
      return op.emitOpError("is not routed; run sl-route-dots first");
    dot.kernel = uint8_t(*kernel->id);
    dot.accumulator = uint8_t(getElementType(op.getAcc()));
    builder.allocate(op);
    plan::ProductT &product =
        *dot.products.emplace_back(std::make_unique<plan::ProductT>());
    product.rhs = builder.describe(op.getRhs());
    product.reads_previous =
        op != first &&
        llvm::is_contained(op.getExtras(), op->getPrevNode()->getResult(0));
    product.epilogue = generateFunction(builder, op);
    if (!product.epilogue)
      return failure();
  }
  if (group.size() > 1)
    builder.label += " and " + std::to_string(group.size() - 1) + " more";
  builder.append(std::move(dot));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, nn::PositionsOp op) {
  builder.allocate(op);
  plan::PositionsT positions;
  positions.output = builder.describeBuffer(op);
  builder.append(std::move(positions));
  return success();
}

static LogicalResult emit(PlanBuilder &builder, nn::AttentionOp op) {
  builder.allocate(op);
  plan::AttentionT attention;
  attention.queries = builder.describeBuffer(op.getQueries());
  attention.keys = builder.describeBuffer(op.getKeys());
  attention.values = builder.describeBuffer(op.getValues());
  attention.output = builder.describeBuffer(op);
  attention.heads = op.getType().getShape()[1];
  attention.key_heads = op.getKeys().getType().getShape()[1];
  attention.head_size = op.getType().getShape()[2];
  attention.context = nn::getContextSize(op);
  attention.window = int64_t(op.getWindow().value_or(attention.context));
  attention.scale = op.getScale().convertToFloat();
  attention.cache = std::make_unique<plan::Buffer>();
  builder.refer(
      builder.allocateState(scaleloom::plan::getCacheBytes(
          attention.key_heads, attention.head_size, attention.context)),
      *attention.cache);
  builder.append(std::move(attention));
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
  std::tie(loop.tile_rows, loop.tile_columns) = getLoopTile(op);
  loop.function = generateFunction(builder, op);
  if (!loop.function)
    return failure();
  builder.append(std::move(loop));
  return success();
}

LogicalResult sl::emitHostStep(PlanBuilder &builder, Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<DequantizeOp, DotOp, GatherOp, ParameterOp, QuantizeOp, RelayoutOp,
            nn::AttentionOp, nn::PositionsOp>(
          [&](auto typed) { return emit(builder, typed); })
      .Default([&](Operation *other) { return emitLoop(builder, other); });
}
