//===- PlanOps.cpp - The plan dialect, and the form of its ops ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Plan/IR/PlanOps.h"
#include "scaleloom/Layout/Extent.h"
#include "scaleloom/Layout/FragmentLayout.h"
#include "scaleloom/Layout/PanelLayout.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::plan;
using kernel::getValueTypes; // For the generated interface methods.

#include "scaleloom/Dialect/Plan/IR/PlanDialect.cpp.inc"
#include "scaleloom/Dialect/Plan/IR/PlanEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "scaleloom/Dialect/Plan/IR/PlanTypes.cpp.inc"

#define GET_OP_CLASSES
#include "scaleloom/Dialect/Plan/IR/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): inside MLIR.
  addTypes<BufferType, MemoryType>();
  addOperations<
#define GET_OP_LIST
#include "scaleloom/Dialect/Plan/IR/PlanOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Types and sizes
//===----------------------------------------------------------------------===//

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Type valueType) {
  auto tensor = dyn_cast<RankedTensorType>(valueType);
  if (isa<ScaledType>(valueType) ||
      (tensor && !tensor.getEncoding() &&
       lookupElementType(tensor.getElementType())))
    return success();
  return emitError() << "a buffer holds a ranked tensor or a scaled value, not "
                     << valueType;
}

SmallVector<RankedTensorType> plan::getStoredTypes(Type type,
                                                   ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> shape(getShape(type));
  for (int64_t &size : shape)
    if (ShapedType::isDynamic(size))
      size = sizes.consume_front();
  auto scaled = dyn_cast<ScaledType>(type);
  if (!scaled)
    return {cast<RankedTensorType>(type).clone(shape)};
  if (!scaled.getPacked())
    return ScaledType::getUnpacked(type.getContext(), shape, scaled.getFormat(),
                                   scaled.getLayout())
        .getPartTypes();
  const int64_t columns = shape.pop_back_val();
  const Format &format = scaled.getFormat();
  const std::optional<scaleloom::MmaType> mma = scaled.getFragments();
  shape.back() =
      mma ? scaleloom::FragmentLayout(format, *mma)
                .getBytes(shape.back(), columns)
          : scaleloom::PanelLayout(format, shape.back(), columns).getBytes();
  return {RankedTensorType::get(shape, IntegerType::get(type.getContext(), 8))};
}

int64_t plan::getStoredBytes(Type element, int64_t count, bool isOnDevice) {
  const ElementType type = getElementType(element);
  return isOnDevice ? getDeviceBytes(type, count)
                    : count * getStorageBytes(type);
}

int64_t plan::getStoredBytes(RankedTensorType type, bool isOnDevice) {
  return getStoredBytes(type.getElementType(), type.getNumElements(),
                        isOnDevice);
}

//===----------------------------------------------------------------------===//
// The program and its memory
//===----------------------------------------------------------------------===//

int64_t ProgramOp::getBound(StringRef extent) {
  scaleloom::ExtentValues bounds;
  for (NamedAttribute named : getAllExtents())
    if (auto bound = dyn_cast<IntegerAttr>(named.getValue()))
      bounds[named.getName().str()] = bound.getInt();
  if (const auto found = bounds.find(std::string_view(extent));
      found != bounds.end())
    return found->second;
  const std::optional<scaleloom::Extent> formula =
      scaleloom::Extent::parse(extent);
  if (!namesExtents() || !formula || formula->getConstant() ||
      !llvm::all_of(formula->getNames(), [&](const std::string &name) {
        return bounds.contains(name);
      }))
    return 0;
  return std::max<int64_t>(formula->getRange(bounds).max, 1);
}

Value plan::getWholeMemory(Value memory) {
  while (auto pick = memory.getDefiningOp<plan::PickOp>())
    memory = pick.getStack();
  return memory;
}

LoadOp ProgramOp::getLoad() { return cast<LoadOp>(getCall()->getPrevNode()); }
plan::CallOp ProgramOp::getCall() { return cast<CallOp>(getBody()->back()); }

LogicalResult ProgramOp::verify() {
  for (NamedAttribute extent : getAllExtents()) {
    auto bound = dyn_cast<IntegerAttr>(extent.getValue());
    if (!bound || !bound.getType().isSignlessInteger(64) ||
        bound.getInt() < 1 || bound.getInt() > kMaxDynamicExtent)
      return emitOpError("needs the bound of ")
             << extent.getName() << " to be an integer from 1 to "
             << kMaxDynamicExtent;
  }
  auto isMemory = llvm::IsaPred<ArgumentOp, ResultOp, ConstantOp, AllocOp>;
  auto lists = llvm::find_if_not(*getBody(), isMemory);
  if (std::distance(lists, getBody()->end()) != 2 || !isa<LoadOp>(*lists) ||
      !isa<CallOp>(getBody()->back()))
    return emitOpError("needs its arguments, results, constants and "
                       "allocations, and then a plan.load and a plan.call");
  return success();
}

LogicalResult plan::ConstantOp::verify() {
  auto type = dyn_cast<RankedTensorType>(getValue().getType());
  if (!isa<DenseElementsAttr>(getValue()) || !type ||
      !lookupElementType(type.getElementType()))
    return emitOpError("needs a dense tensor of integers or floats");
  return checkShape([&] { return emitOpError(); }, type.getShape());
}

LogicalResult AllocOp::verify() {
  // So that their sum cannot overflow.
  constexpr uint64_t maxBytes = uint64_t(1) << 61;
  if (isa<ProgramOp>((*this)->getParentOp()) == (getSpace() == Space::Arena))
    return emitOpError("belongs in plan.load or plan.call if it is of an "
                       "arena, and otherwise in front of them");
  if (getBytes() > maxBytes || getOffset().value_or(0) > maxBytes)
    return emitOpError("needs a size and an offset below 2^61");
  if (getOffset().value_or(0) % kAlignment != 0)
    return emitOpError("needs an offset that is a multiple of ") << kAlignment;
  return success();
}

//===----------------------------------------------------------------------===//
// Commands
//===----------------------------------------------------------------------===//

/// The program's verifier checks the operands of its commands.
static LogicalResult verifyInProgram(Operation *op) {
  if (!op->getParentOfType<ProgramOp>())
    return op->emitOpError("belongs in a plan.program");
  return success();
}

static LogicalResult verifyTransfer(kernel::StepOpInterface step) {
  if (step.getInputs().size() != 1 ||
      step.getInputTypes() != step.getOutputTypes() ||
      !isa<RankedTensorType>(step.getInputTypes().front()))
    return step->emitOpError("needs one tensor, and 'into' one of its type");
  return verifyInProgram(step);
}

LogicalResult CopyOp::verify() { return verifyTransfer(*this); }
LogicalResult UploadOp::verify() { return verifyTransfer(*this); }

LogicalResult LibraryCallOp::verify() {
  if (getScalars() &&
      !llvm::all_of(*getScalars(), llvm::IsaPred<IntegerAttr, FloatAttr>))
    return emitOpError("takes integers and floats as its scalars");
  return verifyInProgram(*this);
}

static LogicalResult verifyExtent(Operation *op, StringRef extent) {
  auto program = op->getParentOfType<ProgramOp>();
  if (!program || !op->getParentOfType<plan::CallOp>() ||
      program.getBound(extent) == 0)
    return op->emitOpError(
               "needs to be in the plan.call of a program that has the "
               "extent '")
           << extent << "'";
  return success();
}

LogicalResult IfExtentOp::verify() { return verifyExtent(*this, getExtent()); }

LogicalResult plan::ExtentOp::verify() {
  return verifyExtent(*this, getExtent());
}

LogicalResult plan::ReadOp::verify() {
  auto type = dyn_cast<RankedTensorType>(getBuffer().getType().getValueType());
  if (!type || !type.hasStaticShape() || type.getNumElements() == 0 ||
      type.getElementType() != getType())
    return emitOpError("needs a static tensor of ") << getType();
  return verifyInProgram(*this);
}

LogicalResult plan::WriteOp::verify() {
  auto type = dyn_cast<RankedTensorType>(getBuffer().getType().getValueType());
  if (!type || !type.hasStaticShape() || type.getNumElements() != 1 ||
      type.getElementType() != getValue().getType())
    return emitOpError("needs a tensor of one ") << getValue().getType();
  return verifyInProgram(*this);
}

LogicalResult plan::TryOp::verify() {
  if (!(*this)->getParentOfType<CallOp>())
    return emitOpError("needs to be in a plan.call");
  return success();
}

static LogicalResult verifyFlag(Operation *op, BufferType flag) {
  auto type = RankedTensorType::get({}, IntegerType::get(op->getContext(), 1));
  if (flag.getValueType() != type)
    return op->emitOpError("needs a flag that holds a ") << type;
  return success();
}

LogicalResult IfOp::verify() { return verifyFlag(*this, getFlag().getType()); }

LogicalResult WhileOp::verify() {
  return verifyFlag(*this, getFlag().getType());
}
