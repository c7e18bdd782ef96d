//===- Contraction.cpp - A dot as a loop ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

Value sl::contractByLoop(SourceOp &source, const DotDimensions &lhs,
                         const DotDimensions &rhs) {
  OpBuilder &builder = source.builder;
  const Location location = source.getLoc();
  const bool hasFloats = isFloat(source.getOperandType(0)) ||
                         isFloat(source.getOperandType(1)) ||
                         isFloat(source.getType());
  const ElementType acc = !hasFloats || source.getType() == ElementType::F64
                              ? source.getType()
                              : ElementType::F32;

  // The loops are the result's dimensions, and then those that are summed.
  const size_t rank = source.getShape().size(),
               numLoops = rank + lhs.contracting.size();
  const AffineMap loops = builder.getMultiDimIdentityMap(numLoops);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  size_t firstFree = lhs.batch.size();
  for (const DotDimensions *side : {&lhs, &rhs}) {
    // With the summed dimensions last, the inner loop reads neighbours.
    const size_t index = inputs.size();
    inputs.push_back(
        createTranspose(builder, location,
                        convertTensor(builder, location, source.operands[index],
                                      source.getOperandType(index), acc),
                        llvm::to_vector(llvm::concat<const int64_t>(
                            side->batch, side->free, side->contracting))));
    SmallVector<unsigned> used;
    llvm::append_range(used, llvm::seq(side->batch.size()));
    llvm::append_range(used,
                       llvm::seq(firstFree, firstFree + side->free.size()));
    llvm::append_range(used, llvm::seq(rank, numLoops));
    maps.push_back(loops.getSubMap(used));
    firstFree += side->free.size();
  }
  maps.push_back(loops.getSliceMap(0, rank));
  SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
  kinds.resize(numLoops, utils::IteratorType::reduction);

  const Value zeros = createSplat(builder, location, source.getShape(),
                                  getScalarAttr(builder.getContext(), acc, 0));
  auto addProduct = [&](OpBuilder &inner, Location, ValueRange x) {
    IndexBuilder at = {inner, location};
    Value sum;
    if (isFloat(acc))
      sum = at.make<arith::AddFOp>(x[2], at.make<arith::MulFOp>(x[0], x[1]));
    else if (acc == ElementType::I1)
      sum = at.make<arith::OrIOp>(x[2], at.make<arith::AndIOp>(x[0], x[1]));
    else
      sum = at.make<arith::AddIOp>(x[2], at.make<arith::MulIOp>(x[0], x[1]));
    linalg::YieldOp::create(inner, location, sum);
  };
  const Value sums =
      linalg::GenericOp::create(builder, location, zeros.getType(), inputs,
                                zeros, maps, kinds, addProduct)
          .getResult(0);
  return convertTensor(builder, location, sums, acc, source.getType());
}
