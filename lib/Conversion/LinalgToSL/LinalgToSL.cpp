//===- LinalgToSL.cpp - Dequantize, then matmul, in linalg ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTLINALGTOSL
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Whether the body is `out + a * b`, where `a` and `b` may be widened first.
/// MLIR's `isContractionBody` would also look through casts that round.
static bool sumsProducts(Block &body) {
  auto isWidened = [&](Value value, unsigned argument) {
    auto widening = value.getDefiningOp<arith::ExtFOp>();
    return (widening ? widening.getIn() : value) == body.getArgument(argument);
  };
  auto sum = body.getTerminator()->getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!sum || !llvm::is_contained(sum->getOperands(), body.getArgument(2)))
    return false;
  auto product = sum->getOperand(sum.getLhs() == body.getArgument(2))
                     .getDefiningOp<arith::MulFOp>();
  return product &&
         ((isWidened(product.getLhs(), 0) && isWidened(product.getRhs(), 1)) ||
          (isWidened(product.getLhs(), 1) && isWidened(product.getRhs(), 0)));
}

static bool isFloatContraction(linalg::LinalgOp op) {
  if (op->getNumOperands() != 3 || op->getNumResults() != 1 ||
      !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperandTypes(), isSupportedTensor) ||
      !sumsProducts(*op.getBlock()))
    return false;
  const SmallVector<int64_t> loops = op.getStaticLoopRanges();
  return llvm::count_if(loops, ShapedType::isDynamic) <= 1 &&
         llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
           const AffineMap map = op.getMatchingIndexingMap(&operand);
           return isa<BFloat16Type, Float16Type, Float32Type>(
                      getElementTypeOrSelf(operand.get())) &&
                  map.isProjectedPermutation() &&
                  llvm::equal(op.getShape(&operand),
                              applyPermutationMap<int64_t>(map, loops));
         });
}

namespace {
/// The loops of a contraction, by the part that they play in an `sl.dot`.
struct Contraction {
  explicit Contraction(linalg::LinalgOp op)
      : op(op), sizes(op.getStaticLoopRanges()), lhs(op.getDpsInputOperand(0)),
        rhs(op.getDpsInputOperand(1)) {
    // Only the left operand may be dynamic.
    if (ShapedType::isDynamicShape(op.getShape(rhs)))
      std::swap(lhs, rhs);
    const SmallVector<int64_t> left = getLoops(lhs), right = getLoops(rhs),
                               out = getLoops(op.getDpsInitOperand(0));
    for (int64_t loop : out)
      (!llvm::is_contained(right, loop) ? m
       : llvm::is_contained(left, loop) ? batch
                                        : n)
          .push_back(loop);
    // In the weight's own order, its blocks stay whole.
    for (int64_t loop : right)
      if (!llvm::is_contained(out, loop))
        k.push_back(loop);
    isPlain =
        !k.empty() && !ShapedType::isDynamicShape(op.getShape(rhs)) &&
        std::ranges::is_permutation(left, join(batch, m, k)) &&
        (batch.empty() || !ShapedType::isDynamicShape(getSizes(m)) ||
         m.size() == 1) &&
        isSupportedTensor(RankedTensorType::get(
            getMatrixShape(n, false), Float32Type::get(op->getContext())));
  }

  SmallVector<int64_t> getLoops(OpOperand *operand) {
    return llvm::map_to_vector(
        op.getMatchingIndexingMap(operand).getResults(), [](AffineExpr index) {
          return int64_t(cast<AffineDimExpr>(index).getPosition());
        });
  }
  SmallVector<int64_t> getSizes(ArrayRef<int64_t> loops) const {
    return llvm::map_to_vector(loops,
                               [&](int64_t loop) { return sizes[loop]; });
  }
  static SmallVector<int64_t> join(ArrayRef<int64_t> a, ArrayRef<int64_t> b,
                                   ArrayRef<int64_t> c) {
    return llvm::to_vector(llvm::concat<const int64_t>(a, b, c));
  }
  /// Where each of `wanted` stands in `loops`.
  static SmallVector<int64_t> locate(ArrayRef<int64_t> wanted,
                                     ArrayRef<int64_t> loops) {
    return llvm::map_to_vector(wanted, [&](int64_t loop) {
      return int64_t(llvm::find(loops, loop) - loops.begin());
    });
  }

  /// `[batch.., rows, K]`. With `keepsApart`, the rows stay several dimensions.
  SmallVector<int64_t> getMatrixShape(ArrayRef<int64_t> rows,
                                      bool keepsApart) const {
    SmallVector<int64_t> shape = getSizes(batch);
    if (keepsApart && !rows.empty())
      shape.append(getSizes(rows));
    else
      shape.push_back(llvm::product_of(getSizes(rows)));
    shape.push_back(llvm::product_of(getSizes(k)));
    return shape;
  }
  Value arrange(OpBuilder &builder, OpOperand *operand, ArrayRef<int64_t> rows,
                bool keepsApart) {
    Value ordered =
        createTranspose(builder, op.getLoc(), operand->get(),
                        locate(join(batch, rows, k), getLoops(operand)));
    return createReshape(builder, op.getLoc(), ordered,
                         getMatrixShape(rows, keepsApart));
  }

  linalg::LinalgOp op;
  SmallVector<int64_t> sizes, batch, m, n, k;
  OpOperand *lhs, *rhs;
  /// Whether an `sl.dot` can express the contraction.
  bool isPlain;
};
} // namespace

/// Replaces `op` by an `sl.dot` if an operand is dequantized, or if `isForced`.
/// That is known only once the dot is built, so this may leave dead ops behind.
static void raiseContraction(linalg::LinalgOp op, bool knowsExtent,
                             bool isForced) {
  Contraction parts(op);
  if (!parts.isPlain)
    return;
  const Location location = op.getLoc();
  ExtentBuilder builder(OpBuilder(op), parts.lhs->get());
  Value lhs = parts.arrange(builder, parts.lhs, parts.m,
                            parts.batch.empty() || parts.m.size() == 1);
  Value rhs = parts.arrange(builder, parts.rhs, parts.n, false);
  SmallVector<int64_t> shape(getShape(lhs.getType()));
  shape.back() = getShape(rhs.getType()).end()[-2];
  const Type f32 = builder.getF32Type();
  auto dot = DotOp::create(builder, location, RankedTensorType::get(shape, f32),
                           lhs, rhs, f32);
  dot.inheritPins(op);
  raiseDequantizedOperands(dot, knowsExtent);
  if (!isForced &&
      llvm::none_of(dot->getOperandTypes(), llvm::IsaPred<ScaledType>))
    return;

  OpOperand *init = op.getDpsInitOperand(0);
  const SmallVector<int64_t> loops =
      Contraction::join(parts.batch, parts.m, parts.n);
  Value sums = createTranspose(
      builder, location,
      createReshape(builder, location, dot, parts.getSizes(loops)),
      Contraction::locate(parts.getLoops(init), loops));
  auto start = dyn_cast_or_null<FloatAttr>(getSplat(init->get()));
  const bool startsAtZero = start && start.getValue().isZero();
  const Type element = getElementTypeOrSelf(init->get());
  if (!startsAtZero || element != f32)
    sums = createElementwise(
        builder, location, {sums, init->get()}, op.getShape(init), element,
        [&](OpBuilder &inner, Location, ValueRange x) {
          Value total = x[0];
          if (!startsAtZero)
            total = arith::AddFOp::create(
                inner, location, total,
                createFloatCast(inner, location, x[1], f32));
          return createFloatCast(inner, location, total, element);
        });
  op->getResult(0).replaceAllUsesWith(sums);
  op->erase();
}

namespace {
struct ConvertLinalgToSLPass
    : sl::impl::ConvertLinalgToSLBase<ConvertLinalgToSLPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : collectOps<func::FuncOp>(getOperation())) {
      auto ops = llvm::filter_to_vector(collectOps<linalg::LinalgOp>(function),
                                        isFloatContraction);
      if (ops.empty())
        continue;
      const bool knowsExtent = hasOneExtent(function);
      CodeTracer tracer(function);
      const auto isForced = llvm::map_to_vector(ops, [&](linalg::LinalgOp op) {
        return withFallbacks && (tracer.isExpandedFromCodes(
                                     op->getOperand(0), /*isWeight=*/false) ||
                                 tracer.isExpandedFromCodes(op->getOperand(1),
                                                            /*isWeight=*/true));
      });
      for (auto [op, forced] : llvm::zip_equal(ops, isForced))
        raiseContraction(op, knowsExtent, forced);
      eraseDeadKnownOps(function);
    }
  }
};
} // namespace
