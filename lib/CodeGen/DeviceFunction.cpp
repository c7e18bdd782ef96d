//===- DeviceFunction.cpp - The generated part of a GPU kernel ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DeviceFunction.h"

#include "ElementBuilder.h"
#include "../Backend/GPU/device/Config.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::gpu::kWarpSize;

/// The op that ends a long reduction along rows, if its order does not matter.
static Operation *findSharedCombiner(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  SmallVector<unsigned> reduced;
  if (loops)
    loops.getReductionDims(reduced);
  if (reduced.size() != 1)
    return nullptr;
  const int64_t size = loops.getStaticLoopRanges()[reduced[0]];
  const bool isAlongRows =
      llvm::any_of(loops.getIndexingMapsArray(), [&](AffineMap map) {
        return map.getNumResults() > 0 &&
               map.getResults().back().isFunctionOfDim(reduced[0]);
      });
  BlockArgument partial = loops.getRegionOutputArgs()[0];
  Operation *last =
      loops.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  return isAlongRows && (ShapedType::isDynamic(size) || size >= kWarpSize) &&
                 partial.getType().isF32() && partial.hasOneUse() &&
                 *partial.user_begin() == last && last->hasOneUse() &&
                 isa<arith::AddFOp, arith::MaximumFOp, arith::MinimumFOp,
                     arith::MaxNumFOp, arith::MinNumFOp>(last)
             ? last
             : nullptr;
}

int sl::countLanes(Operation *op) {
  return findSharedCombiner(op) ? kWarpSize : 1;
}

namespace {

class DeviceElementBuilder final : public ElementBuilder {
public:
  DeviceElementBuilder(Operation *op, OpBuilder &builder, ValueRange buffers,
                       Value extent, ModuleOp module)
      : ElementBuilder(op, builder, buffers, extent), module(module) {}

  /// 4-bit elements are two to a byte, the even one low.
  Value load(Value pointer, Type element, Value position) override {
    if (element.getIntOrFloatBitWidth() != 4)
      return ElementBuilder::load(pointer, element, position);
    Type byte = builder.getI8Type();
    Value pair = ElementBuilder::load(
        pointer, byte, make<arith::ShRUIOp>(position, getSize(1)));
    Value shift = make<arith::TruncIOp>(
        byte, make<arith::ShLIOp>(make<arith::AndIOp>(position, getSize(1)),
                                  getSize(2)));
    return bitcast(make<arith::TruncIOp>(getBitsType(element),
                                         make<arith::ShRUIOp>(pair, shift)),
                   element);
  }

private:
  /// Each lane takes every 32nd step, and then the lanes exchange their parts.
  Value buildReduction(Value size, Value start, Step step) override {
    Operation *combiner = findSharedCombiner(op);
    if (!combiner)
      return ElementBuilder::buildReduction(size, start, step);
    Value lane = call("slGetLane", builder.getI64Type(), {});
    if (isa<arith::AddFOp>(combiner)) {
      Value isFirst =
          make<arith::CmpIOp>(arith::CmpIPredicate::eq, lane, getSize(0));
      start = make<arith::SelectOp>(
          isFirst, start,
          make<arith::ConstantOp>(builder.getF32FloatAttr(-0.0F)));
    }
    Value part = buildLoop(lane, size, kWarpSize, start, step);
    for (int mask = 1; mask < kWarpSize; mask *= 2) {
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

enum Parameter : uint8_t { Buffers, DynamicExtent, Row, Column, Sum };

} // namespace

OwningOpRef<ModuleOp> sl::buildElementFunction(Operation *op) {
  Location location = op->getLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  OpBuilder builder = OpBuilder::atBlockEnd(module->getBody());
  Type pointer = LLVM::LLVMPointerType::get(op->getContext()),
       i64 = builder.getI64Type();
  auto function = func::FuncOp::create(
      builder, location, "sl_element",
      builder.getFunctionType({pointer, i64, i64, i64, builder.getI32Type()},
                              i64));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  ValueRange parameters = function.getArguments();

  SmallVector<Value> buffers;
  for (int32_t index : llvm::seq(int32_t(getTileInputs(op).size())))
    buffers.push_back(LLVM::LoadOp::create(
        builder, location, pointer,
        LLVM::GEPOp::create(builder, location, pointer, pointer,
                            parameters[Buffers],
                            ArrayRef<LLVM::GEPArg>{index})));
  DeviceElementBuilder element(op, builder, buffers, parameters[DynamicExtent],
                               *module);
  SmallVector<Value> index = element.splitRow(parameters[Row]);
  if (!index.empty())
    index.back() = parameters[Column];
  auto dot = dyn_cast<DotOp>(op);
  Value value = element.compute(
      index, dot ? element.bitcast(parameters[Sum], dot.getAcc()) : Value());
  if (!value)
    return nullptr;
  value = element.bitcast(value, element.getBitsType(value.getType()));
  func::ReturnOp::create(builder, location,
                         value.getType() == i64
                             ? value
                             : element.make<arith::ExtUIOp>(i64, value));
  return module;
}
