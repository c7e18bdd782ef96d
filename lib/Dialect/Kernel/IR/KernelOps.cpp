//===- KernelOps.cpp - The form of the kernel ops -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What depends on a chip or on one kernel is checked by its back end.
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Layout/Chain.h"

#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::kernel;

#define GET_OP_CLASSES
#include "scaleloom/Dialect/Kernel/IR/KernelOps.cpp.inc"

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

Operation *kernel::createStep(OpBuilder &builder, Location location,
                              StringRef name, ValueRange inputs,
                              ValueRange outputs, TypeRange results,
                              ArrayRef<NamedAttribute> attributes) {
  OperationState state(location, name, inputs, results, attributes);
  state.addOperands(outputs);
  state.attributes.set(LaunchOp::getOperandSegmentSizeAttr(),
                       builder.getDenseI32ArrayAttr(
                           {int32_t(inputs.size()), int32_t(outputs.size())}));
  return builder.create(state);
}

func::FuncOp kernel::lookupFunction(Operation *step, FlatSymbolRefAttr name) {
  return name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(step, name)
              : nullptr;
}

ScatterOp kernel::findInPlaceScatter(StepOpInterface step) {
  auto name = step->getAttrOfType<FlatSymbolRefAttr>("body");
  // Most loops can be told apart without a search for their body.
  if (!name || step.getInputs().size() < 3 ||
      step.getOutputTypes() != SmallVector<Type>{step.getInputTypes().front()})
    return nullptr;
  func::FuncOp body = lookupFunction(step, name);
  if (!body || body.getNumArguments() != step.getInputs().size())
    return nullptr;
  for (auto scatter : body.getOps<ScatterOp>())
    if (scatter.getInPlace() && scatter.getInput() == body.getArgument(0) &&
        isa<BlockArgument>(scatter.getUpdates()))
      return scatter;
  return nullptr;
}

Value kernel::getLoopDomain(StepOpInterface step) {
  if (ScatterOp scatter = findInPlaceScatter(step);
      scatter && scatter.walksUpdates())
    return step
        .getInputs()[cast<BlockArgument>(scatter.getUpdates()).getArgNumber()];
  return step.getOutputs().empty() ? Value(step->getResult(0))
                                   : step.getOutputs().front();
}

int64_t kernel::countRows(Type type, int64_t extent) {
  uint64_t rows = 1;
  for (ArrayRef<int64_t> shape = getShape(type);
       int64_t size : shape.drop_back(!shape.empty()))
    rows = llvm::SaturatingMultiply(
        rows, uint64_t(ShapedType::isDynamic(size) ? extent : size));
  return int64_t(std::min<uint64_t>(rows, INT64_MAX));
}

size_t kernel::countDotOperands(Operation *step) {
  // A launch takes two tables for its groups: their runs, and the order of the
  // rows.
  const size_t groups = !step->hasAttr("ragged") ? 0
                        : isa<LaunchOp>(step)    ? 2
                                                 : 1;
  return 2 + groups + step->hasAttr("biased");
}

PrologueOp LaunchOp::getPrologue() {
  return getInputs().empty() ? nullptr
                             : getInputs().front().getDefiningOp<PrologueOp>();
}

/// A scaled value that is not packed has a buffer for its codes, and one for
/// each level of scales.
static int64_t countValueBuffers(Type type) {
  auto scaled = dyn_cast<ScaledType>(type);
  return scaled && !scaled.getPacked()
             ? 1 + std::ssize(scaled.getFormat().levels)
             : 1;
}

int64_t kernel::countBuffers(LaunchOp launch) {
  int64_t count =
      launch.getPrologue() ? launch.getPrologue()->getNumOperands() : 0;
  for (Type type :
       llvm::concat<Type>(launch.getInputTypes(), launch.getOutputTypes()))
    count += countValueBuffers(type);
  return count;
}

static LogicalResult verifyStored(Operation *op, Type type) {
  if (isa<ScaledType>(type))
    return success();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() ||
      !lookupElementType(tensor.getElementType()))
    return op->emitOpError("takes ranked tensors and scaled values, not ")
           << type;
  return checkTensorShape([&] { return op->emitOpError() << type << ": "; },
                          tensor.getShape());
}

LogicalResult kernel::verifyStepForm(StepOpInterface step) {
  for (Type type : llvm::concat<Type>(getValueTypes(step->getOperandTypes()),
                                      llvm::to_vector(step->getResultTypes())))
    if (failed(verifyStored(step, type)))
      return failure();
  if (!llvm::all_of(step.getOutputs().getTypes(),
                    llvm::IsaPred<ReferenceTypeInterface>))
    return step->emitOpError("can write 'into' only a state or a buffer; give "
                             "a new value as a result");
  return success();
}

/// `functions` are the epilogue and the body, either of which may be null.
static LogicalResult verifyRules(StepOpInterface step,
                                 SymbolTableCollection &symbols,
                                 ArrayRef<FlatSymbolRefAttr> functions = {}) {
  for (FlatSymbolRefAttr name : functions) {
    if (!name)
      continue;
    auto function = symbols.lookupNearestSymbolFrom<func::FuncOp>(step, name);
    if (!function || !function->hasAttr(KernelDialect::kOutlinedAttr) ||
        !function.getBody().hasOneBlock())
      return step->emitOpError("needs ")
             << name << " to be a function of one block, with the attribute '"
             << KernelDialect::kOutlinedAttr << "'";
  }
  if (!getTargetAttr(step))
    return step->emitOpError("needs to know its chip; give the module the "
                             "attribute ")
           << KernelDialect::kTargetAttr << " = #kernel.target<\"CHIP\">";
  const auto *rules =
      step->getDialect()->getRegisteredInterface<RulesInterface>();
  return rules ? rules->verifyStep(step) : success();
}

LogicalResult LaunchOp::verify() { return verifyStepForm(*this); }
LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRules(*this, symbols, {getEpilogueAttr(), getBodyAttr()});
}

LogicalResult CudnnMatmulOp::verify() { return verifyStepForm(*this); }
LogicalResult CudnnMatmulOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRules(*this, symbols);
}

LogicalResult CpuDotOp::verify() { return verifyStepForm(*this); }
LogicalResult CpuDotOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRules(*this, symbols, {getEpilogueAttr()});
}

LogicalResult CpuLoopOp::verify() { return verifyStepForm(*this); }
LogicalResult CpuLoopOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRules(*this, symbols, {getBodyAttr()});
}

LogicalResult CpuCallOp::verify() { return verifyStepForm(*this); }
LogicalResult CpuCallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyRules(*this, symbols);
}

LogicalResult CollectiveOp::verify() {
  auto step = cast<StepOpInterface>(getOperation());
  if (failed(verifyStepForm(step)))
    return failure();
  if (!llvm::is_contained(kKinds, getKind()))
    return emitOpError("must be one of ") << ArrayRef(kKinds);
  const SmallVector<Type> inputs = step.getInputTypes(),
                          outputs = step.getOutputTypes();
  if (inputs.size() != 1 || outputs.size() != 1 ||
      !isa<RankedTensorType>(inputs[0]) || !isa<RankedTensorType>(outputs[0]))
    return emitOpError("takes one tensor, and gives one");
  return verifyCollective(*this, getKind(), cast<RankedTensorType>(inputs[0]),
                          cast<RankedTensorType>(outputs[0]));
}

//===----------------------------------------------------------------------===//
// Groups of steps
//===----------------------------------------------------------------------===//

static LogicalResult verifyYielded(Operation *op, Region &region) {
  Operation *yield = region.front().getTerminator();
  if (yield->getOperandTypes() != op->getResultTypes())
    return yield->emitOpError("must yield the types of the results, (")
           << op->getResultTypes() << ")";
  return success();
}

/// What `dot` writes: its result, or else its buffer.
static Value getProduct(CpuDotOp dot) {
  return dot.getOutputs().empty() ? dot.getResult(0) : dot.getOutputs()[0];
}

static bool areSiblings(CpuDotOp dot, CpuDotOp first) {
  const Type weight = dot.getInputTypes()[1], other = first.getInputTypes()[1];
  return dot.getInputs()[0] == first.getInputs()[0] &&
         dot.getKernel() == first.getKernel() &&
         dot.getAcc() == first.getAcc() &&
         dot.getRagged() == first.getRagged() &&
         (!dot.getRagged() ||
          (dot.getInputs()[2] == first.getInputs()[2] &&
           getShape(weight).take_front() == getShape(other).take_front())) &&
         getFormat(weight) == getFormat(other) &&
         getShape(weight).size() == getShape(other).size();
}

static LogicalResult verifySiblingLaunches(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (!isa<LaunchOp>(op))
      return op.emitOpError(
          "cannot be a sibling of a launch; only another launch can");
    for (Value input : op.getOperands())
      if (input.getParentBlock() == &block)
        return op.emitOpError(
            "reads a sibling, which may still be running; move it out");
  }
  return success();
}

LogicalResult SiblingsOp::verifyRegions() {
  if (Block &block = getBody().front(); isa<LaunchOp>(block.front()))
    return success(succeeded(verifySiblingLaunches(block)) &&
                   succeeded(verifyYielded(*this, getBody())));
  SmallVector<CpuDotOp> earlier;
  for (Operation &op : getBody().front().without_terminator()) {
    auto dot = dyn_cast<CpuDotOp>(op);
    if (!dot || dot.getInputs().size() < countDotOperands(dot) ||
        dot.getOutputTypes().size() != 1)
      return op.emitOpError("cannot be a sibling; only a kernel.cpu_dot of two "
                            "factors and one result can");
    if (!earlier.empty() && !areSiblings(dot, earlier.front()))
      return dot.emitOpError("needs the left operand, kernel, accumulator and "
                             "weight format of its siblings; move it out");
    for (CpuDotOp other : earlier)
      if (llvm::is_contained(dot.getInputs(), getProduct(other)) &&
          (other != earlier.back() || getShape(other.getOutputTypes()[0]) !=
                                          getShape(dot.getOutputTypes()[0])))
        return dot.emitOpError("can read only the sibling just before it, and "
                               "only if their shapes agree; move it out");
    earlier.push_back(dot);
  }
  if (earlier.empty())
    return emitOpError("has no dots; remove it");
  return verifyYielded(*this, getBody());
}

LogicalResult DispatchOp::verifyRegions() {
  return success(succeeded(verifyYielded(*this, getFew())) &&
                 succeeded(verifyYielded(*this, getMany())));
}

LogicalResult TryOp::verifyRegions() {
  return success(succeeded(verifyYielded(*this, getPreferred())) &&
                 succeeded(verifyYielded(*this, getBackup())));
}

//===----------------------------------------------------------------------===//
// Ops that take no work
//===----------------------------------------------------------------------===//

/// Counts a `?` as 1.
static int64_t countStatic(RankedTensorType type) {
  int64_t count = 1;
  for (int64_t size : type.getShape())
    count *= ShapedType::isDynamic(size) ? 1 : size;
  return count;
}

LogicalResult ViewOp::verify() {
  const RankedTensorType from = getInput().getType(), to = getType();
  if (failed(verifyStored(*this, from)) || failed(verifyStored(*this, to)))
    return failure();
  const int64_t bits = from.getElementTypeBitWidth(),
                offset = int64_t(getOffset());
  if (to.getElementTypeBitWidth() != bits)
    return emitOpError("cannot change the width of an element; use a loop");
  if (!from.hasStaticShape() || !to.hasStaticShape()) {
    // With extents of its own, `checkEntry` compares the sizes.
    if (from.hasStaticShape() != to.hasStaticShape() || offset != 0 ||
        (countStatic(from) != countStatic(to) &&
         !(*this)->hasAttr(SLDialect::kExtentsAttr)))
      return emitOpError("can only view the whole of a dynamic tensor");
    return success();
  }
  if (offset > countStatic(from) - countStatic(to))
    return emitOpError("reaches past the ")
           << countStatic(from) << " elements of its input";
  // A GPU holds two 4-bit codes in a byte, and an i1 in a byte of its own.
  const int64_t storedBits = bits == 1 ? 8 : bits;
  if (offset * storedBits % (8 * scaleloom::Window::kAlignment) != 0)
    return emitOpError("must start on a multiple of ")
           << scaleloom::Window::kAlignment
           << " bytes; copy the range with a loop";
  return success();
}

LogicalResult ReinterpretOp::verify() {
  int64_t balance = 0;
  for (auto [types, sign] : {std::pair(TypeRange(getOperandTypes()), 1),
                             std::pair(TypeRange(getResultTypes()), -1)})
    for (Type type : types) {
      if (auto stack = dyn_cast<StackType>(type); stack && sign > 0)
        type = stack.getLayerType();
      if (failed(verifyStored(*this, type)))
        return failure();
      if (ShapedType::isDynamicShape(getShape(type)))
        return emitOpError("takes only static values");
      balance += sign * countValueBuffers(type);
    }
  if (balance != 0)
    return emitOpError("needs as many buffers in its results as in its inputs");
  return success();
}

/// The blocks, and then each global scale.
static SmallVector<Type> getSplitTypes(ScaledType type) {
  Format format = type.getFormat();
  format.levels.resize(1);
  auto blocks = ScaledType::getUnpacked(type.getContext(), type.getShape(),
                                        format, type.getLayout());
  SmallVector<Type> types = {type.isClean() ? blocks.withZeroPadding()
                                            : blocks};
  llvm::append_range(types, llvm::drop_begin(type.getPartTypes(), 2));
  return types;
}

void SplitGlobalOp::build(OpBuilder &, OperationState &state, Value input) {
  state.addOperands(input);
  state.addTypes(getSplitTypes(cast<ScaledType>(input.getType())));
}

LogicalResult SplitGlobalOp::verify() {
  auto type = dyn_cast<ScaledType>(getInput().getType());
  if (!type || type.getPacked() || type.getFormat().rounding ||
      type.getFormat().levels.size() < 2 ||
      !llvm::all_of(llvm::drop_begin(type.getFormat().levels),
                    [](const ScaleLevel &level) {
                      return !level.variesAlongK() && !level.isOffset;
                    }))
    return emitOpError("needs an unpacked value whose levels after the first "
                       "are all global scales, or constant along K");
  const SmallVector<Type> types = getSplitTypes(type);
  if (!llvm::equal(getResultTypes(), types))
    return emitOpError("needs the result types ") << TypeRange(types);
  return success();
}
