//===- TileFunctions.cpp - Loops for epilogues and for glue ---------------===//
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

std::pair<int64_t, int64_t> sl::getLoopTile(Operation *op) {
  constexpr int64_t stepsPerTask = 16384, columnMultiple = 16,
                    typicalExtent = 128;
  auto estimate = [](int64_t size) {
    return ShapedType::isDynamic(size) ? typicalExtent : size;
  };
  int64_t elements = stepsPerTask;
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    for (auto [size, kind] : llvm::zip_equal(loops.getStaticLoopRanges(),
                                             loops.getIteratorTypesArray()))
      if (kind == utils::IteratorType::reduction)
        elements = scaleloom::divideCeil(elements, estimate(size));
  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  const int64_t columns = shape.empty() ? 1 : shape.back();
  elements = scaleloom::roundUp(elements,
                                elements < columnMultiple ? 1 : columnMultiple);
  if (ShapedType::isDynamic(columns) || columns > elements)
    return {1, elements};
  return {elements / columns, columns};
}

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

static LogicalResult buildLoops(Operation *op, func::FuncOp function) {
  OpBuilder builder = OpBuilder::atBlockEnd(function.addEntryBlock());
  ValueRange parameters = function.getArguments().take_back(NumParameters),
             buffers = function.getArguments().drop_back(NumParameters);
  ElementBuilder element(op, builder, buffers, parameters[DynamicExtent]);
  auto openLoop = [&](Value begin, Value end) {
    auto loop = scf::ForOp::create(builder, op->getLoc(), begin, end,
                                   element.getSize(1));
    builder.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  };
  builder.setInsertionPoint(func::ReturnOp::create(builder, op->getLoc()));

  Value row = openLoop(parameters[RowBegin], parameters[RowEnd]);
  SmallVector<Value> index = element.splitRow(row);
  // With constant bounds, LLVM can resolve index arithmetic along a short row.
  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  const bool hasWholeRows =
      isGlue(op) && !shape.empty() && getLoopTile(op).second == shape.back();
  Value firstColumn =
      hasWholeRows ? element.getSize(0) : parameters[ColumnBegin];
  Value column =
      openLoop(firstColumn, hasWholeRows ? element.getSize(shape.back())
                                         : parameters[ColumnEnd]);
  if (!index.empty())
    index.back() = column;

  Value sum;
  if (auto dot = dyn_cast<DotOp>(op)) {
    Value down = element.make<arith::SubIOp>(row, parameters[RowBegin]),
          across = element.make<arith::SubIOp>(column, parameters[ColumnBegin]);
    sum =
        element.load(parameters[Sums], dot.getAcc(),
                     element.multiplyAdd(down, parameters[SumsStride], across));
  }
  Value value = element.compute(index, sum);
  if (value)
    element.store(value, buffers.back(),
                  element.getPosition(op->getResult(0), index));
  return success(bool(value));
}

OwningOpRef<func::FuncOp> sl::buildTileBody(Operation *op) {
  Builder builder(op);
  Type pointer = LLVM::LLVMPointerType::get(op->getContext());
  const size_t numBuffers = getTileInputs(op).size() + 1;
  SmallVector<Type> types(numBuffers, pointer);
  types.append(NumParameters, builder.getI64Type());
  types[numBuffers + Sums] = pointer;
  OwningOpRef<func::FuncOp> body = func::FuncOp::create(
      op->getLoc(), "body", builder.getFunctionType(types, {}));
  body->setArgAttr(numBuffers - 1, "llvm.noalias", builder.getUnitAttr());
  return succeeded(buildLoops(op, *body)) ? std::move(body) : nullptr;
}
