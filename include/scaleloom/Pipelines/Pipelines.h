//===- Pipelines.h - From StableHLO to routed IR --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_PIPELINES_H
#define SCALELOOM_PIPELINES_PIPELINES_H

#include "scaleloom/Dialect/SL/Utils/WeightSource.h"

#include "mlir/Pass/PassOptions.h"

namespace mlir {
class DialectRegistry;

namespace sl {

struct PipelineOptions {
  /// Empty for the best legal one.
  std::string kernel = {};
  /// Empty for `exact` in a graph, and for what a checkpoint implies.
  std::string activations = {};
  SmallVector<unsigned> weightArgs = {};
  /// 0 keeps the function's own bound.
  int64_t maxM = 0;
  /// As `lookupTarget` takes them.
  std::string target = "host", backend = {}, cudnnVersion = {};
  /// Neither absorbs chains nor folds relayouts, to show what those save.
  bool keepRelayouts = false;
  /// Overrides what the module says of its checkpoint.
  WeightSource weights = {};
  /// 0 keeps a language model's own.
  int64_t maxContext = 0;
};

/// Translates StableHLO and respells upstream ops, with no change of meaning.
void buildImportPipeline(OpPassManager &passes);

/// Takes StableHLO or sl IR, and leaves one function, routed and hoisted.
void buildPipeline(OpPassManager &passes, const PipelineOptions &options);

/// Every dialect that the pipeline reads or writes, StableHLO's stand-in too.
void registerDialects(DialectRegistry &registry);
/// Our passes, and `sl-pipeline`, for a command line.
void registerPasses();

} // namespace sl
} // namespace mlir

#endif // SCALELOOM_PIPELINES_PIPELINES_H
