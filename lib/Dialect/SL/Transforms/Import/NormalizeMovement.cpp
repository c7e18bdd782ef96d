//===- NormalizeMovement.cpp - One spelling for each way to move ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace mlir::sl {
#define GEN_PASS_DEF_NORMALIZEMOVEMENT
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static bool hasStaticTensors(Operation *op) {
  auto isStatic = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return !shaped || (isa<RankedTensorType>(type) && shaped.hasStaticShape());
  };
  return op->getNumResults() == 1 &&
         isSupportedTensor(op->getResult(0).getType()) &&
         isStatic(op->getResult(0).getType()) &&
         llvm::all_of(op->getOperandTypes(), isStatic);
}

static void normalize(IRRewriter &rewriter, tensor::InsertSliceOp op) {
  TypedAttr fill = getSplat(op.getDest());
  if (!fill || op->getNumOperands() != 2 || !op.hasUnitStride())
    return;
  Value source =
      createReshape(rewriter, op.getLoc(), op.getSource(), op.getStaticSizes());
  rewriter.replaceOp(op, createPad(rewriter, op.getLoc(), source,
                                   op.getStaticOffsets(),
                                   op.getType().getShape(), fill));
}

static void normalize(IRRewriter &rewriter, tensor::ReshapeOp op) {
  Value shape = op.getShape();
  rewriter.replaceOp(op, createReshape(rewriter, op.getLoc(), op.getSource(),
                                       op.getType().getShape()));
  if (Operation *source = shape.getDefiningOp();
      source && isOpTriviallyDead(source))
    rewriter.eraseOp(source);
}

namespace {
struct NormalizeMovementPass
    : sl::impl::NormalizeMovementBase<NormalizeMovementPass> {
  using Base::Base;

  // What cannot be normalized stays, for a later check to refuse by name.
  void runOnOperation() override {
    SmallVector<Value> parts;
    getOperation().walk(
        [&](AssembleOp op) { llvm::append_range(parts, op.getParts()); });
    const DenseSet<Operation *> assembled = findKnownSources(parts);
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<linalg::PackOp, linalg::UnPackOp, tensor::InsertSliceOp,
              tensor::ReshapeOp>(op) &&
          hasStaticTensors(op) && (!onlyAssembled || assembled.contains(op)))
        ops.push_back(op);
    });

    IRRewriter rewriter(&getContext());
    for (Operation *op : ops) {
      rewriter.setInsertionPoint(op);
      TypeSwitch<Operation *>(op)
          .Case<tensor::InsertSliceOp, tensor::ReshapeOp>(
              [&](auto typed) { normalize(rewriter, typed); })
          .Case([&](linalg::PackOp pack) {
            (void)linalg::lowerPack(rewriter, pack,
                                    /*lowerPadLikeWithInsertSlice=*/false);
          })
          .Case([&](linalg::UnPackOp unpack) {
            (void)linalg::lowerUnPack(rewriter, unpack);
          });
    }
  }
};
} // namespace
