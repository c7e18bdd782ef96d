//===- TosaToSL.cpp - TOSA's block-scaled matmul --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTTOSATOSL
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Null unless `codes` and `scales` are of a format that we have.
static ScaledType inferType(Type codes, Type scales) {
  if (!isSupportedTensor(codes) || !isSupportedTensor(scales) ||
      getShape(codes).size() != 3 || getShape(scales).size() != 3)
    return {};
  const int64_t k = getShape(codes).back(), blocks = getShape(scales).back();
  if (!isFloat(getElementType(codes)) || ShapedType::isDynamic(k) ||
      ShapedType::isDynamic(blocks) || k % blocks != 0)
    return {};
  const Format format = {getElementType(codes),
                         {{getElementType(scales), 1, k / blocks}}};
  if (format.findFault())
    return {};
  auto type =
      ScaledType::getUnpacked(codes.getContext(), getShape(codes), format);
  return type.getPartTypes()[1] == scales ? type : ScaledType();
}

namespace {
/// Matches the op by name, so that a host need not link TOSA.
struct RaiseMatmul : RewritePattern {
  explicit RaiseMatmul(MLIRContext *context)
      : RewritePattern("tosa.matmul_t_block_scaled", 1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (op->getNumOperands() != 4 || op->getNumResults() != 1)
      return failure();
    SmallVector<Value> parts(op->getOperands());
    const ScaledType lhs = inferType(parts[0].getType(), parts[1].getType());
    ScaledType rhs = inferType(parts[2].getType(), parts[3].getType());
    if (!lhs || !rhs || ShapedType::isDynamicShape(rhs.getShape()) ||
        lhs.getColumns() != rhs.getColumns())
      return rewriter.notifyMatchFailure(
          op, "needs FP8 or FP4, and a static right operand");
    const int64_t batch = rhs.getShape()[0];
    auto result =
        RankedTensorType::get({lhs.getShape()[0], lhs.getRows(), rhs.getRows()},
                              rewriter.getF32Type());
    if (op->getResult(0).getType() != result ||
        (batch != 1 && batch != lhs.getShape()[0]))
      return rewriter.notifyMatchFailure(
          op, "needs an f32 result of the operands' sizes");

    const Location location = op->getLoc();
    if (batch == 1) {
      rhs = ScaledType::getUnpacked(getContext(), rhs.getShape().drop_front(),
                                    rhs.getFormat());
      for (Value &part : llvm::drop_begin(parts, 2))
        part = createReshape(rewriter, location, part,
                             getShape(part.getType()).drop_front());
    }
    Value left = AssembleOp::create(rewriter, location, lhs,
                                    ArrayRef(parts).take_front(2));
    Value right = AssembleOp::create(rewriter, location, rhs,
                                     ArrayRef(parts).drop_front(2));
    auto dot = DotOp::create(rewriter, location, result, left, right,
                             rewriter.getF32Type());
    dot.inheritPins(op);
    rewriter.replaceOp(op, dot);
    return success();
  }
};

struct ConvertTosaToSLPass
    : sl::impl::ConvertTosaToSLBase<ConvertTosaToSLPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateTosaToSLPatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

void sl::populateTosaToSLPatterns(RewritePatternSet &patterns) {
  patterns.add<RaiseMatmul>(patterns.getContext());
}
