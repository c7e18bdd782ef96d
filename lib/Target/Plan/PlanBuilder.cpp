//===- PlanBuilder.cpp - Where each value of a plan lives -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PlanBuilder.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"
#include "scaleloom/Layout/PanelLayout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::sl;

/// FlatBuffers are addressed with 31 bits.
static constexpr int64_t kMaxConstantBytes = int64_t(3) << 29;

PlanBuilder::PlanBuilder(func::FuncOp function, const Target &target)
    : target(target), code(function.getContext()), function(function),
      signature(function) {
  result.load = std::make_unique<plan::CommandListT>();
  result.call = std::make_unique<plan::CommandListT>();
}

int64_t PlanBuilder::getBytes(RankedTensorType type, int64_t count,
                              Phase when) const {
  ElementType element = getElementType(type);
  return isOnDevice(when) ? getDeviceBytes(element, count)
                          : count * getStorageBytes(element);
}

int64_t PlanBuilder::getBytes(RankedTensorType type, Phase when) const {
  return getBytes(type, type.getNumElements(), when);
}

/// At the largest dynamic extent. Panels are a tensor of bytes.
SmallVector<RankedTensorType> PlanBuilder::getPartTypes(Type type) const {
  SmallVector<int64_t> shape(getShape(type));
  llvm::replace(shape, ShapedType::kDynamic, signature.maxExtent);
  auto scaled = dyn_cast<ScaledType>(type);
  if (!scaled)
    return {cast<RankedTensorType>(type).clone(shape)};
  if (!scaled.getPacked())
    return ScaledType::getUnpacked(type.getContext(), shape, scaled.getFormat(),
                                   scaled.getLayout())
        .getPartTypes();
  shape.pop_back();
  shape.back() = scaleloom::PanelLayout(scaled.getFormat(), scaled.getRows(),
                                        scaled.getColumns())
                     .getBytes();
  return {RankedTensorType::get(shape, IntegerType::get(type.getContext(), 8))};
}

void PlanBuilder::allocate(Value value) {
  for (RankedTensorType type : getPartTypes(value.getType()))
    values[value].push_back(allocateTemporary(type));
}

Extent PlanBuilder::allocateState(int64_t bytes) {
  result.state_commands = std::ssize(result.call->commands) + 1;
  return {table.addState(bytes)};
}

void PlanBuilder::allocateScales(RelayoutOp op) {
  forward(op, op.getInput());
  values[op][1] = {table.addTemporary(
      getBytes(getPartTypes(op.getType())[1], phase), phase)};
}

/// By the time of a call the caller's weights are gone, and a device cannot
/// read anything that the host made.
Extent PlanBuilder::makeReadable(Extent extent, RankedTensorType type) {
  if (extent.storage->phase == phase ||
      (!isOnDevice(phase) && extent.storage->space != plan::Space::Argument))
    return extent;
  Storage *&copy =
      kept[{extent.storage, extent.offset, getBytes(type, Phase::Load)}];
  if (copy)
    return {copy};

  llvm::SaveAndRestore atLoad(phase, Phase::Load);
  copy = table.addTemporary(getBytes(type, Phase::Call), Phase::Load);
  if (!isOnDevice(Phase::Call)) {
    emitCopy(type, extent, {copy});
    return {copy};
  }
  plan::UploadT upload;
  upload.input = describe(type, extent);
  upload.output = std::make_unique<plan::Buffer>();
  refer({copy}, *upload.output);
  append(std::move(upload));
  uploads[copy] = getLastCommand().action.AsUpload();
  return {copy};
}

PlanBuilder::Parts PlanBuilder::read(Value value) {
  Parts parts = values.at(value);
  for (auto [part, type] :
       llvm::zip_equal(parts, getPartTypes(value.getType())))
    part = makeReadable(part, type);
  return parts;
}

Extent PlanBuilder::readConstant(FloatAttr scalar) {
  auto bytes =
      std::bit_cast<std::array<uint8_t, 4>>(scalar.getValue().convertToFloat());
  return makeReadable({table.addConstant(bytes)},
                      RankedTensorType::get({}, scalar.getType()));
}

void PlanBuilder::refuseNegatives(Extent extent) {
  if (plan::UploadT *upload = uploads.lookup(extent.storage))
    upload->refuses_negatives = true;
}

std::unique_ptr<plan::Buffer> PlanBuilder::describeBuffer(Value value) {
  auto buffer = std::make_unique<plan::Buffer>();
  refer(read(value).front(), *buffer);
  return buffer;
}

std::unique_ptr<plan::OperandT> PlanBuilder::describe(Type type,
                                                      ArrayRef<Extent> parts) {
  auto operand = std::make_unique<plan::OperandT>();
  Format format = getFormat(type);
  operand->shape = toRuntimeShape(getShape(type));
  operand->element = uint8_t(format.element);
  operand->zero = format.zero;
  if (format.rounding)
    operand->rounding = uint8_t(*format.rounding);
  for (const ScaleLevel &level : format.levels)
    operand->levels.emplace_back(level.rows, level.columns, uint8_t(level.type),
                                 level.isOffset);
  auto scaled = dyn_cast<ScaledType>(type);
  operand->scale_layout = (scaled ? scaled.getLayout() : Layout()).toString();
  operand->buffers.resize(parts.size());
  for (auto [part, buffer] : llvm::zip_equal(parts, operand->buffers))
    refer(part, buffer);
  return operand;
}

void PlanBuilder::emitCopy(Type type, Extent from, Extent to) {
  plan::CopyT copy;
  copy.input = describe(type, from);
  copy.output = describe(type, to);
  append(std::move(copy));
}

LogicalResult PlanBuilder::emit(arith::ConstantOp op) {
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  int64_t size = getBytes(cast<RankedTensorType>(op.getType()), Phase::Load);
  if (!dense || (constantBytes += size) > kMaxConstantBytes)
    return op.emitOpError(
        "is supported for dense values of up to 1.5 GB in all; "
        "pass large weights as arguments");
  ElementType type = getElementType(op.getType());
  std::vector<uint8_t> bytes(size);
  dense = dense.bitcast(IntegerType::get(op.getContext(), getBitWidth(type)));
  for (auto [index, bits] : llvm::enumerate(dense.getValues<APInt>()))
    scaleloom::storeCode(bytes.data(), int64_t(index), getStorageBytes(type),
                         bits.getZExtValue());
  values[op] = {{table.addConstant(bytes)}};
  return success();
}

LogicalResult PlanBuilder::emit(AtLoadOp op) {
  llvm::SaveAndRestore atLoad(phase, Phase::Load);
  Block &body = op.getBody().front();
  if (failed(emitBlock(body)))
    return failure();
  for (auto [outside, inside] :
       llvm::zip_equal(op.getResults(), body.getTerminator()->getOperands()))
    forward(outside, inside);
  return success();
}

static bool isUsedAtLoad(Operation *op) {
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    return user->getParentOfType<AtLoadOp>();
  });
}

/// As in "dot [?, 2048] model.layers.0.mlp.down_proj".
static std::string getLabel(Operation *op) {
  std::string label = op->getName().stripDialect().str();
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    label = loops.getNumReductionLoops() ? "reduce" : "loop";
  if (op->getNumResults() > 0 &&
      isa<RankedTensorType, ScaledType>(op->getResult(0).getType()))
    label += " " + scaleloom::formatShape(
                       toRuntimeShape(getShape(op->getResult(0).getType())));
  if (auto name = op->getLoc()->findInstanceOf<NameLoc>())
    return label + " " + name.getName().str();
  if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
    return label + " line " + std::to_string(file.getLine());
  return label;
}

LogicalResult PlanBuilder::emitOp(Operation *op) {
  // Scalars are computed inside the functions that use them.
  if (op->getNumResults() == 1 &&
      op->getResult(0).getType().isIntOrIndexOrFloat())
    return success();

  if (auto move = op->getNumResults() == 1 ? Move::match(op->getResult(0))
                                           : std::nullopt;
      move && move->isFree()) {
    Extent extent = values.at(move->source).front();
    extent.offset += getBytes(cast<RankedTensorType>(move->source.getType()),
                              move->movement.offset, extent.storage->phase);
    values[op->getResult(0)] = {extent};
    return success();
  }

  if (auto relayout = dyn_cast<RelayoutOp>(op);
      relayout && !relayout.getType().getPacked() &&
      !relayout.getType().getLayoutAttr()) {
    forward(relayout, relayout.getInput());
    return success();
  }

  label = getLabel(op);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<arith::ConstantOp, AtLoadOp>(
          [&](auto typed) { return emit(typed); })
      .Case([&](tensor::EmptyOp empty) {
        // One outside `sl.at_load` may be used inside it.
        llvm::SaveAndRestore when(phase,
                                  isUsedAtLoad(empty) ? Phase::Load : phase);
        allocate(empty);
        return success();
      })
      .Case([&](AssembleOp assemble) {
        Parts parts;
        for (Value part : assemble.getParts())
          parts.push_back(values.at(part).front());
        values[assemble] = parts;
        return success();
      })
      .Case([&](DisassembleOp disassemble) {
        Parts parts = values.at(disassemble.getInput());
        for (auto [tensor, part] :
             llvm::zip_equal(disassemble.getParts(), parts))
          values[tensor] = {part};
        return success();
      })
      .Default([&](Operation *other) {
        return isOnDevice(phase) ? emitDeviceStep(*this, other)
                                 : emitHostStep(*this, other);
      });
}

LogicalResult PlanBuilder::emitBlock(Block &block) {
  return success(llvm::all_of(block.without_terminator(), [&](Operation &op) {
    return succeeded(emitOp(&op));
  }));
}

/// A result is written in place, unless its bytes belong to something else, or
/// a call that has no results would write them.
void PlanBuilder::emitResults() {
  label = "copy of a result";
  for (auto [index, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Extent extent = read(value).front();
    Storage *storage = extent.storage;
    if (storage->space != plan::Space::Arena || storage->phase != Phase::Call ||
        storage->allocation.first < result.state_commands ||
        storage->allocation.bytes !=
            getBytes(getPartTypes(value.getType()).front(), Phase::Call)) {
      storage = table.addTemporary(0, Phase::Call);
      emitCopy(value.getType(), extent, {storage});
    }
    storage->space = plan::Space::Result;
    storage->index = int32_t(index);
  }
}

static std::unique_ptr<plan::ParameterT>
describeParameter(const scaleloom::TensorSpec &spec, bool isWeight) {
  auto parameter = std::make_unique<plan::ParameterT>();
  parameter->type = uint8_t(spec.type);
  parameter->shape = spec.shape;
  parameter->is_weight = isWeight;
  return parameter;
}

LogicalResult PlanBuilder::build() {
  static_assert(int(DeviceKind::Hip) == int(plan::Device::Hip));
  result.target = target.name;
  result.device = plan::Device(target.device);
  result.compute_capability = target.computeCapability;
  result.ptx_version = target.ptxVersion;
  result.architecture = target.getHost().triple.split('-').first;
  for (Target host = target.getHost(); StringRef feature : host.features)
    result.cpu_features.push_back(feature.str());

  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    bool isWeight = isWeightArgument(argument);
    values[argument] = {
        {table.addArgument(index, isWeight ? Phase::Load : Phase::Call)}};
    result.arguments.push_back(
        describeParameter(signature.arguments[index], isWeight));
  }
  for (const scaleloom::TensorSpec &spec : signature.results)
    result.results.push_back(describeParameter(spec, /*isWeight=*/false));
  result.max_extent = signature.maxExtent;
  result.max_context = signature.maxContext;

  if (failed(emitBlock(function.front())))
    return failure();
  emitResults();
  table.finish(result);
  return success();
}
