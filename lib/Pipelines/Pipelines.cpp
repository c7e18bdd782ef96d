//===- Pipelines.cpp - From StableHLO to routed IR ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Pipelines.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/NN/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/StableHLO/StandIn.h"
#include "scaleloom/Target/PlanEmitter.h"

#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::sl;

void sl::buildImportPipeline(OpPassManager &passes) {
  passes.addPass(createConvertStableHLOToSL());
  passes.addNestedPass<func::FuncOp>(createNormalizeMovement());
}

/// Only CPU kernels care on which side the weight is. Routing reports an
/// unknown target.
static bool isForCpu(const PipelineOptions &options) {
  std::optional<Target> target =
      llvm::expectedToOptional(lookupTarget(options.target, ""));
  return target && target->device == DeviceKind::Cpu;
}

void sl::buildPipeline(OpPassManager &passes, const PipelineOptions &options) {
  buildImportPipeline(passes);
  passes.addPass(createPrepareEntry({options.weightArgs, options.maxM}));

  const WeightSource &weights = options.weights;
  passes.addPass(createBindWeights(
      {weights.path, weights.scaleLayout, weights.nibbleOrder, weights.rank}));

  OpPassManager &function = passes.nest<func::FuncOp>();
  auto cleanUp = [&] {
    function.addPass(createCanonicalizerPass());
    function.addPass(createCSEPass());
  };
  function.addPass(nn::createDecompose());
  function.addPass(createLowerConvolutions());
  function.addPass(createLowerStructure());
  cleanUp();
  function.addPass(createRaiseDequantize());
  cleanUp();
  if (!options.keepRelayouts) {
    function.addPass(createAbsorbChains());
    cleanUp();
  }
  function.addPass(createFuseEpilogues());
  if (isForCpu(options))
    function.addPass(createOrientDots());
  function.addPass(createQuantizeActivations(
      {options.activations.empty() ? "exact" : options.activations}));
  function.addPass(createRouteDots(
      {options.kernel, options.target, options.backend, options.cudnnVersion}));
  cleanUp();
  if (!options.keepRelayouts)
    function.addPass(createFoldRelayouts());
  function.addPass(createFuseElementwise());
  cleanUp();
  if (!options.keepRelayouts && !isForCpu(options)) {
    function.addPass(createWriteScalesInPlace());
    cleanUp();
  }
  function.addPass(createHoistToLoad());
  function.addPass(createMergeSiblings());
}

void sl::registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                  math::MathDialect, nn::NNDialect, SLDialect,
                  tensor::TensorDialect>();
  registerStableHLOStandIns(registry);
  func::registerInlinerExtension(registry);
  registerCodeGeneration(registry);
}

namespace {
struct Flags : PassPipelineOptions<Flags> {
  using Help = llvm::cl::desc;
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
  Option<int64_t> maxM{*this, "max-m", Help("The bound on the dynamic extent")};
  Option<std::string> cudnnVersion{*this, "cudnn-version",
                                   Help("The oldest cuDNN to run with")};
  Option<std::string> weights{*this, "weights", Help("The checkpoint")};
  Option<std::string> scaleLayout{*this, "scale-layout",
                                  Help("Of its block scales")};
  Option<std::string> nibbleOrder{*this, "nibble-order",
                                  Help("Of its 4-bit codes")};
  Option<std::string> rank{*this, "rank",
                           Help("Of a checkpoint packed with --tp")};
  Option<bool> keepRelayouts{*this, "keep-relayouts",
                             Help("Neither absorb nor fold scale relayouts")};
};
} // namespace

static LogicalResult
buildFromFlags(OpPassManager &passes, StringRef text,
               function_ref<LogicalResult(const Twine &)> reportError) {
  Flags flags;
  if (failed(flags.parseFromString(text)))
    return failure();
  if (auto target =
          lookupTarget(flags.target, flags.backend, flags.cudnnVersion);
      !target)
    return reportError(toString(target.takeError()));
  buildPipeline(passes, {flags.kernel,
                         flags.activations,
                         llvm::to_vector(flags.weightArgs),
                         flags.maxM,
                         flags.target,
                         flags.backend,
                         flags.cudnnVersion,
                         flags.keepRelayouts,
                         {flags.weights, flags.scaleLayout, flags.nibbleOrder,
                          flags.rank}});
  return success();
}

void sl::registerPasses() {
  registerSLPasses();
  nn::registerNNPasses();
  registerSLConversionPasses();
  registerPassPipeline(
      "sl-pipeline", "Import, raise, fuse, route and hoist", buildFromFlags,
      [](function_ref<void(const mlir::detail::PassOptions &)> show) {
        show(Flags());
      });
}
