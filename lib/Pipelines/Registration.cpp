//===- Registration.cpp - Dialects, passes and their flags ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/NN/Transforms/Passes.h"
#include "scaleloom/Dialect/Plan/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/StableHLO/StandIn.h"
#include "scaleloom/Pipelines/Lowering.h"
#include "scaleloom/Pipelines/Pipelines.h"
#include "scaleloom/Pipelines/Tuning.h"

#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::sl;

void sl::registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                  math::MathDialect, nn::NNDialect, scf::SCFDialect, SLDialect,
                  tensor::TensorDialect, tosa::TosaDialect>();
  registerStableHLOStandIns(registry, isSupportedStableHLOOp);
  func::registerInlinerExtension(registry);
  registerCodeGeneration(registry);
}

namespace {
using Help = llvm::cl::desc;

struct SharedFlags : PassPipelineOptions<SharedFlags> {
  PipelineOptions get() const {
    return {kernel,
            activations,
            llvm::to_vector(weightArgs),
            0,
            target,
            backend,
            cudnnVersion,
            keepRelayouts};
  }

  Option<std::string> target{*this, "target", Help("The chip"),
                             llvm::cl::init("host")};
  Option<std::string> backend{*this, "backend",
                              Help("The only back end for dots")};
  Option<std::string> kernel{*this, "kernel",
                             Help("The only kernel for scaled dots")};
  Option<std::string> activations{*this, "activations",
                                  Help("exact, bf16, int8, mxfp8 or nvfp4"),
                                  llvm::cl::init("exact")};
  ListOption<unsigned> weightArgs{*this, "weight-args",
                                  Help("The arguments that are fixed at load")};
  Option<std::string> cudnnVersion{*this, "cudnn-version",
                                   Help("The oldest cuDNN to run with")};
  Option<bool> keepRelayouts{*this, "keep-relayouts",
                             Help("Neither absorb nor fold scale relayouts")};
};

struct PlanFlags : SharedFlags {
  Option<int64_t> maxM{*this, "max-m",
                       Help("The bound on each dynamic extent")};
  ListOption<std::string> bounds{
      *this, "bounds", Help("The bounds on named extents, as in b=8,t=512")};
  Option<std::string> weights{*this, "weights", Help("The checkpoint")};
  Option<std::string> scaleLayout{
      *this, "scale-layout", Help("The layout of the checkpoint's scales")};
  Option<std::string> nibbleOrder{
      *this, "nibble-order", Help("The order of the checkpoint's 4-bit codes")};
  Option<std::string> rank{*this, "rank",
                           Help("One rank of a checkpoint packed with --tp")};
  Option<std::string> kvCache{*this, "kv-cache",
                              Help("f32, f16, bf16, fp8 or int8")};
  Option<int64_t> maxSequences{*this, "max-sequences",
                               Help("The sequences that share a paged cache")};
  Option<int64_t> cacheTokens{*this, "cache-tokens",
                              Help("The tokens that the paged cache holds")};
  Option<int64_t> ranks{*this, "tp", Help("The ranks that share a model")};
  Option<std::string> tuning{*this, "tuning", Help("What the tuner wrote")};
};

struct LoweringFlags : PassPipelineOptions<LoweringFlags> {
  Option<std::string> target{*this, "target",
                             Help("The chip that the dots were routed for")};
  Option<std::string> cudnnVersion{*this, "cudnn-version",
                                   Help("The oldest cuDNN to run with")};
};

struct HostFlags : SharedFlags {
  Option<Exit> exit{
      *this, "exit", Help("What the host wants back"),
      llvm::cl::init(Exit::None),
      llvm::cl::values(
          clEnumValN(Exit::None, "none", "Routed sl ops"),
          clEnumValN(Exit::Linalg, "linalg", "Plain linalg"),
          clEnumValN(Exit::MicroKernels, "micro-kernels",
                     "Calls of the runtime"),
          clEnumValN(Exit::StableHLO, "stablehlo", "XLA's call of cuDNN"))};
};
} // namespace

static LogicalResult parseFlags(SharedFlags &flags, StringRef text,
                                ErrorReporter reportError) {
  std::string problem;
  llvm::raw_string_ostream os(problem);
  return succeeded(flags.parseFromString(text, os))
             ? success()
             : reportError("invalid options '" + text + "'. " + problem);
}

LogicalResult sl::parsePipeline(OpPassManager &passes, StringRef options,
                                ErrorReporter reportError) {
  PlanFlags flags;
  if (failed(parseFlags(flags, options, reportError)))
    return failure();
  if (auto target =
          lookupTarget(flags.target, flags.backend, flags.cudnnVersion);
      !target)
    return reportError(toString(target.takeError()));
  PipelineOptions all = flags.get();
  all.maxM = flags.maxM;
  all.bounds.assign(flags.bounds.begin(), flags.bounds.end());
  all.kvCache = flags.kvCache;
  all.maxSequences = flags.maxSequences;
  all.cacheTokens = flags.cacheTokens;
  all.ranks = flags.ranks;
  all.tuning = flags.tuning;
  all.weights = {flags.weights, flags.scaleLayout, flags.nibbleOrder,
                 flags.rank};
  buildPipeline(passes, all);
  return success();
}

/// Unlike `parsePipeline`, this leaves the target for routing to check: a host
/// may have added chips to its context, and there is no context yet.
LogicalResult sl::parseHostPipeline(OpPassManager &passes, StringRef options,
                                    ErrorReporter reportError) {
  HostFlags flags;
  if (failed(parseFlags(flags, options, reportError)))
    return failure();
  buildHostPipeline(passes, flags.get(), flags.exit);
  return success();
}

template <typename Flags>
static void
showFlags(function_ref<void(const mlir::detail::PassOptions &)> show) {
  show(Flags());
}

void sl::registerPasses() {
  if (PassPipelineInfo::lookup("sl-pipeline"))
    return;
  registerSLPasses();
  nn::registerNNPasses();
  kernel::registerKernelPasses();
  plan::registerPlanPasses();
  registerSLConversionPasses();
  registerTuningPasses();
  registerPassPipeline("sl-pipeline", "Import, raise, fuse, route and hoist",
                       parsePipeline, showFlags<PlanFlags>);
  registerPassPipeline("sl-host-pipeline",
                       "Find and route scaled dots among a host's ops",
                       parseHostPipeline, showFlags<HostFlags>);
  PassPipelineRegistration<LoweringFlags>(
      "sl-kernel-pipeline", "Lower routed IR to kernel IR, with its tiles",
      [](OpPassManager &passes, const LoweringFlags &flags) {
        buildKernelPipeline(passes, flags.target, flags.cudnnVersion);
      });
  PassPipelineRegistration<>("sl-plan-pipeline",
                             "Lower kernel IR to plan IR, with its offsets",
                             buildPlanPipeline);
}
