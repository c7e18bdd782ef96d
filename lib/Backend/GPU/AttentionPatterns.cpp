//===- AttentionPatterns.cpp - Launches that keep a sequence --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Patterns.h"
#include "CacheKernels.h"
#include "GpuBackend.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

/// Replaces an op that reads the sequence's position. After the last of them, a
/// launch moves the position on.
static void replaceAndAdvance(PatternRewriter &rewriter, Operation *op,
                              Value result) {
  if (std::none_of(std::next(op->getIterator()), op->getBlock()->end(),
                   llvm::IsaPred<nn::AttentionOp, nn::CausalConvOp,
                                 nn::DeltaRuleOp, nn::PositionsOp>))
    createStepFor<LaunchOp>(rewriter, op, {}, {},
                            nameKernel(rewriter, "advance"))
        .setEndsState(true);
  rewriter.replaceOp(op, result);
}

static LogicalResult launchPositions(nn::PositionsOp op,
                                     PatternRewriter &rewriter,
                                     const LoweringContext &) {
  replaceAndAdvance(rewriter, op,
                    createStepFor<LaunchOp>(rewriter, op, {}, op.getType(),
                                            nameKernel(rewriter, "positions"))
                        .getResult(0));
  return success();
}

template <typename Op>
static LogicalResult launchRecurrence(Op op, PatternRewriter &rewriter,
                                      const LoweringContext &) {
  LaunchOp launch = createStepFor<LaunchOp>(
      rewriter, op, op->getOperands(), op->getResultTypes(),
      nameKernelAfter(op), createRecurrentState(rewriter, op));
  replaceAndAdvance(rewriter, op, launch.getResult(0));
  return success();
}

/// The cosines and sines of `rope`, which every layer shares.
static Value findOrLaunchTurns(PatternRewriter &rewriter, nn::RopeOp rope) {
  constexpr StringLiteral name = "rope_turns";
  const SmallVector<Value> inputs = {rope.getPositions(),
                                     rope.getFrequencies()};
  for (Operation *user : rope.getPositions().getUsers())
    if (auto launch = dyn_cast<LaunchOp>(user);
        launch && launch.getKernel() == name &&
        llvm::equal(launch.getInputs(), inputs) &&
        launch->getBlock() == rewriter.getInsertionBlock() &&
        launch->isBeforeInBlock(&*rewriter.getInsertionPoint()))
      return launch.getResult(0);
  const Type type = rope.getType().clone(
      {ShapedType::kDynamic, rope.getFrequencies().getType().getDimSize(0), 2});
  return createStepFor<LaunchOp>(rewriter, rope, inputs, type,
                                 nameKernel(rewriter, name))
      .getResult(0);
}

namespace {
/// Builds the launches of one attention, and of the norms and RoPE before it.
class AttentionLowering {
public:
  AttentionLowering(nn::AttentionOp op, PatternRewriter &rewriter,
                    const Target &target);

  Value launch();

private:
  Value launchDecode(int64_t tokens);
  Value launchPrompt();
  StringRef choosePromptKernel();
  SmallVector<Value> withSinks(SmallVector<Value> inputs) {
    if (op.getSinks())
      inputs.push_back(op.getSinks());
    return inputs;
  }
  /// A model's layers are alike, so only the first attention with this type of
  /// cache gets a remark.
  void remarkOnce(const Twine &message);

  nn::AttentionOp op;
  PatternRewriter &rewriter;
  const Target &target;
  kernel::StateOp cache;
  attention::AttentionShape shape;
  /// The operands and the config of a launch that prepares the heads.
  SmallVector<Value> heads;
  SmallVector<NamedAttribute> headsConfig;
};
} // namespace

AttentionLowering::AttentionLowering(nn::AttentionOp op,
                                     PatternRewriter &rewriter,
                                     const Target &target)
    : op(op), rewriter(rewriter), target(target) {
  nn::HeadOps ops(op);
  heads = {ops.queries, ops.keys, op.getValues()};
  if (ops.queryRope) {
    heads.push_back(findOrLaunchTurns(rewriter, ops.queryRope));
    headsConfig.emplace_back(
        "rope", rewriter.getStringAttr(
                    ops.queryRope.getInterleaved() ? "interleaved" : "halves"));
  }
  if (ops.queryNorm) {
    heads.append({ops.queryNorm.getWeight(), ops.keyNorm.getWeight()});
    headsConfig.emplace_back("epsilon", ops.queryNorm.getEpsilonAttr());
  }
  const auto window = int64_t(op.getWindow().value_or(nn::kMaxContext));
  const Type type = getGpuCacheType(op, op.getKeys().getType(), op.getCache(),
                                    nn::countCachePages(op, window));
  cache = kernel::StateOp::create(
      rewriter, op.getLoc(), kernel::StateType::get(op.getContext(), type));
  shape = attention::describeShape(op, op.getType(), type, window);
  headsConfig.append(getCacheConfig(op));
}

void AttentionLowering::remarkOnce(const Twine &message) {
  for (auto state : op->getBlock()->getOps<kernel::StateOp>())
    if (state != cache && state.getType() == cache.getType())
      return;
  emitRemark(op.getLoc(), message);
}

Value AttentionLowering::launchDecode(int64_t tokens) {
  const int64_t splits = attention::chooseSplits(shape, target, tokens);
  SmallVector<NamedAttribute> config = getConfig(op);
  config.append(headsConfig);
  config.emplace_back("splits", rewriter.getI64IntegerAttr(splits));
  const Type results[] = {
      op.getType(),
      attention::getPartsType(op.getContext(), shape, tokens, splits)};
  return createStepFor<LaunchOp>(
             rewriter, op, withSinks(heads), ArrayRef(results),
             nameKernel(rewriter, "decode_attention", config),
             cache.getResult())
      .getResult(0);
}

StringRef AttentionLowering::choosePromptKernel() {
  if (attention::Obstacle obstacle = attention::findTiledObstacle(shape)) {
    remarkOnce("attention takes one key at a time, which is far slower, as " +
               *obstacle);
    return "attention";
  }
  const attention::Obstacle obstacle =
      attention::findMmaObstacle(shape, target);
  if (!obstacle)
    return "mma_attention";
  if (target.has(feature::kMma16))
    remarkOnce("a prompt's attention gets no tensor cores, as " + *obstacle);
  return "tiled_attention";
}

Value AttentionLowering::launchPrompt() {
  Value queries = op.getQueries();
  if (heads.size() == 3)
    createStepFor<LaunchOp>(
        rewriter, op, {op.getKeys(), op.getValues()}, {},
        nameKernel(rewriter, "append_to_cache", headsConfig),
        cache.getResult());
  else
    queries = createStepFor<LaunchOp>(
                  rewriter, op, heads, op.getType(),
                  nameKernel(rewriter, "prepare_heads", headsConfig),
                  cache.getResult())
                  .getResult(0);
  return createStepFor<LaunchOp>(
             rewriter, op, withSinks({queries, cache}), op.getType(),
             nameKernel(rewriter, choosePromptKernel(), getConfig(op)))
      .getResult(0);
}

Value AttentionLowering::launch() {
  if (attention::Obstacle obstacle = attention::findDecodeObstacle(shape)) {
    if (!attention::findTiledObstacle(shape))
      remarkOnce("decoding uses a prompt's attention, which is slower, as " +
                 *obstacle);
    return launchPrompt();
  }
  if (const int64_t tokens = getMaxExtent(op);
      tokens <= attention::kMaxDecodeTokens)
    return launchDecode(tokens);

  auto dispatch = kernel::DispatchOp::create(
      rewriter, op.getLoc(), op.getType(), attention::kMaxDecodeTokens);
  const OpBuilder::InsertionGuard guard(rewriter);
  rewriter.createBlock(&dispatch.getFew());
  kernel::YieldOp::create(rewriter, op.getLoc(),
                          launchDecode(attention::kMaxDecodeTokens));
  rewriter.createBlock(&dispatch.getMany());
  kernel::YieldOp::create(rewriter, op.getLoc(), launchPrompt());
  return dispatch;
}

static LogicalResult launchAttention(nn::AttentionOp op,
                                     PatternRewriter &rewriter,
                                     const LoweringContext &context) {
  constexpr int64_t maxSize = attention::AttentionShape::kMaxHeadSize;
  if (const int64_t size = op.getType().getDimSize(2); size > maxSize)
    return rewriter.notifyMatchFailure(op, "has heads of " + Twine(size) +
                                               ", and a GPU takes up to " +
                                               Twine(maxSize));
  const auto taken = nn::HeadOps(op).getOps();
  replaceAndAdvance(rewriter, op,
                    AttentionLowering(op, rewriter, context.target).launch());
  for (Operation *head : taken)
    if (head->use_empty())
      rewriter.eraseOp(head);
  return success();
}

void sl::populateGpuAttentionPatterns(RewritePatternSet &patterns,
                                      const LoweringContext &context) {
  addLowering(patterns, context, launchAttention);
  addLowering(patterns, context, launchPositions);
  addLowering(patterns, context, launchRecurrence<nn::CausalConvOp>);
  addLowering(patterns, context, launchRecurrence<nn::DeltaRuleOp>);
}
