//===- PlanWriter.cpp - Plan IR as the tables of Plan.fbs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PlanWriter.h"
#include "ControlWriter.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

using namespace mlir;
using namespace mlir::sl;

static_assert(plan::AllocOp::kAlignment == schema::kBufferAlignment);
static_assert(int(DeviceKind::Hip) == int(schema::Device::Hip));

/// FlatBuffers are addressed with 31 bits.
static constexpr int64_t kMaxConstantBytes = int64_t(3) << 29;

LogicalResult sl::refuseInFormat(Operation *op, StringRef what) {
  return op->emitOpError("cannot be written: version ")
         << schema::kFormatVersion << " of the plan file has " << what;
}

PlanWriter::PlanWriter(plan::ProgramOp program, const Target &target)
    : target(target), host(target.getHost()), functions(program.getContext()),
      program(program) {}

std::vector<schema::Buffer> PlanWriter::locate(Value view) const {
  auto op = view.getDefiningOp<plan::ViewOp>();
  std::vector<schema::Buffer> buffers;
  for (auto [part, memory] : llvm::enumerate(op.getMemories())) {
    const schema::Buffer &start = starts.at(memory);
    buffers.emplace_back(start.offset() + op.getOffset(part), start.index(),
                         start.space());
  }
  return buffers;
}

std::unique_ptr<schema::OperandT> PlanWriter::describe(Value view) const {
  const Type type = kernel::getValueType(view.getType());
  const Format format = getFormat(type);
  auto operand = std::make_unique<schema::OperandT>();
  operand->shape = toRuntimeShape(getShape(type));
  // A command has one dynamic size, so several `?` become one, their product.
  if (llvm::count(operand->shape, schema::kDynamic) > 1) {
    llvm::erase(operand->shape, schema::kDynamic);
    operand->shape.insert(operand->shape.begin(), schema::kDynamic);
  }
  operand->element = uint8_t(format.element);
  operand->zero = format.zero;
  if (format.rounding)
    operand->rounding = uint8_t(*format.rounding);
  for (const ScaleLevel &level : format.levels)
    operand->levels.emplace_back(level.rows, level.columns, uint8_t(level.type),
                                 level.isOffset);
  auto scaled = dyn_cast<ScaledType>(type);
  operand->scale_layout = (scaled ? scaled.getLayout() : Layout()).toString();
  operand->buffers = locate(view);
  return operand;
}

int32_t PlanWriter::numberSize(const Extent &extent) {
  const std::string text = extent.toString();
  const auto number = llvm::find(result.sizes, text) - result.sizes.begin();
  if (number == std::ssize(result.sizes))
    result.sizes.push_back(text);
  return int32_t(number);
}

std::vector<int32_t> PlanWriter::numberSizes(Attribute extents) {
  std::vector<int32_t> numbers;
  if (program.namesExtents())
    for (const Extent &extent : parseExtents(extents))
      numbers.push_back(numberSize(extent));
  return numbers;
}

std::vector<schema::Buffer> PlanWriter::locateSizes(Operation *function) {
  std::vector<schema::Buffer> slots;
  for (const Extent &extent : kernel::getPassedSizes(function))
    slots.emplace_back(/*offset=*/0, numberSize(extent), schema::Space::Size);
  return slots;
}

void PlanWriter::writeExtents() {
  for (NamedAttribute extent : program.getAllExtents()) {
    const int64_t bound = program.getBound(extent.getName());
    if (!program.namesExtents()) {
      result.max_extent = bound;
      continue;
    }
    result.extents.push_back(std::make_unique<schema::NamedExtentT>());
    result.extents.back()->name = extent.getName().str();
    result.extents.back()->bound = bound;
    // So that a command with no `?` can name size 0.
    numberSize(Extent::get(extent.getName().str()));
  }
  if (auto conditions =
          program->getAttrOfType<ArrayAttr>(SLDialect::kConditionsAttr))
    for (StringRef condition : conditions.getAsValueRange<StringAttr>())
      result.conditions.push_back(condition.str());
}

LogicalResult PlanWriter::writeSizes(Operation *op, schema::CommandT &command) {
  if (!program.namesExtents())
    return success();
  Extents sizes;
  const bool isLoop = op->hasAttr("body") || isa<plan::CopyOp>(op);
  if (isLoop)
    sizes = getDynamicExtents(
        kernel::getLoopDomain(cast<kernel::StepOpInterface>(op)));
  else
    op->walk([&](Operation *step) { sizes.append(getDistinctExtents(step)); });
  if (sizes.empty())
    return success();
  command.size = numberSize(isLoop ? getProduct(sizes) : sizes.front());
  if (isLoop)
    return success();
  const int64_t bound = program.getBound(sizes.front().toString());
  if (!llvm::all_equal(sizes) || bound > kMaxDynamicExtent)
    return op->emitOpError("is no loop, so it takes one dynamic size, of at "
                           "most ")
           << kMaxDynamicExtent;
  result.max_extent = std::max(result.max_extent, bound);
  return success();
}

template <typename Op>
static std::unique_ptr<schema::ParameterT> describeParameter(PlanWriter &writer,
                                                             Op op) {
  const ElementType element = getElementType(op.getTensorType());
  auto parameter = std::make_unique<schema::ParameterT>();
  parameter->type =
      uint8_t(op.getIsUnsigned() ? makeUnsigned(element) : element);
  parameter->shape = toRuntimeShape(getShape(op.getTensorType()));
  parameter->sizes = writer.numberSizes(op.getExtentsAttr());
  return parameter;
}

LogicalResult PlanWriter::writeSignature() {
  if (program.getOnDevice() != (target.device != DeviceKind::Cpu))
    return program.emitOpError(program.getOnDevice() ? "cannot" : "must")
           << " be 'on_device' for " << target.name;
  result.target = target.name;
  result.device = schema::Device(target.device);
  result.compute_capability = target.computeCapability;
  result.ptx_version = target.ptxVersion;
  result.architecture = host.triple.split('-').first;
  for (StringRef feature : host.features)
    result.cpu_features.push_back(feature.str());

  writeExtents();
  result.max_context = nn::getContextSize(program);
  result.ranks = int32_t(getNumRanks(program));

  for (auto op : program.getOps<plan::ArgumentOp>()) {
    starts[op] = {0, int32_t(op.getIndex()), schema::Space::Argument};
    result.arguments.push_back(describeParameter(*this, op));
    result.arguments.back()->is_weight = op.getIsWeight();
  }
  for (auto op : program.getOps<plan::ResultOp>()) {
    starts[op] = {0, int32_t(op.getIndex()), schema::Space::Result};
    result.results.push_back(describeParameter(*this, op));
  }
  return success();
}

LogicalResult PlanWriter::writeConstant(plan::ConstantOp op) {
  auto dense = cast<DenseElementsAttr>(op.getValue());
  const ElementType type = getElementType(dense.getType());
  const int64_t begin = scaleloom::roundUp(std::ssize(result.constants),
                                           schema::kBufferAlignment),
                end = begin + dense.size() * getStorageBytes(type);
  if (end > kMaxConstantBytes)
    return op.emitOpError("is supported for dense values of up to 1.5 GB in "
                          "all; pass large weights as arguments");
  starts[op] = {begin, 0, schema::Space::Constant};
  result.constants.resize(end);
  dense = dense.bitcast(IntegerType::get(op.getContext(), getBitWidth(type)));
  for (auto [index, bits] : llvm::enumerate(dense.getValues<APInt>()))
    scaleloom::storeCode(result.constants.data() + begin, int64_t(index),
                         getStorageBytes(type), bits.getZExtValue());
  return success();
}

LogicalResult PlanWriter::place(plan::AllocOp op, int64_t &spaceBytes) {
  if (!op.getOffset())
    return op.emitOpError("has no offset; run plan-assign-offsets first");
  const auto offset = int64_t(*op.getOffset());
  starts[op] = {offset, 0,
                op.getSpace() == plan::Space::Arena   ? schema::Space::Arena
                : op.getSpace() == plan::Space::State ? schema::Space::State
                                                      : schema::Space::Weights};
  spaceBytes = std::max(spaceBytes, offset + int64_t(op.getBytes()));
  return success();
}

LogicalResult PlanWriter::writeBranches(plan::IfExtentOp op,
                                        schema::CommandListT &list,
                                        Conditions when) {
  if (!program.getOnDevice())
    return refuseInFormat(op, "no choice of commands on a CPU");
  if (!when.extent.empty() && when.extent != op.getExtent())
    return refuseInFormat(op, "no choice by one extent inside that by another");
  when.extent = op.getExtent();
  const auto limit = int64_t(op.getAtMost());
  Conditions few = when;
  few.max = std::min(limit, when.max.value_or(limit));
  if (failed(writeCommands(op.getFew().front(), list, few)))
    return failure();
  when.min = std::max(when.min, std::min(limit, kMaxDynamicExtent) + 1);
  return writeCommands(op.getMany().front(), list, when);
}

LogicalResult PlanWriter::writeAttempt(plan::TryOp op,
                                       schema::CommandListT &list,
                                       Conditions when) {
  if (!program.getOnDevice())
    return refuseInFormat(op, "no choice of commands on a CPU");
  if (when.attempt)
    return refuseInFormat(op, "no plan.try inside another");
  when.attempt = ++numAttempts;
  if (failed(writeCommands(op.getPreferred().front(), list, when)))
    return failure();
  when.isBackup = true;
  return writeCommands(op.getBackup().front(), list, when);
}

LogicalResult PlanWriter::writeCommands(Block &block,
                                        schema::CommandListT &list,
                                        Conditions when) {
  auto append = [&]() -> schema::CommandT & {
    schema::CommandT &command =
        *list.commands.emplace_back(std::make_unique<schema::CommandT>());
    command.min_extent = when.min;
    command.max_extent = when.max;
    command.attempt = when.attempt;
    command.is_backup = when.isBackup;
    if (program.namesExtents() && !when.extent.empty())
      command.limited_size = numberSize(*Extent::parse(when.extent));
    return command;
  };
  auto writeInner = [&](Block &inner) {
    return writeCommands(inner, list, when);
  };
  for (Operation &op : block) {
    LogicalResult written = success();
    if (auto alloc = dyn_cast<plan::AllocOp>(op)) {
      written = place(alloc, list.arena_bytes);
    } else if (auto branch = dyn_cast<plan::IfExtentOp>(op)) {
      written = writeBranches(branch, list, when);
    } else if (auto attempt = dyn_cast<plan::TryOp>(op)) {
      written = writeAttempt(attempt, list, when);
    } else if (isa<plan::EndOfStateOp>(op)) {
      result.state_commands = std::ssize(list.commands);
    } else if (ControlWriter::takes(&op)) {
      written = ControlWriter(*this, list, append, writeInner).write(&op);
    } else if (!isa<plan::ViewOp, kernel::PrologueOp>(op)) {
      schema::CommandT &command = append();
      written = success(succeeded(writeAction(*this, &op, command)) &&
                        succeeded(writeSizes(&op, command)));
    }
    if (failed(written))
      return failure();
  }
  return success();
}

void PlanWriter::writeBatch() {
  const std::optional<nn::Batch> batch = nn::Batch::get(program);
  if (!batch)
    return;
  result.batch = std::make_unique<schema::BatchT>();
  result.batch->sequences = int32_t(batch->sequences);
  result.batch->vocabulary = batch->vocabulary;
  for (const auto [pages, window] : batch->pools)
    result.batch->pools.emplace_back(pages, window);

  // Each step's verifier has seen that its state is `[planes, pages, ...]`.
  DenseSet<Value> seen;
  program.walk([&](kernel::StepOpInterface step) {
    for (Value output : step.getOutputs())
      for (Value memory : output.getDefiningOp<plan::ViewOp>().getMemories()) {
        auto state = memory.getDefiningOp<plan::AllocOp>();
        if (!state || state.getSpace() != plan::Space::State ||
            !seen.insert(memory).second)
          continue;
        const ArrayRef<int64_t> shape =
            getShape(kernel::getValueType(output.getType()));
        result.batch->regions.emplace_back(
            *state.getOffset(), shape[0],
            state.getBytes() / shape[0] / shape[1],
            kernel::isRecurrence(step)
                ? -1
                : int32_t(*batch->findPoolOfSize(shape[1])));
      }
  });
  // The commands after those that write state run only on the tokens whose
  // results are wanted, and size 1 counts those.
  for (const auto &command :
       llvm::drop_begin(result.call->commands, result.state_commands))
    command->size = command->limited_size = 1;
}

LogicalResult PlanWriter::write() {
  if (failed(writeSignature()))
    return failure();
  for (auto op : program.getOps<plan::ConstantOp>())
    if (failed(writeConstant(op)))
      return failure();
  for (auto op : program.getOps<plan::AllocOp>())
    if (failed(place(op, op.getSpace() == plan::Space::State
                             ? result.state_bytes
                             : result.weights_bytes)))
      return failure();
  result.load = std::make_unique<schema::CommandListT>();
  result.call = std::make_unique<schema::CommandListT>();
  if (failed(writeCommands(*program.getLoad().getBody(), *result.load, {})) ||
      failed(writeCommands(*program.getCall().getBody(), *result.call, {})))
    return failure();
  writeBatch();
  return success();
}
