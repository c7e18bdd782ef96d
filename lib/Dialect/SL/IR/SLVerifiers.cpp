//===- SLVerifiers.cpp - The rules of the sl ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every message says what to write instead.
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Layout/Chain.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::sl;

static LogicalResult verifyUnpacked(Operation *op, Type type) {
  auto scaled = dyn_cast<ScaledType>(type);
  if (scaled && scaled.getPacked())
    return op->emitOpError("cannot use a value in ")
           << (scaled.isInPanels() ? "panels" : "fragments")
           << ": only sl.relayout makes one, and only as the right operand of "
              "sl.dot; use the unpacked value here";
  return success();
}

static LogicalResult verifyParts(Operation *op, ScaledType type,
                                 TypeRange parts) {
  if (failed(verifyUnpacked(op, type)))
    return failure();
  if (ShapedType::isDynamic(type.getRows()) &&
      type.getLayout().getPaddedExtent(scaleloom::Axis::Row, 1) > 1)
    return op->emitOpError("cannot give a tensor type to dynamic rows that are "
                           "padded; use row_major scales and sl.relayout");
  SmallVector<RankedTensorType> expected = type.getPartTypes();
  if (parts.size() != expected.size())
    return op->emitOpError("needs the codes and one tensor per scale level, ")
           << expected.size() << " in all, but has " << parts.size();
  for (auto [index, part] : llvm::enumerate(parts)) {
    if (part == expected[index])
      continue;
    InFlightDiagnostic error = op->emitOpError("needs ");
    if (index == 0)
      error << "the codes";
    else
      error << "the scales of level " << index - 1;
    return error << " to have type " << expected[index] << ", not " << part;
  }
  return success();
}

static LogicalResult verifySameShape(Operation *op) {
  ArrayRef<int64_t> input = getShape(op->getOperand(0).getType());
  if (input != getShape(op->getResult(0).getType()))
    return op->emitOpError("cannot change the shape; give the result the shape "
                           "of the input");
  return success();
}

LogicalResult ParameterOp::verify() {
  auto tensor = dyn_cast<RankedTensorType>(getType());
  if (ShapedType::isDynamicShape(getShape(getType())) ||
      (tensor && !lookupElementType(tensor.getElementType())))
    return emitOpError(
        "needs the static shape and the element type that the checkpoint has");
  return success();
}

LogicalResult AssembleOp::verify() {
  return verifyParts(*this, getType(), getParts().getTypes());
}

LogicalResult DisassembleOp::verify() {
  return verifyParts(*this, getInput().getType(), getParts().getTypes());
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifySameShape(*this)) ||
      failed(verifyUnpacked(*this, getType())))
    return failure();
  const Format &format = getType().getFormat();
  if (std::optional<std::string> fault =
          findQuantizeFault(format, getQuantizeRule()))
    return emitOpError("cannot produce this format by 'rule = ")
           << stringifyRule(getRule()) << "': " << *fault;
  if (getGlobal() && format.levels.size() < 2)
    return emitOpError("has a 'global' that the format has no level for; "
                       "remove it, or add 'f32 per [*, *]' to the scales");
  return success();
}

LogicalResult DequantizeOp::verify() {
  return success(succeeded(verifySameShape(*this)) &&
                 succeeded(verifyUnpacked(*this, getInput().getType())));
}

LogicalResult RelayoutOp::verify() {
  if (failed(verifySameShape(*this)) ||
      failed(verifyUnpacked(*this, getInput().getType())))
    return failure();
  if (getInput().getType().getFormat() != getType().getFormat())
    return emitOpError("cannot change the format; use sl.dequantize and "
                       "sl.quantize for that");
  return success();
}

static LogicalResult verifyDotShapes(DotOp dot) {
  ArrayRef<int64_t> lhs = getShape(dot.getLhs().getType());
  ArrayRef<int64_t> rhs = getShape(dot.getRhs().getType());
  if (lhs.size() < 2 || rhs.size() < 2)
    return dot.emitOpError("needs operands of rank 2 or more; write a vector "
                           "as 1xK");
  if (ShapedType::isDynamicShape(rhs) || ShapedType::isDynamic(lhs.back()))
    return dot.emitOpError("needs a static K and a static right operand; put "
                           "the operand with dynamic rows on the left");
  if (lhs.back() != rhs.back())
    return dot.emitOpError("contracts the last dimension of both operands, but "
                           "they are ")
           << lhs.back() << " and " << rhs.back()
           << "; write the right operand as [N, K]";
  if (rhs.size() > 2 && lhs.drop_back(2) != rhs.drop_back(2))
    return dot.emitOpError("needs the right operand to have the batch "
                           "dimensions of the left one, or none");

  SmallVector<int64_t> shape(lhs);
  shape.back() = rhs.drop_back().back();
  if (dot.getType().getShape() != ArrayRef(shape))
    return dot.emitOpError("needs the result type ")
           << dot.getType().clone(shape);

  for (auto [index, extra] : llvm::enumerate(dot.getExtras())) {
    auto fits = [](int64_t size, int64_t full) {
      return size == 1 || size == full;
    };
    if (!std::ranges::equal(getShape(extra.getType()), shape, fits))
      return dot.emitOpError("needs epilogue operand ")
             << index << " to have the result's rank, with each dimension "
             << "equal to the result's or 1";
  }
  return success();
}

static LogicalResult verifyAccumulator(DotOp dot) {
  if (dot.getAcc().isF32())
    return success();
  if (!dot.getAcc().isSignlessInteger(32))
    return dot.emitOpError("sums in f32 or i32; write 'acc f32', and convert "
                           "in the epilogue");
  Format lhs = getFormat(dot.getLhs().getType());
  Format rhs = getFormat(dot.getRhs().getType());
  if (isFloat(lhs.element) || isFloat(rhs.element) || lhs.rounding ||
      rhs.rounding)
    return dot.emitOpError("cannot sum floats in i32; write 'acc f32'");
  if (!lhs.levels.empty() || !rhs.levels.empty())
    return dot.emitOpError(
        "cannot apply scales to an i32 sum; write 'acc f32', "
        "or apply scales that are constant along K in the "
        "epilogue");
  int64_t k = getShape(dot.getLhs().getType()).back();
  if (!sumFitsInt32(lhs, rhs, k))
    return dot.emitOpError("may overflow i32 with K = ")
           << k << "; write 'acc f32', or split K";
  return success();
}

LogicalResult DotOp::verify() {
  for (Value operand : {getLhs(), getRhs()}) {
    auto tensor = dyn_cast<RankedTensorType>(operand.getType());
    if (tensor &&
        !isa<Float16Type, BFloat16Type, Float32Type>(tensor.getElementType()))
      return emitOpError("takes plain tensors of f16, bf16 or f32, not ")
             << tensor << "; state the format of codes with sl.assemble";
  }
  if (failed(verifyUnpacked(*this, getLhs().getType())) ||
      failed(verifyDotShapes(*this)) || failed(verifyAccumulator(*this)))
    return failure();
  if (!getEpilogue().empty())
    return success();
  if (!getExtras().empty())
    return emitOpError("has extra operands that nothing uses; add an epilogue");
  if (getType().getElementType() != getAcc())
    return emitOpError("converts nothing implicitly; add an epilogue from ")
           << getAcc() << " to " << getType().getElementType();
  return success();
}

static LogicalResult verifyYield(Operation *op, Block &block,
                                 TypeRange expected, StringRef advice) {
  auto yield = dyn_cast<YieldOp>(block.back());
  if (!yield)
    return op->emitOpError("needs its region to end with sl.yield");
  if (yield.getValues().getTypes() != expected)
    return yield.emitOpError("yields ")
           << yield.getValues().getTypes() << ", but the result needs "
           << expected << "; " << advice;
  return success();
}

LogicalResult DotOp::verifyRegions() {
  if (getEpilogue().empty())
    return success();
  Block &block = getEpilogue().front();
  SmallVector<Type> arguments = {getAcc()};
  for (Value extra : getExtras())
    arguments.push_back(getElementTypeOrSelf(extra));
  if (!llvm::equal(block.getArgumentTypes(), arguments))
    return emitOpError("needs its epilogue to take the sum and an element of "
                       "each extra operand: ")
           << TypeRange(arguments);
  for (Operation &op : block.without_terminator())
    if (op.getNumRegions() > 0 || !isMemoryEffectFree(&op) ||
        !llvm::all_of(op.getResultTypes(),
                      [](Type type) { return type.isIntOrFloat(); }))
      return op.emitOpError("cannot be part of an epilogue; use scalar arith "
                            "and math ops");
  return verifyYield(*this, block, getType().getElementType(),
                     "convert the value explicitly");
}

LogicalResult AtLoadOp::verifyRegions() {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(getBody(), captured);
  for (Value value : captured) {
    // Constants and empty tensors have no operands.
    Operation *source = value.getDefiningOp();
    if (source ? source->getNumOperands() > 0 : !isWeightArgument(value))
      return emitOpError("uses a value that changes from call to call; mark "
                         "its argument {sl.weight}, or move the work out");
  }
  return verifyYield(*this, getBody().front(), getResultTypes(),
                     "list the yielded types after '->'");
}

/// Null for a tensor of rank 0.
static Type getLayerType(Type stack) {
  auto tensor = dyn_cast<RankedTensorType>(stack);
  if (!tensor)
    return cast<StackType>(stack).getLayerType();
  return tensor.getRank() > 0 ? tensor.clone(tensor.getShape().drop_front())
                              : Type();
}

void PickOp::build(OpBuilder &builder, OperationState &state, Value stack,
                   Value index) {
  build(builder, state, getLayerType(stack.getType()), stack, index);
}

int64_t PickOp::getCount() {
  auto stack = dyn_cast<StackType>(getStack().getType());
  return stack ? stack.getCount() : getShape(getStack().getType()).front();
}

bool PickOp::isAligned() {
  if (isa<StackType>(getStack().getType()))
    return true;
  const int64_t bits = getDeviceBits(getElementType(getType())) *
                       llvm::product_of(getShape(getType()));
  return bits % (8 * scaleloom::Window::kAlignment) == 0;
}

LogicalResult PickOp::verify() {
  if (getType() != getLayerType(getStack().getType()) || getCount() < 1)
    return emitOpError("needs a stack of one or more layers, which have the "
                       "type of its result");
  return success();
}

LogicalResult StackOp::verifyRegions() {
  Block &body = getBody().front();
  if (getNumResults() == 0 || body.getNumArguments() != 1 ||
      !body.getArgument(0).getType().isIndex())
    return emitOpError("needs a result, and a region that takes an index");
  SmallVector<Type> layers;
  for (Type type : getResultTypes()) {
    const int64_t count = cast<StackType>(type).getCount();
    layers.push_back(getLayerType(type));
    if (count != getCount() || count < 1 || count > kMaxExtent ||
        !isa<RankedTensorType, ScaledType>(layers.back()) ||
        ShapedType::isDynamicShape(getShape(layers.back())))
      return emitOpError("needs stacks of one count, from 1 to ")
             << kMaxExtent << ", of static tensors or scaled values";
  }
  return verifyYield(*this, body, layers, "yield one layer of each stack");
}

LogicalResult ScatterOp::verifyRegions() {
  const RankedTensorType input = getInput().getType(),
                         updates = getUpdates().getType();
  SmallVector<int64_t> shape(getRows().getType().getShape());
  if (input.getRank() > 0)
    shape.push_back(input.getShape().back());
  if (input.getRank() == 0 || updates.getShape() != ArrayRef(shape))
    return emitOpError("needs one row of updates for each element of 'rows', "
                       "as long as the last dimension of the input");
  const Type element = input.getElementType();
  // Two threads cannot each write part of a byte.
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() == 4 ||
      element.isFloat(6))
    return emitOpError("is not supported on ") << element << "; widen it first";
  if (getInPlace() && llvm::count(getOperands(), getInput()) > 1)
    return emitOpError("cannot be 'in_place' if its input is another operand");
  Block &body = getCombiner().front();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!llvm::equal(body.getArgumentTypes(),
                   std::array{element, updates.getElementType()}) ||
      !yield || !llvm::equal(yield.getOperandTypes(), std::array{element}))
    return emitOpError("needs a region that takes an element of the input and "
                       "one of the updates, and yields ")
           << element;
  return success();
}
