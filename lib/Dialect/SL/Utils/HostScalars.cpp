//===- HostScalars.cpp - What the host computes ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/HostScalars.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

bool sl::isHostArithmetic(Operation *op) {
  using namespace arith;
  auto isInteger = [](Type type) {
    return type.isIndex() ||
           (type.isInteger() && type.getIntOrFloatBitWidth() <= 64);
  };
  return isa<AddIOp, AndIOp, CmpIOp, arith::ConstantOp, DivSIOp, DivUIOp,
             ExtSIOp, ExtUIOp, IndexCastOp, IndexCastUIOp, MaxSIOp, MaxUIOp,
             MinSIOp, MinUIOp, MulIOp, OrIOp, RemSIOp, RemUIOp, SelectOp,
             ShLIOp, ShRSIOp, ShRUIOp, SubIOp, TruncIOp, XOrIOp>(op) &&
         llvm::all_of(op->getOperandTypes(), isInteger) &&
         llvm::all_of(op->getResultTypes(), isInteger);
}

bool sl::isKnownToHost(Value scalar) {
  SetVector<Value> needed;
  needed.insert(scalar);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!op || isa<scf::IfOp, scf::WhileOp, tensor::DimOp>(op))
      continue;
    auto read = dyn_cast<tensor::ExtractOp>(op);
    if (read ? !matchPattern(read.getTensor(), m_Constant())
             : !isHostArithmetic(op))
      return false;
    needed.insert_range(op->getOperands().drop_front(read ? 1 : 0));
  }
  return true;
}

bool sl::hasControlFlow(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return isa<PickOp, scf::IfOp, scf::WhileOp>(op)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

void sl::forEachStep(Block &block, function_ref<void(Operation *)> visit) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    const bool isControl = isa<scf::IfOp, scf::WhileOp>(op);
    visit(&op);
    if (isControl)
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          forEachStep(inner, visit);
  }
}
