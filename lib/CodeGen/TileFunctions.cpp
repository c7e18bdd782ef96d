//===- TileFunctions.cpp - The CPU's loops over a tile --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every function is two loops around one element of the result. LLVM
// vectorises the inner one.
//
//===----------------------------------------------------------------------===//

#include "TileFunctions.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// The parameters of a TileFunction, after its buffers.
enum Parameter : uint8_t {
  DynamicExtent,
  RowBegin,
  RowEnd,
  ColumnBegin,
  ColumnEnd,
  Sums,
  SumsStride,
  NumParameters,
};

} // namespace

static LogicalResult buildLoops(const kernel::ElementFunction &source,
                                bool hasWholeRows, func::FuncOp function) {
  OpBuilder builder = OpBuilder::atBlockEnd(function.addEntryBlock());
  ValueRange parameters = function.getArguments().take_back(NumParameters),
             buffers = function.getArguments().drop_back(NumParameters);
  ElementBuilder element(source, builder, buffers, parameters[DynamicExtent]);
  auto openLoop = [&](Value begin, Value end) {
    auto loop = scf::ForOp::create(builder, function.getLoc(), begin, end,
                                   element.getSize(1));
    builder.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  };
  builder.setInsertionPoint(func::ReturnOp::create(builder, function.getLoc()));

  // With constant bounds, LLVM can resolve index arithmetic along a short row.
  const Value output = buffers[source.inputs.size()];
  ElementBuilder::Range columns = {parameters[ColumnBegin],
                                   parameters[ColumnEnd]};
  if (hasWholeRows)
    columns = {element.getSize(0), element.getResultSizes().back()};
  if (element.isScatter())
    return element.buildScatter(
        output, {parameters[RowBegin], parameters[RowEnd]}, columns);

  Value row = openLoop(parameters[RowBegin], parameters[RowEnd]);
  SmallVector<Value> index = element.splitRow(row);
  Value column = openLoop(columns.begin, columns.end);
  if (!index.empty())
    index.back() = column;

  Value sum;
  if (source.sum) {
    Value down = element.make<arith::SubIOp>(row, parameters[RowBegin]),
          across = element.make<arith::SubIOp>(column, parameters[ColumnBegin]);
    sum =
        element.load(parameters[Sums], source.sum,
                     element.multiplyAdd(down, parameters[SumsStride], across));
  }
  Value value = element.compute(index, sum);
  if (value)
    element.store(value, output,
                  element.getPosition(element.getResultSizes(), index));
  return success(bool(value));
}

OwningOpRef<func::FuncOp>
sl::buildTileBody(const kernel::ElementFunction &function, bool hasWholeRows) {
  Builder builder(function.result.getContext());
  Type pointer = LLVM::LLVMPointerType::get(builder.getContext());
  const size_t numBuffers = countSlots(function);
  SmallVector<Type> types(numBuffers, pointer);
  types.append(NumParameters, builder.getI64Type());
  types[numBuffers + Sums] = pointer;
  OwningOpRef<func::FuncOp> body = func::FuncOp::create(
      getLocation(function), "body", builder.getFunctionType(types, {}));
  body->setArgAttr(function.inputs.size(), "llvm.noalias",
                   builder.getUnitAttr());
  return succeeded(buildLoops(function, hasWholeRows, *body)) ? std::move(body)
                                                              : nullptr;
}
