//===- Actions.cpp - Each step as an action of Plan.fbs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PlanWriter.h"
#include "abi/Launch.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Target/Kernels.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::ElementFunction;
using kernel::StepOpInterface;
using schema::ActionUnion;

static LogicalResult refuseUntiled(Operation *op) {
  return op->emitOpError(
      "has no tile or no grid; run kernel-choose-tiles first");
}

/// For the actions that have an `input` and an `output` operand.
template <typename Action>
static Action describeTransfer(PlanWriter &writer, StepOpInterface step) {
  Action action;
  action.input = writer.describe(step.getInputs().front());
  if constexpr (std::is_same_v<decltype(action.output),
                               std::unique_ptr<schema::Buffer>>)
    action.output = writer.locateOne(step.getOutputs().front());
  else
    action.output = writer.describe(step.getOutputs().front());
  return action;
}

static bool isInPanels(Value view) {
  auto type = dyn_cast<ScaledType>(kernel::getValueType(view.getType()));
  return type && type.isInPanels();
}

//===----------------------------------------------------------------------===//
// The CPU
//===----------------------------------------------------------------------===//

/// Generates a loop or an epilogue, whose buffers are the last inputs of `step`
/// and then its output. Null after an error.
static std::unique_ptr<schema::FunctionT>
describeFunction(PlanWriter &writer, StepOpInterface step,
                 const ElementFunction &source, bool hasWholeRows = false) {
  FailureOr<std::string> symbol = writer.functions.add(source, hasWholeRows);
  if (failed(symbol))
    return nullptr;
  auto function = std::make_unique<schema::FunctionT>();
  function->symbol = *symbol;
  for (Value view : step->getOperands().take_back(source.inputs.size() + 1))
    function->buffers.push_back(writer.locate(view).front());
  llvm::append_range(function->buffers, writer.locateSizes(source.function));
  return function;
}

static LogicalResult writeLoop(PlanWriter &writer, kernel::CpuLoopOp op,
                               ActionUnion &action) {
  if (!op.getTile())
    return refuseUntiled(op);
  const auto source = ElementFunction::forLoop(op, op.getBodyAttr());
  auto domain = kernel::getLoopDomain(op).getDefiningOp<plan::ViewOp>();
  ArrayRef<int64_t> shape = getShape(domain.getType().getValueType()),
                    tile = op.getTileAttr();
  schema::LoopT loop;
  loop.shape = toRuntimeShape(shape);
  loop.sizes = writer.numberSizes(domain.getExtentsAttr());
  loop.tile_rows = tile[0];
  loop.tile_columns = tile[1];
  loop.function = describeFunction(writer, op, source,
                                   !shape.empty() && tile[1] == shape.back());
  if (!loop.function)
    return failure();
  action.Set(std::move(loop));
  return success();
}

static LogicalResult writeDots(PlanWriter &writer,
                               ArrayRef<kernel::CpuDotOp> group,
                               ActionUnion &action) {
  kernel::CpuDotOp first = group.front();
  schema::DotT dot;
  dot.kernel = uint8_t(*lookupKernel(first.getKernel(), writer.host)->id);
  dot.accumulator = uint8_t(getElementType(first.getAcc()));
  dot.lhs = writer.describe(first.getInputs()[0]);
  if (first.getRagged()) {
    dot.groups = writer.describe(first.getInputs()[2]);
    dot.by_id = first.getRagged() == "ids";
  }
  Value previous;
  for (kernel::CpuDotOp op : group) {
    schema::ProductT &product =
        *dot.products.emplace_back(std::make_unique<schema::ProductT>());
    product.rhs = writer.describe(op.getInputs()[1]);
    if (op.getBiased())
      product.bias = writer.locateOne(op.getInputs()[3]);
    product.reads_previous = llvm::is_contained(op.getInputs(), previous);
    product.epilogue = describeFunction(
        writer, op,
        ElementFunction::forEpilogue(op, op.getEpilogueAttr(), op.getAcc(),
                                     kernel::countDotOperands(op)));
    if (!product.epilogue)
      return failure();
    previous = op.getOutputs().front();
  }
  action.Set(std::move(dot));
  return success();
}

static schema::QuantizeT describeQuantize(PlanWriter &writer,
                                          kernel::CpuCallOp op) {
  auto quantize = describeTransfer<schema::QuantizeT>(writer, op);
  quantize.rule = uint8_t(kernel::getQuantizeRule(op));
  if (op.getInputs().size() > 1)
    quantize.global = writer.locateOne(op.getInputs()[1]);
  return quantize;
}

static schema::GatherT describeGather(PlanWriter &writer,
                                      kernel::CpuCallOp op) {
  schema::GatherT gather;
  gather.rows = writer.describe(op.getInputs()[0]);
  gather.in_panels = isInPanels(op.getInputs()[0]);
  gather.indices = writer.describe(op.getInputs()[1]);
  gather.output = writer.describe(op.getOutputs()[0]);
  gather.index_name = Config(op).getString("index_name");
  return gather;
}

static schema::LoadParameterT describeLoad(PlanWriter &writer,
                                           kernel::CpuCallOp op) {
  schema::LoadParameterT load;
  load.name = Config(op).getString("name");
  load.output = writer.describe(op.getOutputs()[0]);
  load.in_panels = isInPanels(op.getOutputs()[0]);
  return load;
}

static schema::PackFragmentsT describePack(PlanWriter &writer,
                                           kernel::CpuCallOp op) {
  auto pack = describeTransfer<schema::PackFragmentsT>(writer, op);
  pack.mma = uint8_t(*cast<ScaledType>(op.getOutputTypes()[0]).getFragments());
  return pack;
}

static schema::PositionsT describePositions(PlanWriter &writer,
                                            kernel::CpuCallOp op) {
  schema::PositionsT positions;
  positions.output = writer.locateOne(op.getOutputs()[0]);
  return positions;
}

static schema::AttentionT describeAttention(PlanWriter &writer,
                                            kernel::CpuCallOp op) {
  const SmallVector<Type> types = op.getInputTypes();
  schema::AttentionT attention;
  attention.queries = writer.locateOne(op.getInputs()[0]);
  attention.keys = writer.locateOne(op.getInputs()[1]);
  attention.values = writer.locateOne(op.getInputs()[2]);
  if (op.getInputs().size() > 3)
    attention.sinks = writer.locateOne(op.getInputs()[3]);
  attention.cache = writer.locateOne(op.getOutputs()[0]);
  attention.output = writer.locateOne(op.getOutputs()[1]);
  attention.heads = getShape(types[0])[1];
  attention.key_heads = getShape(types[1])[1];
  attention.head_size = getShape(types[0])[2];
  attention.context = nn::getContextSize(op);
  attention.window = Config(op).getCount("window");
  attention.scale = Config(op).getFloat("scale");

  const Type cache = op.getOutputTypes()[0];
  attention.pages = getShape(cache)[1];
  if (const ElementType element = getFormat(cache).element;
      element != ElementType::F32)
    attention.element = uint8_t(element);
  if (isa<ScaledType>(cache))
    attention.scales =
        std::make_unique<schema::Buffer>(writer.locate(op.getOutputs()[0])[1]);
  std::tie(attention.key_scale, attention.value_scale) =
      kernel::getCacheScales(op);
  if (const std::optional<nn::Batch> batch = nn::Batch::get(op))
    attention.pool = int32_t(*batch->findPoolOfSize(attention.pages));
  return attention;
}

static schema::RoutineT describeRoutine(PlanWriter &writer,
                                        kernel::CpuCallOp op) {
  schema::RoutineT routine;
  routine.name = op.getKernel();
  for (Value view : op->getOperands())
    routine.operands.push_back(writer.describe(view));
  for (NamedAttribute entry : Config(op).getEntries()) {
    schema::NumberT &number =
        *routine.config.emplace_back(std::make_unique<schema::NumberT>());
    number.name = entry.getName().str();
    number.value =
        TypeSwitch<Attribute, double>(entry.getValue())
            .Case([](FloatAttr real) { return real.getValueAsDouble(); })
            .Case([](IntegerAttr count) { return double(count.getInt()); })
            .Default(1.0);
  }
  return routine;
}

template <auto Describe>
static void setAction(PlanWriter &writer, kernel::CpuCallOp op,
                      ActionUnion &action) {
  action.Set(Describe(writer, op));
}

static void writeCall(PlanWriter &writer, kernel::CpuCallOp op,
                      ActionUnion &action) {
  using Writer = void (*)(PlanWriter &, kernel::CpuCallOp, ActionUnion &);
  const Writer write =
      llvm::StringSwitch<Writer>(op.getKernel())
          .Case("attention", setAction<describeAttention>)
          .Case("dequantize", setAction<describeTransfer<schema::DequantizeT>>)
          .Case("gather", setAction<describeGather>)
          .Case("load_parameter", setAction<describeLoad>)
          .Case("pack_fragments", setAction<describePack>)
          .Case("pack_panels", setAction<describeTransfer<schema::PackPanelsT>>)
          .Case("positions", setAction<describePositions>)
          .Case("quantize", setAction<describeQuantize>)
          .Case("relayout", setAction<describeTransfer<schema::RelayoutT>>)
          .Default(setAction<describeRoutine>);
  write(writer, op, action);
}

//===----------------------------------------------------------------------===//
// A GPU
//===----------------------------------------------------------------------===//

static schema::CudnnMatmulT
describeMatmul(PlanWriter &writer, kernel::CudnnMatmulOp op, bool hasBackup) {
  schema::CudnnMatmulT matmul;
  matmul.lhs = writer.describe(op.getInputs()[0]);
  matmul.rhs = writer.describe(op.getInputs()[1]);
  matmul.dequantized = uint8_t(getElementType(op.getDequantized()));
  if (op.isGrouped())
    matmul.offsets = writer.describe(op.getInputs()[2]);
  for (auto [node, operand] :
       llvm::zip(op.getNodes(), op.getInputs().drop_front(2))) {
    schema::PointwiseT &step =
        *matmul.epilogue.emplace_back(std::make_unique<schema::PointwiseT>());
    step.is_factor = cast<StringAttr>(node) == "mul";
    step.operand = writer.describe(operand);
  }
  matmul.output = writer.describe(op.getOutputs().front());

  const cudnn::Requirement needed =
      cudnn::getStatedRequirement(op, writer.target);
  if (hasBackup) {
    matmul.min_version = needed.version;
    matmul.min_version_reason = needed.reason;
  } else if (needed.version > writer.result.cudnn_version) {
    writer.result.cudnn_version = needed.version;
    writer.result.cudnn_version_reason = needed.reason;
  }
  return matmul;
}

/// In the order of `kernel::countBuffers`, and then a loop's sizes.
static void addBuffers(PlanWriter &writer, kernel::LaunchOp op,
                       std::vector<schema::Buffer> &buffers) {
  kernel::PrologueOp prologue = op.getPrologue();
  if (prologue)
    buffers.insert(buffers.end(),
                   1 + getFormat(prologue.getType()).levels.size(),
                   writer.locate(prologue.getSource()).front());
  for (Value view : op->getOperands().drop_front(prologue ? 1 : 0))
    llvm::append_range(buffers, writer.locate(view));
  for (Value view : prologue ? prologue->getOperands() : ValueRange())
    llvm::append_range(buffers, writer.locate(view));
  if (op.getBody())
    llvm::append_range(buffers, writer.locateSizes(kernel::lookupFunction(
                                    op, op.getBodyAttr())));
}

static LogicalResult writeLaunches(PlanWriter &writer,
                                   ArrayRef<kernel::LaunchOp> group,
                                   ActionUnion &action) {
  schema::LaunchT launch;
  for (kernel::LaunchOp op : group) {
    if (!op.getGrid() || !op.getThreads() || !op.getSharedBytes())
      return refuseUntiled(op);
    addBuffers(writer, op, launch.buffers);
  }
  if (launch.buffers.size() > schema::LaunchArguments::kMaxBuffers)
    return group.front()->emitOpError("uses more than the ")
           << schema::LaunchArguments::kMaxBuffers
           << " tensors and sizes that a GPU kernel takes";
  llvm::Expected<kernel::JointLaunch> joint =
      kernel::JointLaunch::get(group, writer.target);
  if (!joint)
    return group.front()->emitOpError("cannot be one launch, as ")
           << toString(joint.takeError());
  const auto &[grid, threads, sharedBytes] = joint->geometry;
  launch.symbol = writer.kernels.add(*joint);
  launch.threads = int32_t(threads);
  launch.shared_bytes = int32_t(sharedBytes);
  launch.shape = toRuntimeShape(grid.getShape());
  launch.tile = grid.getTile().vec();
  launch.max_blocks = int32_t(grid.getMaxBlocks());
  launch.waits = writer.target.device == DeviceKind::Cuda;
  for (const kernel::JointLaunch::Member &member : joint->members)
    launch.counts |= member.code.counts;
  // Only a launch that runs alone has faults or tensor maps.
  const Specialization &code = joint->members.front().code;
  launch.fault = code.fault;
  for (const Specialization::TensorMap &source : code.tensorMaps) {
    schema::TensorMapT &map = *launch.tensor_maps.emplace_back(
        std::make_unique<schema::TensorMapT>());
    map.buffer = source.buffer;
    map.box_rows = source.boxRows;
    map.code_bits = source.codeBits;
    map.shape = toRuntimeShape(source.shape);
  }
  action.Set(std::move(launch));
  return success();
}

//===----------------------------------------------------------------------===//
// Any step
//===----------------------------------------------------------------------===//

static schema::CollectiveT describeCollective(PlanWriter &writer,
                                              kernel::CollectiveOp op) {
  const ArrayRef kinds = kernel::CollectiveOp::kKinds;
  auto collective = describeTransfer<schema::CollectiveT>(writer, op);
  collective.kind =
      schema::Exchange(llvm::find(kinds, op.getKind()) - kinds.begin());
  for (ArrayRef<int64_t> group : getRankGroups(op)) {
    llvm::append_range(collective.ranks, group);
    collective.group_size = int32_t(group.size());
  }
  return collective;
}

/// A profile groups commands by the first word.
static std::string getProfileLabel(StepOpInterface step) {
  return (step.getLabelAttr() ? step.getLabelAttr().getValue()
                              : step->getName().stripDialect())
      .str();
}

LogicalResult sl::writeAction(PlanWriter &writer, Operation *op,
                              schema::CommandT &command) {
  ActionUnion &action = command.action;
  auto set = [&](auto value) {
    action.Set(std::move(value));
    return success();
  };
  if (auto step = dyn_cast<StepOpInterface>(op)) {
    command.label = getProfileLabel(step);
    writer.result.is_recurrent |= kernel::isRecurrence(step);
  }
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](plan::CopyOp copy) {
        return set(describeTransfer<schema::CopyT>(writer, copy));
      })
      .Case([&](plan::UploadOp step) {
        auto upload = describeTransfer<schema::UploadT>(writer, step);
        upload.refuses_negatives = step.getRefusesNegatives();
        return set(std::move(upload));
      })
      .Case([&](kernel::CollectiveOp step) {
        return set(describeCollective(writer, step));
      })
      .Case([&](kernel::CpuCallOp call) {
        writeCall(writer, call, action);
        return success();
      })
      .Case([&](kernel::CpuLoopOp loop) {
        return writeLoop(writer, loop, action);
      })
      .Case(
          [&](kernel::CpuDotOp dot) { return writeDots(writer, dot, action); })
      .Case([&](kernel::SiblingsOp siblings) {
        Region &body = siblings.getBody();
        const auto steps = llvm::to_vector(body.getOps<StepOpInterface>());
        command.label = getProfileLabel(steps.front()) + " and " +
                        std::to_string(steps.size() - 1) + " more";
        if (isa<kernel::LaunchOp>(steps.front()))
          return writeLaunches(
              writer, llvm::to_vector(body.getOps<kernel::LaunchOp>()), action);
        return writeDots(
            writer, llvm::to_vector(body.getOps<kernel::CpuDotOp>()), action);
      })
      .Case([&](kernel::CudnnMatmulOp matmul) {
        return set(describeMatmul(writer, matmul, schema::hasBackup(command)));
      })
      .Case([&](kernel::LaunchOp launch) {
        return writeLaunches(writer, launch, action);
      })
      .Default([](Operation *other) {
        return refuseInFormat(other, "no such command");
      });
}
