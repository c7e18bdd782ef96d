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
  /// The only kernel that scaled dots may use. Empty picks the best legal one.
  std::string kernel = {};
  /// What a plain operand beside a scaled one is narrowed to. Empty means
  /// `exact` for a graph, and for a model whatever its checkpoint implies.
  std::string activations = {};
  /// The positions of the arguments that are fixed at load.
  SmallVector<unsigned> weightArgs = {};
  /// The bound on the dynamic extent; 0 keeps the function's own. If the
  /// extents have names, it applies to each that has no other bound.
  int64_t maxM = 0;
  /// As `lookupTarget` takes them.
  std::string target = "host", backend = {}, cudnnVersion = {};
  /// Neither absorbs chains nor folds relayouts, to show what those save.
  bool keepRelayouts = false;
  /// Overrides what the module says of its checkpoint.
  WeightSource weights = {};
  /// The tokens that a language model's context holds; 0 keeps its own number.
  int64_t maxContext = 0;
  /// "f32", "f16", "bf16", "fp8" or "int8". Empty keeps what each attention
  /// says, or else f32.
  std::string kvCache = {};
  /// The path of what `scaleloom tune` wrote, if there is one.
  std::string tuning = {};
  /// The bounds on named extents, each written as in "t=512".
  SmallVector<std::string> bounds = {};
  /// As `nn-page-cache` takes them.
  int64_t maxSequences = 0, cacheTokens = 0;
  /// How many ranks share a model. 0 keeps the program's own.
  int64_t ranks = 0;
};

/// Translates StableHLO and respells upstream ops, with no change of meaning.
void buildImportPipeline(OpPassManager &passes);

/// Takes StableHLO or sl IR, and leaves one function, routed and hoisted.
void buildPipeline(OpPassManager &passes, const PipelineOptions &options);

/// The form in which an embedding compiler, the host, wants its IR back.
enum class Exit : uint8_t {
  /// Routed `sl` ops, for it to lower.
  None,
  Linalg,
  /// The CPU's dots as calls of the micro-kernel API, and the rest as linalg.
  MicroKernels,
  /// `__cudnn$blockScaledDot`, for XLA. The input may be StableHLO.
  StableHLO,
};

/// For IR that a host keeps. It finds the scaled dots in any function or loop,
/// settles their layouts, and leaves every foreign op alone. Each function with
/// weight arguments becomes a `prepare` and `run` pair. `maxM`, `weights`,
/// `tuning` and those for language models do not apply.
void buildHostPipeline(OpPassManager &passes, const PipelineOptions &options,
                       Exit exit = Exit::None);
/// Lowers whatever `sl` ops are left, for a host that has lowered some itself.
void buildExitPipeline(OpPassManager &passes, Exit exit);

/// Both take the options of a command line, as in "target=sm_100a
/// weight-args=1,2".
using ErrorReporter = function_ref<LogicalResult(const Twine &)>;
LogicalResult parsePipeline(OpPassManager &passes, StringRef options,
                            ErrorReporter reportError);
LogicalResult parseHostPipeline(OpPassManager &passes, StringRef options,
                                ErrorReporter reportError);

/// Every dialect that the pipeline reads or writes, and a stand-in for
/// StableHLO unless the registry already has that.
void registerDialects(DialectRegistry &registry);
/// Our passes and pipelines, for a command line.
void registerPasses();

} // namespace sl
} // namespace mlir

#endif // SCALELOOM_PIPELINES_PIPELINES_H
