//===- FoldRelayouts.cpp - Relayouts that need no pass of their own -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"

#include "mlir/IR/Matchers.h"

namespace mlir::sl {
#define GEN_PASS_DEF_FOLDRELAYOUTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// A larger constant is laid out at load, where it does not grow the IR.
static constexpr int64_t kMaxFoldedScales = 1 << 24;

/// Whether the relayout moves the first level's scales and nothing else.
static bool movesOnlyScales(RelayoutOp op) {
  return bool(op.getType().getLayoutAttr());
}

/// The tensor behind any ops that only change the shape of `value`.
static Value skipReshapes(Value value) {
  for (std::optional<Move> move = Move::match(value);
       move && !move->cast && move->movement.isIdentity();
       move = Move::match(value))
    value = move->source;
  return value;
}

static bool isOnlyAssembled(Value part) {
  return llvm::all_of(part.getUsers(), [&](Operation *user) {
    return isa<AssembleOp>(user) ||
           (user->getNumResults() == 1 &&
            skipReshapes(user->getResult(0)) == skipReshapes(part) &&
            isOnlyAssembled(user->getResult(0)));
  });
}

/// A quantize whose parts are reshaped and assembled again becomes a quantize
/// of the reshaped input, which a relayout can then fold into.
static LogicalResult reshapeBeforeQuantize(AssembleOp op,
                                           PatternRewriter &rewriter) {
  auto parts = skipReshapes(op.getParts()[0]).getDefiningOp<DisassembleOp>();
  if (!parts || !parts.getInput().hasOneUse() ||
      !llvm::equal(llvm::map_range(op.getParts(), skipReshapes),
                   parts.getParts()) ||
      !llvm::all_of(parts.getParts(), isOnlyAssembled))
    return failure();
  auto quantize = parts.getInput().getDefiningOp<QuantizeOp>();
  if (!quantize)
    return failure();
  ScaledType from = quantize.getType(), to = op.getType();
  if (from.getFormat() != to.getFormat() || !from.getLayout().isRowMajor() ||
      !to.getLayout().isRowMajor() ||
      !canReshape(from.getShape(), to.getShape()) ||
      (from.getColumns() != to.getColumns() && !to.getFormat().variesAlongK()))
    return failure();
  ExtentBuilder builder(rewriter, quantize.getInput());
  Value input = createReshape(builder, quantize.getLoc(), quantize.getInput(),
                              to.getShape());
  rewriter.replaceOp(op, QuantizeOp::create(rewriter, quantize.getLoc(), to,
                                            input, quantize.getGlobal(),
                                            quantize.getRule()));
  return success();
}

static LogicalResult foldIntoQuantize(RelayoutOp op,
                                      PatternRewriter &rewriter) {
  auto quantize = op.getInput().getDefiningOp<QuantizeOp>();
  if (!quantize || !movesOnlyScales(op))
    return failure();
  // A dot or a disassemble depends on the quantize's present layout. So with
  // such a user, the type may only gain `padding = zero`.
  bool keepsLayout = op.getType() == quantize.getType().withZeroPadding();
  for (Operation *user : quantize->getUsers())
    if (!isa<RelayoutOp, DequantizeOp>(user) &&
        !(keepsLayout && isa<DotOp, DisassembleOp, RaggedDotOp>(user)))
      return failure();
  rewriter.modifyOpInPlace(quantize,
                           [&] { quantize.getResult().setType(op.getType()); });
  rewriter.replaceOp(op, quantize);
  return success();
}

/// Fragments can be packed from any layout, so the parameter is loaded in the
/// file's layout, which saves a relayout.
static LogicalResult loadAsStored(RelayoutOp op, ParameterOp parameter,
                                  PatternRewriter &rewriter) {
  auto type = dyn_cast<ScaledType>(parameter.getType());
  const Layout swizzled = Layout::getSwizzled128x4();
  if (!type || parameter.getStored() != "swizzled_128x4" ||
      type.getLayout() == swizzled)
    return failure();
  Value stored = ParameterOp::create(
      rewriter, parameter.getLoc(), type.withLayout(swizzled),
      parameter.getNameAttr(), parameter.getStoredAttr());
  rewriter.modifyOpInPlace(op, [&] { op.getInputMutable().assign(stored); });
  return success();
}

/// The loader reads a file straight into any layout but fragments, with no copy
/// in between.
static LogicalResult foldIntoParameter(RelayoutOp op,
                                       PatternRewriter &rewriter) {
  Value source = op.getInput();
  if (auto plain = source.getDefiningOp<AssembleOp>();
      plain &&
      op.getType().getFormat() == getFormat(plain.getParts()[0].getType()) &&
      isFloat(op.getType().getFormat().element))
    source = plain.getParts()[0];
  auto parameter = source.getDefiningOp<ParameterOp>();
  if (!parameter)
    return failure();
  if (op.getType().getFragments())
    return loadAsStored(op, parameter, rewriter);
  rewriter.replaceOp(op,
                     ParameterOp::create(rewriter, parameter.getLoc(),
                                         op.getType(), parameter.getNameAttr(),
                                         parameter.getStoredAttr()));
  return success();
}

static LogicalResult skipBeforeDequantize(DequantizeOp op,
                                          PatternRewriter &rewriter) {
  auto relayout = op.getInput().getDefiningOp<RelayoutOp>();
  if (!relayout)
    return failure();
  rewriter.modifyOpInPlace(
      op, [&] { op.getInputMutable().assign(relayout.getInput()); });
  return success();
}

static DenseElementsAttr relayoutConstant(DenseElementsAttr scales,
                                          ScaledType from, ScaledType to) {
  ArrayRef<int64_t> shape = from.withLayout({}).getPartTypes()[1].getShape();
  int64_t rows = shape.end()[-2], columns = shape.back();
  Layout fromLayout = from.getLayout(), toLayout = to.getLayout();
  scaleloom::Addressing source(fromLayout, rows, columns),
      target(toLayout, rows, columns);

  RankedTensorType type = to.getPartTypes()[1];
  int64_t bytes = getStorageBytes(getElementType(type));
  std::vector<char> moved(type.getNumElements() * bytes);
  for (int64_t row = 0; row < llvm::product_of(shape.drop_back()); ++row)
    for (int64_t column = 0; column < columns; ++column) {
      auto locate = [&](const Layout &layout, const scaleloom::Addressing &at) {
        return bytes * (row / rows * layout.getSize(rows, columns) +
                        at.getOffset(row % rows, column));
      };
      std::copy_n(scales.getRawData().begin() +
                      (scales.isSplat() ? 0 : locate(fromLayout, source)),
                  bytes, moved.begin() + locate(toLayout, target));
    }
  return DenseElementsAttr::getFromRawBuffer(type, moved);
}

/// The assemble that `op` reads, if the parts of the result can be tensors.
static AssembleOp getStaticSource(RelayoutOp op) {
  return movesOnlyScales(op) &&
                 !ShapedType::isDynamicShape(op.getType().getShape())
             ? op.getInput().getDefiningOp<AssembleOp>()
             : AssembleOp();
}

static void replaceScales(PatternRewriter &rewriter, RelayoutOp op,
                          AssembleOp source, Value scales) {
  SmallVector<Value> parts(source.getParts());
  parts[1] = scales;
  rewriter.replaceOpWithNewOp<AssembleOp>(op, op.getType(), parts);
}

/// The constant whose bytes, or a range of them, `tensor` has.
static DenseElementsAttr findConstant(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  int64_t offset = 0;
  for (std::optional<Move> move = Move::match(tensor); move && move->isFree();
       move = Move::match(tensor)) {
    offset += move->movement.offset;
    tensor = move->source;
  }
  DenseElementsAttr whole;
  if (!matchPattern(tensor, m_Constant(&whole)))
    return {};
  int64_t bytes = getStorageBytes(getElementType(type));
  return DenseElementsAttr::getFromRawBuffer(
      type, whole.isSplat()
                ? whole.getRawData()
                : whole.getRawData().slice(offset * bytes,
                                           type.getNumElements() * bytes));
}

static LogicalResult foldIntoConstant(RelayoutOp op,
                                      PatternRewriter &rewriter) {
  AssembleOp source = getStaticSource(op);
  if (!source ||
      op.getType().getPartTypes()[1].getNumElements() > kMaxFoldedScales)
    return failure();
  DenseElementsAttr scales = findConstant(source.getParts()[1]);
  if (!scales)
    return failure();
  replaceScales(rewriter, op, source,
                arith::ConstantOp::create(
                    rewriter, op.getLoc(),
                    relayoutConstant(scales, source.getType(), op.getType())));
  return success();
}

/// Lays fixed scales out beside empty codes, so that per-call codes or a
/// per-call global scale do not hold the relayout back from load time.
static void setFixedScalesApart(func::FuncOp function) {
  DenseSet<Value> loadTime = findLoadTimeValues(function);
  PatternRewriter rewriter(function.getContext());
  for (RelayoutOp op : collectOps<RelayoutOp>(function)) {
    AssembleOp source = getStaticSource(op);
    if (!source || loadTime.contains(source) ||
        !loadTime.contains(source.getParts()[1]))
      continue;
    rewriter.setInsertionPoint(op);
    Location location = op.getLoc();
    SmallVector<Value> parts(source.getParts());
    for (Value &part : parts)
      if (!loadTime.contains(part))
        part = createEmpty(rewriter, location, getShape(part.getType()),
                           getElementTypeOrSelf(part));
    Value moved = RelayoutOp::create(
        rewriter, location, op.getType(),
        AssembleOp::create(rewriter, location, source.getType(), parts));
    replaceScales(
        rewriter, op, source,
        DisassembleOp::create(rewriter, location, moved).getResult(1));
  }
}

void sl::populateFoldRelayoutsPatterns(RewritePatternSet &patterns) {
  patterns.add(reshapeBeforeQuantize);
  patterns.add(foldIntoQuantize);
  patterns.add(foldIntoConstant);
  patterns.add(foldIntoParameter);
  patterns.add(skipBeforeDequantize);
}

namespace {
struct FoldRelayoutsPass : sl::impl::FoldRelayoutsBase<FoldRelayoutsPass> {
  void runOnOperation() override {
    // Equal relayouts are made one first, so that users share the result.
    mergeEqualKnownOps(getOperation());
    RewritePatternSet patterns(&getContext());
    populateFoldRelayoutsPatterns(patterns);
    if (failed(rewriteKnownOps(getOperation(), std::move(patterns)))) {
      getOperation().emitError("folding relayouts did not converge");
      return signalPassFailure();
    }
    setFixedScalesApart(getOperation());
  }
};
} // namespace
