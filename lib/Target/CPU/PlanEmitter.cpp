//===- PlanEmitter.cpp - Routed IR as a plan ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/CPU/PlanEmitter.h"
#include "CodeGen.h"
#include "Storage.h"
#include "TileFunctions.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Layout/PanelLayout.h"
#include "scaleloom/Target/Kernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::sl;
namespace plan = scaleloom::plan;

/// FlatBuffers are addressed with 31 bits.
static constexpr int64_t kMaxConstantBytes = int64_t(3) << 29;

namespace {
class PlanBuilder {
public:
  explicit PlanBuilder(func::FuncOp function)
      : function(function), signature(function),
        code(ModuleOp::create(UnknownLoc::get(function.getContext()))) {
    result.load = std::make_unique<plan::CommandListT>();
    result.call = std::make_unique<plan::CommandListT>();
  }

  /// Fills in everything but the target and its machine code.
  LogicalResult build();

  func::FuncOp function;
  Signature signature;
  plan::PlanT result;
  OwningOpRef<ModuleOp> code;

private:
  using Parts = SmallVector<Storage *, 3>;

  plan::CommandListT &getList() {
    return phase == Phase::Load ? *result.load : *result.call;
  }
  template <typename Action> void append(Action action) {
    getList()
        .commands.emplace_back(std::make_unique<plan::CommandT>())
        ->action.Set(std::move(action));
  }

  SmallVector<int64_t> getPartBytes(Type type) const;
  void allocate(Value value);
  Parts read(Value value);
  void refer(Storage *storage, plan::Buffer &reference) {
    table.use(storage, phase, std::ssize(getList().commands), &reference);
  }
  std::unique_ptr<plan::Buffer> describeBuffer(Value value);
  std::unique_ptr<plan::OperandT> describe(Type type,
                                           ArrayRef<Storage *> parts);
  std::unique_ptr<plan::OperandT> describe(Value value) {
    return describe(value.getType(), read(value));
  }
  std::unique_ptr<plan::FunctionT> generateFunction(Operation *op);

  void emitCopy(Type type, Storage *from, Storage *to);
  LogicalResult emitBlock(Block &block);
  LogicalResult emitOp(Operation *op);
  LogicalResult emit(arith::ConstantOp op);
  LogicalResult emit(AtLoadOp op);
  LogicalResult emit(QuantizeOp op);
  LogicalResult emit(RelayoutOp op);
  LogicalResult emit(DotOp op);
  LogicalResult emitLoop(Operation *op);
  void emitResults();

  Phase phase = Phase::Call;
  StorageTable table;
  DenseMap<Value, Parts> values;
  /// The model's copy of each weight that calls read directly.
  DenseMap<Storage *, Storage *> keptWeights;
  int64_t constantBytes = 0, numFunctions = 0;
};
} // namespace

/// At the largest dynamic extent.
SmallVector<int64_t> PlanBuilder::getPartBytes(Type type) const {
  SmallVector<int64_t> shape(getShape(type));
  llvm::replace(shape, ShapedType::kDynamic, signature.maxExtent);
  auto scaled = dyn_cast<ScaledType>(type);
  if (scaled && scaled.getPacked())
    return {llvm::product_of(ArrayRef(shape).drop_back(2)) *
            scaleloom::PanelLayout(scaled.getFormat(), scaled.getRows(),
                                   scaled.getColumns())
                .getBytes()};
  auto getBytes = [](RankedTensorType tensor) {
    return tensor.getNumElements() * getStorageBytes(getElementType(tensor));
  };
  if (!scaled)
    return {getBytes(cast<RankedTensorType>(type).clone(shape))};
  return llvm::map_to_vector(ScaledType::getUnpacked(type.getContext(), shape,
                                                     scaled.getFormat(),
                                                     scaled.getLayout())
                                 .getPartTypes(),
                             getBytes);
}

void PlanBuilder::allocate(Value value) {
  for (int64_t bytes : getPartBytes(value.getType()))
    values[value].push_back(table.addTemporary(bytes, phase));
}

PlanBuilder::Parts PlanBuilder::read(Value value) {
  Parts parts = values.at(value);
  for (Storage *&part : parts) {
    if (part->space != plan::Space::Argument || part->phase == phase)
      continue;
    // The caller's weights are gone by the time of a call.
    Storage *&kept = keptWeights[part];
    if (!kept) {
      Type type = function.getArgumentTypes()[part->allocation.offset];
      llvm::SaveAndRestore atLoad(phase, Phase::Load);
      kept = table.addTemporary(getPartBytes(type).front(), phase);
      emitCopy(type, part, kept);
    }
    part = kept;
  }
  return parts;
}

std::unique_ptr<plan::Buffer> PlanBuilder::describeBuffer(Value value) {
  auto buffer = std::make_unique<plan::Buffer>();
  refer(read(value).front(), *buffer);
  return buffer;
}

std::unique_ptr<plan::OperandT>
PlanBuilder::describe(Type type, ArrayRef<Storage *> parts) {
  auto operand = std::make_unique<plan::OperandT>();
  Format format = getFormat(type);
  operand->shape = toRuntimeShape(getShape(type));
  operand->element = uint8_t(format.element);
  operand->zero = format.zero;
  if (format.rounding)
    operand->rounding = uint8_t(*format.rounding);
  for (const ScaleLevel &level : format.levels)
    operand->levels.emplace_back(level.rows, level.columns,
                                 uint8_t(level.type));
  auto scaled = dyn_cast<ScaledType>(type);
  operand->scale_layout = (scaled ? scaled.getLayout() : Layout()).toString();
  operand->buffers.resize(parts.size());
  for (auto [part, buffer] : llvm::zip_equal(parts, operand->buffers))
    refer(part, buffer);
  return operand;
}

std::unique_ptr<plan::FunctionT> PlanBuilder::generateFunction(Operation *op) {
  auto generated = std::make_unique<plan::FunctionT>();
  generated->symbol = (isa<DotOp>(op) ? "sl_epilogue_" : "sl_loop_") +
                      std::to_string(numFunctions++);
  SmallVector<Value> tensors = getTileInputs(op);
  tensors.push_back(op->getResult(0));
  if (tensors.size() > plan::kMaxTileBuffers) {
    op->emitOpError("has more than ") << plan::kMaxTileBuffers << " operands";
    return nullptr;
  }
  if (failed(buildTileFunction(*code, generated->symbol, op)))
    return nullptr;
  generated->buffers.resize(tensors.size());
  for (auto [tensor, buffer] : llvm::zip_equal(tensors, generated->buffers))
    refer(read(tensor).front(), buffer);
  return generated;
}

void PlanBuilder::emitCopy(Type type, Storage *from, Storage *to) {
  plan::CopyT copy;
  copy.input = describe(type, from);
  copy.output = describe(type, to);
  append(std::move(copy));
}

LogicalResult PlanBuilder::emit(arith::ConstantOp op) {
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  int64_t size = getPartBytes(op.getType()).front();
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
  values[op] = {table.addConstant(bytes)};
  return success();
}

LogicalResult PlanBuilder::emit(AtLoadOp op) {
  llvm::SaveAndRestore atLoad(phase, Phase::Load);
  Block &body = op.getBody().front();
  if (failed(emitBlock(body)))
    return failure();
  for (auto [kept, value] :
       llvm::zip_equal(op.getResults(), body.getTerminator()->getOperands()))
    values.insert({kept, values.lookup(value)});
  return success();
}

LogicalResult PlanBuilder::emit(QuantizeOp op) {
  allocate(op);
  plan::QuantizeT quantize;
  quantize.input = describe(op.getInput());
  quantize.output = describe(op);
  quantize.rule = uint8_t(op.getQuantizeRule());
  if (op.getGlobal())
    quantize.global = describeBuffer(op.getGlobal());
  append(std::move(quantize));
  return success();
}

LogicalResult PlanBuilder::emit(RelayoutOp op) {
  if (op.getType().getPacked()) {
    allocate(op);
    plan::PackPanelsT pack;
    pack.input = describe(op.getInput());
    pack.output = describeBuffer(op);
    append(std::move(pack));
    return success();
  }
  // Only the first level's scales move.
  Parts parts = values.at(op.getInput());
  if (parts.size() > 1)
    parts[1] = table.addTemporary(getPartBytes(op.getType())[1], phase);
  values[op] = parts;
  if (parts.size() == 1)
    return success();
  plan::RelayoutT relayout;
  relayout.input = describe(op.getInput());
  relayout.output = describe(op);
  append(std::move(relayout));
  return success();
}

LogicalResult PlanBuilder::emit(DotOp op) {
  const Kernel *kernel = lookupKernel(op.getKernel().value_or(""));
  auto rhs = dyn_cast<ScaledType>(op.getRhs().getType());
  if (!kernel || kernel->findObstacle(op) || !rhs || !rhs.getPacked())
    return op.emitOpError("is not routed; run sl-route-dots first");
  allocate(op);
  plan::DotT dot;
  dot.kernel = uint8_t(kernel->id);
  dot.accumulator = uint8_t(getElementType(op.getAcc()));
  dot.lhs = describe(op.getLhs());
  dot.rhs = describe(op.getRhs());
  dot.epilogue = generateFunction(op);
  if (!dot.epilogue)
    return failure();
  append(std::move(dot));
  return success();
}

LogicalResult PlanBuilder::emitLoop(Operation *op) {
  allocate(op->getResult(0));
  plan::LoopT loop;
  loop.shape = toRuntimeShape(getShape(op->getResult(0).getType()));
  loop.function = generateFunction(op);
  if (!loop.function)
    return failure();
  append(std::move(loop));
  return success();
}

LogicalResult PlanBuilder::emitOp(Operation *op) {
  // Scalars are computed inside the functions that use them.
  if (op->getNumResults() == 1 &&
      op->getResult(0).getType().isIntOrIndexOrFloat())
    return success();
  if (isGlue(op))
    return emitLoop(op);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<arith::ConstantOp, AtLoadOp, QuantizeOp, RelayoutOp, DotOp>(
          [&](auto typed) { return emit(typed); })
      .Case([&](tensor::EmptyOp empty) {
        allocate(empty);
        return success();
      })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>([&](auto reshape) {
        values.insert({reshape.getResult(), values.lookup(reshape.getSrc())});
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
      .Case([&](DequantizeOp source) {
        allocate(source);
        plan::DequantizeT dequantize;
        dequantize.input = describe(source.getInput());
        dequantize.output = describe(source);
        append(std::move(dequantize));
        return success();
      })
      .Default([](Operation *other) {
        return other->emitOpError("is not supported on the CPU");
      });
}

LogicalResult PlanBuilder::emitBlock(Block &block) {
  return success(llvm::all_of(block.without_terminator(), [&](Operation &op) {
    return succeeded(emitOp(&op));
  }));
}

/// A result is written in place, unless its bytes belong to something else.
void PlanBuilder::emitResults() {
  for (auto [index, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Storage *storage = read(value).front();
    if (storage->space != plan::Space::Arena || storage->phase != Phase::Call) {
      Storage *copy = table.addTemporary(0, Phase::Call);
      emitCopy(value.getType(), storage, copy);
      storage = copy;
    }
    storage->space = plan::Space::Result;
    storage->allocation.offset = int64_t(index);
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
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    bool isWeight = isWeightArgument(argument);
    values[argument] = {
        table.addArgument(index, isWeight ? Phase::Load : Phase::Call)};
    result.arguments.push_back(
        describeParameter(signature.arguments[index], isWeight));
  }
  for (const scaleloom::TensorSpec &spec : signature.results)
    result.results.push_back(describeParameter(spec, /*isWeight=*/false));
  result.max_extent = signature.maxExtent;

  if (failed(emitBlock(function.front())))
    return failure();
  emitResults();
  table.finish(result);
  return success();
}

static FailureOr<std::string> generate(ModuleOp module, const Target &target,
                                       CodeKind kind, plan::PlanT &result) {
  FailureOr<func::FuncOp> entry = findEntry(module);
  if (failed(entry) || failed(checkEntry(*entry)))
    return failure();
  module.getContext()
      ->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect>();
  PlanBuilder builder(*entry);
  if (failed(builder.build()))
    return failure();
  result = std::move(builder.result);
  return generateCode(*builder.code, target, kind);
}

void sl::registerCPUTarget(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

FailureOr<std::vector<uint8_t>> sl::emitPlan(ModuleOp module,
                                             const Target &target) {
  plan::PlanT result;
  FailureOr<std::string> code =
      generate(module, target, CodeKind::SharedObject, result);
  if (failed(code))
    return failure();
  result.code.assign(code->begin(), code->end());
  result.target = target.name;
  result.architecture = target.triple.split('-').first;
  for (StringRef feature : target.features)
    result.cpu_features.push_back(feature.str());
  return plan::serialize(result);
}

FailureOr<std::string> sl::emitAssembly(ModuleOp module, const Target &target) {
  plan::PlanT unused;
  return generate(module, target, CodeKind::Assembly, unused);
}
