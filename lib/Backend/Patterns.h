//===- Patterns.h - What the patterns of our back ends share ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_PATTERNS_H
#define SCALELOOM_LIB_BACKEND_PATTERNS_H

#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

/// Adds a function as the pattern for `Op`, or for any op if that is
/// `Operation *`.
template <typename Op>
void addLowering(RewritePatternSet &patterns, const LoweringContext &context,
                 LogicalResult (*lower)(Op, PatternRewriter &,
                                        const LoweringContext &)) {
  struct Pattern final : RewritePattern {
    Pattern(MLIRContext *mlir, const LoweringContext &context,
            decltype(lower) function)
        : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, mlir),
          context(context), function(function) {}

    LogicalResult matchAndRewrite(Operation *op,
                                  PatternRewriter &rewriter) const override {
      if constexpr (std::is_pointer_v<Op>)
        return function(op, rewriter, context);
      else
        return isa<Op>(op) ? function(cast<Op>(op), rewriter, context)
                           : failure();
    }

    const LoweringContext &context;
    decltype(lower) function;
  };
  patterns.add<Pattern>(patterns.getContext(), context, lower);
}

/// Whether `op` is one of the ops, other than dots, that every device has a
/// lowering for. Routing does not assign these: the processor that runs the
/// code around one lowers it.
bool isCommonWork(Operation *op);

/// Adds the patterns for ops that move no bytes, such as reshapes. Their
/// benefit is higher than that of the patterns from `addLowering`.
void populateFreePatterns(RewritePatternSet &patterns);

/// Lowers a collective to `kernel.collective`, which serves every device.
LogicalResult lowerCollective(Operation *op, PatternRewriter &rewriter,
                              const LoweringContext &context);

/// A step's label that is only an action and a shape, as in "sort [?, 2048]".
std::string getShapeLabel(StringRef action, Type type);
/// The label of the step that computes `source`, with its name or line, as in
/// "dot [?, 2048] model.layers.0.mlp.down_proj".
StringAttr getLabel(Operation *source);

/// Builds one of the steps that compute `source`, and labels it after that.
template <typename Step>
Step createStepFor(OpBuilder &builder, Operation *source, ValueRange inputs,
                   TypeRange results, NamedAttrList attributes,
                   ValueRange outputs = {}) {
  attributes.set("label", getLabel(source));
  return cast<Step>(kernel::createStep(builder, source->getLoc(),
                                       Step::getOperationName(), inputs,
                                       outputs, results, attributes));
}

/// The attributes that name a kernel and give it a config.
NamedAttrList nameKernel(Builder &builder, StringRef kernel,
                         ArrayRef<NamedAttribute> config = {});

// The configs that a CPU and a GPU share.
SmallVector<NamedAttribute> getConfig(QuantizeOp op);
SmallVector<NamedAttribute> getConfig(GatherOp op);
SmallVector<NamedAttribute> getConfig(nn::AttentionOp op);
/// The scales of an FP8 cache, which a step that writes the cache also needs.
SmallVector<NamedAttribute> getCacheConfig(nn::AttentionOp op);

/// As `nameKernel`, for a kernel that has the name of `op`, and the op's
/// inherent attributes as its config.
NamedAttrList nameKernelAfter(Operation *op);

/// The state of an `nn.causal_conv` or an `nn.delta_rule`.
Value createRecurrentState(OpBuilder &builder, Operation *op);

/// The kernel that `dot` is routed to, if its operands are stored as that wants
/// them. Otherwise null, after `notifyMatchFailure`.
const Kernel *matchRoutedDot(DotOp dot, PatternRewriter &rewriter,
                             const Target &target);
/// Fails the match with a message that says to run routing, for a dot that is
/// not in the form that routing leaves.
LogicalResult notifyNotRouted(DotOp dot, PatternRewriter &rewriter,
                              const Target &target);
/// Fails the match if `dot` pins a tile or a split of K. `who` names what
/// chooses the tiles instead, for the message.
LogicalResult matchNoPinnedTile(DotOp dot, PatternRewriter &rewriter,
                                StringRef who);

FailureOr<kernel::Outliner::Loop> outlineLoop(Operation *op,
                                              PatternRewriter &rewriter,
                                              const LoweringContext &context);

/// The rows of the result that one thread of a scatter should own. Each thread
/// reads every row index, however few rows it writes, so it needs enough rows
/// to pay for that.
int64_t getScatterBand(ScatterOp op);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_PATTERNS_H
