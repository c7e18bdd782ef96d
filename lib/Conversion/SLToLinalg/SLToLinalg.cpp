//===- SLToLinalg.cpp - The way out to plain linalg -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expansions.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLTOLINALG
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Whether plain tensors can hold a value of `type` in the layout that it
/// states.
static bool hasParts(Type type) {
  auto scaled = dyn_cast<ScaledType>(type);
  return !scaled || (!scaled.getPacked() &&
                     (scaled.getLayout().isRowMajor() ||
                      !ShapedType::isDynamicShape(scaled.getShape())));
}

static bool hasPartsThroughout(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), hasParts) &&
         llvm::all_of(op->getResultTypes(), hasParts);
}

static ValueRange takeApart(OpBuilder &builder, Value scaled) {
  return DisassembleOp::create(builder, scaled.getLoc(), scaled).getParts();
}

static Value createValues(PatternRewriter &rewriter, Value operand,
                          Type element) {
  auto type = dyn_cast<ScaledType>(operand.getType());
  if (!type)
    return operand;
  const ValueRange parts = takeApart(rewriter, operand);
  ExtentBuilder builder(rewriter, parts[0]);
  return expandDequantize(builder, operand.getLoc(), parts, type, element);
}

static LogicalResult lowerDequantize(DequantizeOp op,
                                     PatternRewriter &rewriter) {
  if (!hasPartsThroughout(op))
    return failure();
  rewriter.replaceOp(
      op, createValues(rewriter, op.getInput(), op.getType().getElementType()));
  return success();
}

static LogicalResult lowerQuantize(QuantizeOp op, PatternRewriter &rewriter) {
  if (!hasPartsThroughout(op))
    return failure();
  ExtentBuilder builder(rewriter, op.getInput());
  rewriter.replaceOpWithNewOp<AssembleOp>(op, op.getType(),
                                          expandQuantize(builder, op));
  return success();
}

static LogicalResult lowerRelayout(RelayoutOp op, PatternRewriter &rewriter) {
  if (!hasPartsThroughout(op))
    return failure();
  SmallVector<Value> parts = takeApart(rewriter, op.getInput());
  if (parts.size() > 1)
    parts[1] = writeScales(
        rewriter, op.getLoc(),
        readScales(rewriter, op.getLoc(), parts[1], op.getInput().getType()),
        op.getType());
  rewriter.replaceOpWithNewOp<AssembleOp>(op, op.getType(), parts);
  return success();
}

static LogicalResult lowerDot(DotOp op, PatternRewriter &rewriter) {
  if (!hasPartsThroughout(op))
    return failure();
  const Location location = op.getLoc();
  const Type acc = op.getAcc();
  Value lhs = createValues(rewriter, op.getLhs(), acc),
        rhs = createValues(rewriter, op.getRhs(), acc);
  ExtentBuilder builder(rewriter, lhs);
  Value zeros =
      linalg::FillOp::create(
          builder, location,
          Value(arith::ConstantOp::create(builder, location,
                                          builder.getZeroAttr(acc))),
          createEmpty(builder, location, op.getType().getShape(), acc))
          .getResult(0);

  // The loops are `batch.., m, n, k`.
  const auto rank = unsigned(op.getType().getRank());
  const AffineMap loops = builder.getMultiDimIdentityMap(rank + 1);
  const AffineMap right = getShape(rhs.getType()).size() == 2
                              ? loops.getMinorSubMap(2)
                              : loops.dropResult(rank - 2);
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  iterators.push_back(utils::IteratorType::reduction);
  auto addProduct = [&](OpBuilder &inner, Location, ValueRange x) {
    IndexBuilder at = {inner, location};
    Value a = createFloatCast(inner, location, x[0], acc),
          b = createFloatCast(inner, location, x[1], acc);
    linalg::YieldOp::create(
        inner, location,
        acc.isF32() ? at.make<arith::AddFOp>(x[2], at.make<arith::MulFOp>(a, b))
                    : at.add(x[2], at.make<arith::MulIOp>(a, b)));
  };
  auto sums = linalg::GenericOp::create(
      builder, location, zeros.getType(), {lhs, rhs}, zeros,
      {loops.dropResult(rank - 1), right, loops.dropResult(rank)}, iterators,
      addProduct);
  rewriter.replaceOp(op, createEpilogueLoop(builder, op, sums.getResult(0)));
  return success();
}

static LogicalResult lowerRaggedDot(RaggedDotOp op, PatternRewriter &rewriter) {
  if (!hasPartsThroughout(op))
    return failure();
  Value lhs = createValues(rewriter, op.getLhs(), op.getAcc()),
        rhs = createValues(rewriter, op.getRhs(), op.getAcc());
  ExtentBuilder builder(rewriter, lhs);
  rewriter.replaceOp(
      op,
      createEpilogueLoop(builder, op, expandRaggedSums(builder, op, lhs, rhs)));
  return success();
}

static LogicalResult lowerScatter(ScatterOp op, PatternRewriter &rewriter) {
  op.emitRemark("in linalg, each element of a scatter looks at every update");
  const bool isDynamic = !op.getType().hasStaticShape();
  ExtentBuilder builder(rewriter, isDynamic ? op.getInput() : op.getUpdates());
  const SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, op.getLoc(), op.getInput());
  auto update = [&](IndexBuilder &at, ValueRange position, ValueRange step,
                    Value old) {
    Value row = at.get(0);
    for (auto [index, size] : llvm::zip(position.drop_back(), sizes))
      row = at.add(
          at.make<arith::MulIOp>(row, getValueOrCreateConstantIndexOp(
                                          at.builder, at.location, size)),
          index);
    Value isHit = at.make<arith::CmpIOp>(
        arith::CmpIPredicate::eq, at.extract(op.getRows(), step),
        at.make<arith::IndexCastOp>(at.builder.getI64Type(), row));
    SmallVector<Value> from(step);
    from.push_back(position.back());
    return at.make<arith::SelectOp>(
        isHit,
        cloneBody(at.builder, op.getCombiner().front(),
                  {old, at.extract(op.getUpdates(), from)}),
        old);
  };
  rewriter.replaceOp(op, createFold(builder, op.getLoc(), op.getInput(),
                                    op.getRows().getType().getShape(), update));
  return success();
}

static LogicalResult lowerPick(PickOp op, PatternRewriter &rewriter) {
  if (!isa<RankedTensorType>(op.getStack().getType()))
    return failure();
  auto type = cast<RankedTensorType>(op.getType());
  IndexBuilder at = {rewriter, op.getLoc()};
  Value layer =
      at.make<arith::MinSIOp>(at.make<arith::MaxSIOp>(op.getIndex(), at.get(0)),
                              at.get(op.getCount() - 1));
  rewriter.replaceOp(
      op, createGenerated(rewriter, op.getLoc(), type,
                          [&](IndexBuilder &inner, ValueRange position) {
                            SmallVector<Value> from(position);
                            from.insert(from.begin(), layer);
                            return inner.extract(op.getStack(), from);
                          }));
  return success();
}

void sl::populateSLToLinalgPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerDequantize);
  patterns.add(lowerDot);
  patterns.add(lowerPick);
  patterns.add(lowerQuantize);
  patterns.add(lowerRaggedDot);
  patterns.add(lowerRelayout);
  patterns.add(lowerScatter);
}

namespace {
struct SpreadAssemble : OpConversionPattern<AssembleOp> {
  using Base::Base;
  LogicalResult
  matchAndRewrite(AssembleOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithMultiple(op, {adaptor.getParts()});
    return success();
  }
};

struct SpreadDisassemble : OpConversionPattern<DisassembleOp> {
  using Base::Base;
  LogicalResult
  matchAndRewrite(DisassembleOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOp(op, adaptor.getInput());
    return success();
  }
};
} // namespace

/// Has functions, calls and `scf` ops pass the parts of each scaled value.
static LogicalResult spreadParts(ModuleOp module) {
  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  types.addConversion([](ScaledType type, SmallVectorImpl<Type> &parts) {
    llvm::append_range(parts, type.getPartTypes());
    return success();
  });
  RewritePatternSet patterns(module.getContext());
  patterns.add<SpreadAssemble, SpreadDisassemble>(types, module.getContext());
  populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns,
                                                                 types);
  populateCallOpTypeConversionPattern(patterns, types);
  populateReturnOpTypeConversionPattern(patterns, types);
  scf::populateSCFStructuralTypeConversions(types, patterns);
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return function ? types.isSignatureLegal(function.getFunctionType())
                    : types.isLegal(op);
  });
  return applyPartialConversion(module, target, std::move(patterns));
}

static WalkResult checkLowerable(Operation *op) {
  if (isa<AssembleOp, DisassembleOp>(op) && !hasPartsThroughout(op))
    return op->emitOpError(
        "is lowered with a dynamic shape only if its scales are row_major");
  if (isa_and_nonnull<SLDialect>(op->getDialect()) &&
      !isa<AssembleOp, DequantizeOp, DisassembleOp, DotOp, PickOp, QuantizeOp,
           RaggedDotOp, RelayoutOp, ScatterOp, YieldOp>(op))
    return op->emitOpError(
        isa<GatherOp, ParameterOp, RankOp, ShardOp>(op) || isCollective(op)
            ? "runs only in a plan"
            : "needs sl-lower-convolutions and sl-lower-structure first");
  return success();
}

namespace {
struct ConvertSLToLinalgPass
    : sl::impl::ConvertSLToLinalgBase<ConvertSLToLinalgPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    undoHoisting(module);
    if (module.walk(checkLowerable).wasInterrupted())
      return signalPassFailure();
    // A value that has no parts is never disassembled, so nothing can observe
    // its layout, and row-major will do.
    replaceScaledTypes(module, [](ScaledType type) {
      return hasParts(type) ? type : type.withLayout({});
    });
    RewritePatternSet patterns(&getContext());
    populateSLToLinalgPatterns(patterns);
    if (failed(rewriteKnownOps(module, std::move(patterns))) ||
        failed(spreadParts(module)))
      return signalPassFailure();
    eraseDeadKnownOps(module);
  }
};
} // namespace
