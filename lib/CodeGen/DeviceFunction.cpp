//===- DeviceFunction.cpp - The generated part of a GPU kernel ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DeviceFunction.h"

#include "ElementBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::sl;

namespace {

/// Adds what differs on a GPU: densely packed narrow elements, and reductions
/// that the lanes of a warp share.
class DeviceElementBuilder final : public ElementBuilder {
public:
  DeviceElementBuilder(const kernel::ElementFunction &function,
                       OpBuilder &builder, ValueRange buffers, Value extent,
                       ModuleOp module)
      : ElementBuilder(function, builder, buffers, extent), module(module) {}

  /// Elements of 4 and 6 bits follow one another from the low bits up.
  Value load(Value pointer, Type element, Value position) override {
    const int bits = getDeviceBits(getElementType(element));
    if (bits >= 8)
      return ElementBuilder::load(pointer, element, position);
    Type word = builder.getI32Type();
    auto loadByteWith = [&](Value bit) -> Value {
      return make<arith::ExtUIOp>(
          word, ElementBuilder::load(pointer, builder.getI8Type(),
                                     make<arith::ShRUIOp>(bit, getSize(3))));
    };
    Value first = make<arith::MulIOp>(position, getSize(bits));
    Value bytes = loadByteWith(first);
    if (8 % bits != 0) {
      Value last = loadByteWith(make<arith::AddIOp>(first, getSize(bits - 1)));
      bytes = make<arith::OrIOp>(
          bytes, make<arith::ShLIOp>(last, make<arith::ConstantIntOp>(8, 32)));
    }
    Value shift =
        make<arith::TruncIOp>(word, make<arith::AndIOp>(first, getSize(7)));
    return bitcast(make<arith::TruncIOp>(getBitsType(element),
                                         make<arith::ShRUIOp>(bytes, shift)),
                   element);
  }

private:
  /// Each lane reduces every `lanes`th element. A butterfly of shuffles then
  /// gives every lane the whole result.
  Value buildReduction(unsigned loop, Value start, Step step) override {
    if (function.lanes == 1)
      return ElementBuilder::buildReduction(loop, start, step);
    Operation *combiner = kernel::findSharedCombiner(op, function.lanes);
    Value lane = call("slGetLane", builder.getI64Type(), {});
    // A sum must count its initial value once. A maximum or minimum may repeat
    // it.
    if (isa<arith::AddFOp>(combiner)) {
      Value isFirst =
          make<arith::CmpIOp>(arith::CmpIPredicate::eq, lane, getSize(0));
      start = make<arith::SelectOp>(
          isFirst, start,
          make<arith::ConstantOp>(builder.getF32FloatAttr(-0.0F)));
    }
    Value part = buildSteps(loop, lane, function.lanes, start, step);
    for (int mask = 1; mask < function.lanes; mask *= 2) {
      Value other = call("slShuffleXor", part.getType(), {part, getSize(mask)});
      Operation *combined = builder.clone(*combiner);
      combined->setOperands({part, other});
      part = combined->getResult(0);
    }
    return part;
  }

  Value call(StringRef name, Type result, ValueRange operands) {
    if (!module.lookupSymbol(name)) {
      OpBuilder top = OpBuilder::atBlockBegin(module.getBody());
      func::FuncOp::create(top, location, name,
                           builder.getFunctionType(operands.getTypes(), result))
          .setPrivate();
    }
    return func::CallOp::create(builder, location, name, result, operands)
        .getResult(0);
  }

  ModuleOp module;
};

/// The parameters of `sl_element`, in order.
enum class Argument : uint8_t { Buffers, Extent, Row, Column, Sum };

} // namespace

/// `sl_scatter(buffers, extent, rowBegin, rowEnd, column)`.
static LogicalResult buildScatter(const kernel::ElementFunction &source,
                                  ModuleOp module) {
  OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
  Type pointer = LLVM::LLVMPointerType::get(builder.getContext()),
       i64 = builder.getI64Type();
  auto function = func::FuncOp::create(
      builder, module.getLoc(), "sl_scatter",
      builder.getFunctionType({pointer, i64, i64, i64, i64}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder, module.getLoc()));
  const ValueRange arguments = function.getArguments();
  const SmallVector<Value> buffers =
      loadSlots(builder, arguments[0], countSlots(source));
  DeviceElementBuilder element(source, builder, buffers, arguments[1], module);
  Value column = arguments.back();
  return element.buildScatter(
      buffers[source.inputs.size()], {arguments[2], arguments[3]},
      {column, element.make<arith::AddIOp>(column, element.getSize(1))});
}

/// Defines `sl_element`, which returns one element's bits in an i64; or
/// `sl_scatter`, if the loop is a scatter.
static LogicalResult buildElement(const kernel::ElementFunction &source,
                                  ModuleOp module) {
  if (source.isLoop() &&
      isa<ScatterOp>(kernel::getLoopRoot(cast<func::FuncOp>(source.function))))
    return buildScatter(source, module);
  const Location location = module.getLoc();
  OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
  Type pointer = LLVM::LLVMPointerType::get(builder.getContext()),
       i64 = builder.getI64Type();
  auto function = func::FuncOp::create(
      builder, location, "sl_element",
      builder.getFunctionType({pointer, i64, i64, i64, builder.getI32Type()},
                              i64));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  auto get = [&](Argument argument) {
    return function.getArgument(unsigned(argument));
  };

  const SmallVector<Value> buffers =
      loadSlots(builder, get(Argument::Buffers),
                source.isLoop() ? countSlots(source) : source.inputs.size());
  DeviceElementBuilder element(source, builder, buffers, get(Argument::Extent),
                               module);
  const bool isFlat = kernel::isFlatOnDevice(source.result);
  SmallVector<Value> index = isFlat ? element.splitPosition(get(Argument::Row))
                                    : element.splitRow(get(Argument::Row));
  if (!isFlat && !index.empty())
    index.back() = get(Argument::Column);
  Value value = element.compute(
      index,
      source.sum ? element.bitcast(get(Argument::Sum), source.sum) : Value());
  if (!value)
    return failure();
  value = element.bitcast(value, element.getBitsType(value.getType()));
  func::ReturnOp::create(builder, location,
                         value.getType() == i64
                             ? value
                             : element.make<arith::ExtUIOp>(i64, value));
  return success();
}

/// Wraps `source` as `uint32_t symbol(const uint32_t *scalars)`. Each argument
/// and the result are in the low bits of their word.
static void buildScalarFunction(StringRef symbol, func::FuncOp source,
                                ModuleOp module) {
  ImplicitLocOpBuilder builder =
      ImplicitLocOpBuilder::atBlockEnd(source.getLoc(), module.getBody());
  const Type pointer = LLVM::LLVMPointerType::get(builder.getContext()),
             word = builder.getI32Type();
  auto getBitsType = [&](Type type) {
    return builder.getIntegerType(type.getIntOrFloatBitWidth());
  };
  auto function = func::FuncOp::create(builder, symbol,
                                       builder.getFunctionType(pointer, word));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  IRMapping mapping;
  for (BlockArgument argument : source.getArguments()) {
    Value bits = LLVM::LoadOp::create(
        builder, word,
        LLVM::GEPOp::create(
            builder, pointer, word, function.getArgument(0),
            ArrayRef<LLVM::GEPArg>{int32_t(argument.getArgNumber())}));
    if (const Type narrow = getBitsType(argument.getType()); narrow != word)
      bits = arith::TruncIOp::create(builder, narrow, bits);
    mapping.map(argument,
                arith::BitcastOp::create(builder, argument.getType(), bits)
                    .getResult());
  }
  for (Operation &op : source.front().without_terminator())
    builder.clone(op, mapping);
  Value result = mapping.lookup(source.front().getTerminator()->getOperand(0));
  result =
      arith::BitcastOp::create(builder, getBitsType(result.getType()), result);
  if (result.getType() != word)
    result = arith::ExtUIOp::create(builder, word, result);
  func::ReturnOp::create(builder, result);
}

OwningOpRef<ModuleOp> sl::buildDeviceFunctions(const Specialization &kernel,
                                               MLIRContext *context) {
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(kernel.element ? getLocation(*kernel.element)
                                      : Location(UnknownLoc::get(context)));
  if (kernel.element && failed(buildElement(*kernel.element, *module)))
    return nullptr;
  for (auto [symbol, function] : kernel.scalarFunctions)
    buildScalarFunction(symbol, cast<func::FuncOp>(function), *module);
  return module;
}
