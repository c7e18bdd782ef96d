//===- PageCache.cpp - Pools of pages, for several sequences --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/NN/IR/Cache.h"
#include "scaleloom/Dialect/NN/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"

#include <set>

namespace mlir::nn {
#define GEN_PASS_DEF_PAGECACHE
#include "scaleloom/Dialect/NN/Transforms/Passes.h.inc"
} // namespace mlir::nn

using namespace mlir;
using namespace mlir::nn;

/// The rows of the smallest table that the function's tokens index. The host
/// checks tokens against it, so that a bad one reaches no sequence.
static FailureOr<int64_t> findVocabulary(func::FuncOp function) {
  const auto inputs = llvm::filter_to_vector(function.getArguments(),
                                             std::not_fn(sl::isWeightArgument));
  const Type tokens = RankedTensorType::get(
      {ShapedType::kDynamic}, IntegerType::get(function.getContext(), 32));
  int64_t vocabulary = INT64_MAX;
  if (inputs.size() == 1 && inputs[0].getType() == tokens)
    for (Operation *user : inputs[0].getUsers())
      if (auto gather = dyn_cast<sl::GatherOp>(user))
        vocabulary = std::min(
            vocabulary, sl::getShape(gather->getOperand(0).getType()).front());
  if (vocabulary < 1 || vocabulary == INT64_MAX ||
      function.getNumResults() != 1)
    return emitError(function.getLoc(),
                     "--max-sequences needs a function with one result, and "
                     "whose one input is a ")
           << tokens << " of tokens that an sl.gather looks up";
  return vocabulary;
}

/// A call's last commands run only on the leading rows, whose results are
/// wanted. Those rows are contiguous only if the `?` comes first in every
/// tensor.
static LogicalResult checkRowsLead(func::FuncOp function) {
  const WalkResult walk = function.walk([](Operation *op) -> WalkResult {
    if (isa<RegionBranchOpInterface>(op))
      return op->emitOpError(
          "is control flow, which --max-sequences cannot take");
    for (Type type : op->getResultTypes())
      if (isa<RankedTensorType, sl::ScaledType>(type) &&
          !sl::getShape(type).empty() &&
          ShapedType::isDynamicShape(sl::getShape(type).drop_front()))
        return op->emitOpError("gives ")
               << type << ", but --max-sequences needs the '?' to come first";
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

static SmallVector<Batch::Pool, 2>
choosePools(func::FuncOp function, int64_t sequences, int64_t cacheTokens) {
  auto toPages = [](int64_t tokens) {
    return scaleloom::divideCeil(tokens, Batch::kPageTokens);
  };
  const int64_t context = getContextSize(function),
                most = sequences * toPages(context),
                whole = cacheTokens ? std::clamp(toPages(cacheTokens),
                                                 toPages(context), most)
                                    : most,
                run = toPages(sl::Signature(function).maxExtent);
  // Each sequence needs three pages beyond its window: one to rewind into, one
  // that is partly full, and one for rounding its share of a run up to whole
  // pages.
  auto countWindowPages = [&](int64_t window) {
    return sequences * (toPages(window) + 3) + run;
  };
  std::set<int64_t> windows;
  function.walk([&](AttentionOp op) {
    const auto window =
        int64_t(std::min<uint64_t>(op.getWindow().value_or(context), context));
    windows.insert(countWindowPages(window) < whole
                       ? toPages(window) * Batch::kPageTokens
                       : 0);
  });
  return llvm::map_to_vector<2>(windows, [&](int64_t window) {
    return Batch::Pool{window ? countWindowPages(window) : whole, window};
  });
}

namespace {
struct PageCachePass : nn::impl::PageCacheBase<PageCachePass> {
  using Base::Base;

  LogicalResult run() {
    func::FuncOp function = getOperation();
    auto error = [&] { return emitError(UnknownLoc::get(&getContext())); };
    if (getContextSize(function) == 0)
      return error()
             << "--max-sequences and --cache-tokens are for language models";
    if (maxSequences < 1 || maxSequences > Batch::kMaxSequences)
      return error() << (maxSequences ? "" : "with --cache-tokens, ")
                     << "--max-sequences must be from 1 to "
                     << Batch::kMaxSequences;
    if (cacheTokens < 0)
      return error() << "--cache-tokens cannot be negative";
    const FailureOr<int64_t> vocabulary = findVocabulary(function);
    if (failed(vocabulary) || failed(checkRowsLead(function)))
      return failure();

    const Batch batch = {
        maxSequences, *vocabulary,
        choosePools(function, maxSequences,
                    std::min<int64_t>(cacheTokens, INT64_MAX / 2))};
    const Attribute attribute = batch.toAttribute(&getContext());
    if (!Batch::parse(attribute))
      return error()
             << "a cache holds fewer than 2^31 tokens; pass --cache-tokens";
    function->setAttr(NNDialect::kBatchAttr, attribute);
    return success();
  }

  void runOnOperation() override {
    if (maxSequences == 0 && cacheTokens == 0)
      markAllAnalysesPreserved();
    else if (failed(run()))
      signalPassFailure();
  }
};
} // namespace
