//===- Patterns.cpp - What the patterns of our back ends share ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

/// Whether `op` is a reshape that the index algebra cannot follow, as from
/// `[b, t]` to `[b*t]`.
static bool changesExtents(Operation *op) {
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op) &&
         namesExtents(op) && !getReshapeSource(op->getResult(0));
}

bool sl::isCommonWork(Operation *op) {
  return kernel::isLoop(op) ||
         (op->getNumResults() == 1 && getReshapeSource(op->getResult(0))) ||
         changesExtents(op) || isCollective(op) ||
         isa<DequantizeOp, GatherOp, QuantizeOp, RelayoutOp, nn::AttentionOp,
             nn::CausalConvOp, nn::ChooseExpertsOp, nn::DeltaRuleOp,
             nn::PositionsOp>(op);
}

namespace {
struct FreeMoveToView : RewritePattern {
  explicit FreeMoveToView(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (changesExtents(op)) {
      auto view = kernel::ViewOp::create(rewriter, op->getLoc(),
                                         op->getResult(0).getType(),
                                         op->getOperand(0), /*offset=*/0);
      stateExtents(view, op->getResult(0));
      rewriter.replaceOp(op, view);
      return success();
    }
    std::optional<Move> move = Move::match(op->getResult(0));
    if (!move || !move->isFree())
      return failure();
    rewriter.replaceOpWithNewOp<kernel::ViewOp>(
        op, op->getResult(0).getType(), move->source, move->movement.offset);
    return success();
  }
};

struct DropRelayoutOfNoScales : OpRewritePattern<RelayoutOp> {
  explicit DropRelayoutOfNoScales(MLIRContext *context)
      : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(RelayoutOp op,
                                PatternRewriter &rewriter) const override {
    if (op.getType().getPacked() || op.getType().getLayoutAttr())
      return failure();
    rewriter.replaceOp(op, op.getInput());
    return success();
  }
};
} // namespace

void sl::populateFreePatterns(RewritePatternSet &patterns) {
  patterns.add<DropRelayoutOfNoScales, FreeMoveToView>(patterns.getContext());
}

LogicalResult sl::lowerCollective(Operation *op, PatternRewriter &rewriter,
                                  const LoweringContext &context) {
  if (!isCollective(op))
    return failure();
  const Value input = op->getOperand(0);
  const int bits = getDeviceBits(getElementType(input.getType()));
  const auto [before, after] =
      measure(getShape(input.getType()).drop_front(isa<AllToAllOp>(op)));
  if (context.target.device != DeviceKind::Cpu &&
      before * std::max<int64_t>(after, 1) * bits % 8 != 0)
    return rewriter.notifyMatchFailure(
        op, "needs each rank's part to be whole bytes on a GPU; convert it to "
            "a wider type");
  NamedAttrList attributes;
  attributes.set("kind", rewriter.getStringAttr(op->getName().stripDialect()));
  if (const Attribute groups = op->getAttr("groups"))
    attributes.set("groups", groups);
  rewriter.replaceOp(
      op, createStepFor<kernel::CollectiveOp>(
              rewriter, op, input, op->getResultTypes(), attributes));
  return success();
}

int64_t sl::getScatterBand(ScatterOp op) {
  if (op.walksUpdates())
    return 1;
  return std::min({llvm::product_of(getLargestShape(op.getRows())),
                   llvm::product_of(ArrayRef(getLargestShape(op)).drop_back()),
                   kMaxExtent});
}

std::string sl::getShapeLabel(StringRef action, Type type) {
  return action.str() + " " +
         scaleloom::formatShape(toRuntimeShape(getShape(type)));
}

StringAttr sl::getLabel(Operation *source) {
  StringRef action = source->getName().stripDialect();
  if (auto loops = dyn_cast<linalg::LinalgOp>(source))
    action = loops.getNumReductionLoops() ? "reduce" : "loop";
  std::string label = getShapeLabel(action, source->getResult(0).getType());
  if (auto name = source->getLoc()->findInstanceOf<NameLoc>())
    label += " " + name.getName().str();
  else if (auto file = source->getLoc()->findInstanceOf<FileLineColLoc>())
    label += " line " + std::to_string(file.getLine());
  return StringAttr::get(source->getContext(), label);
}

NamedAttrList sl::nameKernel(Builder &builder, StringRef kernel,
                             ArrayRef<NamedAttribute> config) {
  NamedAttrList attributes;
  attributes.set("kernel", builder.getStringAttr(kernel));
  if (!config.empty())
    attributes.set("config", builder.getDictionaryAttr(config));
  return attributes;
}

SmallVector<NamedAttribute> sl::getConfig(QuantizeOp op) {
  return {{"rule", Builder(op).getStringAttr(stringifyRule(op.getRule()))}};
}

SmallVector<NamedAttribute> sl::getConfig(GatherOp op) {
  return {{"index_name", Builder(op).getStringAttr(op.getIndexName())}};
}

SmallVector<NamedAttribute> sl::getConfig(nn::AttentionOp op) {
  const uint64_t context = nn::getContextSize(op),
                 window = std::min(op.getWindow().value_or(context), context);
  SmallVector<NamedAttribute> config = {
      {"scale", op.getScaleAttr()},
      {"window", Builder(op).getI64IntegerAttr(int64_t(window))}};
  if (op.getSinks())
    config.emplace_back("sinks", Builder(op).getUnitAttr());
  return config;
}

SmallVector<NamedAttribute> sl::getCacheConfig(nn::AttentionOp op) {
  SmallVector<NamedAttribute> config;
  for (StringAttr name : {op.getKeyScaleAttrName(), op.getValueScaleAttrName()})
    if (op.getCache() == nn::CacheType::FP8 && op->hasAttr(name))
      config.emplace_back(name, op->getAttr(name));
  return config;
}

NamedAttrList sl::nameKernelAfter(Operation *op) {
  NamedAttrList config;
  op->getName().populateInherentAttrs(op, config);
  Builder builder(op);
  return nameKernel(builder, op->getName().stripDialect(), config.getAttrs());
}

Value sl::createRecurrentState(OpBuilder &builder, Operation *op) {
  return kernel::StateOp::create(
      builder, op->getLoc(),
      kernel::StateType::get(op->getContext(),
                             kernel::getRecurrentStateType(op)));
}

LogicalResult sl::notifyNotRouted(DotOp dot, PatternRewriter &rewriter,
                                  const Target &target) {
  return rewriter.notifyMatchFailure(
      dot, "is not routed; run sl-route-dots first, and give both passes one "
           "target. This one has " +
               target.name);
}

const Kernel *sl::matchRoutedDot(DotOp dot, PatternRewriter &rewriter,
                                 const Target &target) {
  const Kernel *kernel = lookupKernel(dot, target);
  if (kernel && !kernel->findLayoutFault(dot))
    return kernel;
  (void)notifyNotRouted(dot, rewriter, target);
  return nullptr;
}

LogicalResult sl::matchNoPinnedTile(DotOp dot, PatternRewriter &rewriter,
                                    StringRef who) {
  const StringRef pin = dot->hasAttr(SLDialect::kTileAttr)
                            ? SLDialect::kTileAttr
                            : SLDialect::kSplitsAttr;
  if (!dot->hasAttr(pin))
    return success();
  return rewriter.notifyMatchFailure(
      dot, "has an '" + pin + "', but " + who +
               " chooses its own tiles; remove it, or pin another kernel with "
               "'" +
               SLDialect::kKernelAttr + "'");
}

FailureOr<kernel::Outliner::Loop>
sl::outlineLoop(Operation *op, PatternRewriter &rewriter,
                const LoweringContext &context) {
  if (!kernel::isLoop(op))
    return failure();
  FailureOr<kernel::Outliner::Loop> loop = context.outliner.outlineLoop(op);
  if (failed(loop))
    return rewriter.notifyMatchFailure(
        op, "uses a scalar that is an argument or was kept at load; pass it as "
            "a tensor of rank 0");
  return loop;
}
