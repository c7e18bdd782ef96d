//===- Pipelines.cpp - From StableHLO to routed IR ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Pipelines.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/NN/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Pipelines/Tuning.h"

#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::sl;

static void addImportPasses(OpPassManager &passes,
                            const ConvertStableHLOToSLOptions &options) {
  passes.addPass(createConvertStableHLOToSL(options));
  passes.addPass(createConvertTosaToSL());
  passes.addNestedPass<func::FuncOp>(createForToWhileLoopPass());
  passes.addNestedPass<func::FuncOp>(createInlineResources());
  passes.addNestedPass<func::FuncOp>(createNormalizeMovement());
  passes.addNestedPass<func::FuncOp>(createWidenReductions());
}

void sl::buildImportPipeline(OpPassManager &passes) {
  addImportPasses(passes, {});
}

void sl::buildPipeline(OpPassManager &passes, const PipelineOptions &options) {
  addImportPasses(passes, {/*unlessMixed=*/false, /*raiseRaggedDots=*/true,
                           options.weightArgs});
  passes.addPass(
      createPrepareEntry({options.weightArgs, options.maxM, options.bounds}));
  passes.addNestedPass<func::FuncOp>(createMergeExtents());

  const WeightSource &weights = options.weights;
  passes.addPass(createBindWeights(
      {weights.path, weights.scaleLayout, weights.nibbleOrder, weights.rank}));

  passes.addPass(createConvertLinalgToSL({/*withFallbacks=*/true}));

  passes.addNestedPass<func::FuncOp>(nn::createSetCacheType({options.kvCache}));
  passes.addNestedPass<func::FuncOp>(
      nn::createPageCache({options.maxSequences, options.cacheTokens}));
  if (options.ranks != 0)
    passes.addPass(createShardModel({options.ranks}));

  OpPassManager &function = passes.nest<func::FuncOp>();
  if (options.ranks > 1)
    function.addPass(createSinkAllReduces());
  auto cleanUp = [&] {
    function.addPass(createCanonicalizerPass());
    function.addPass(createCSEPass());
  };
  function.addPass(nn::createDecompose({options.target}));
  function.addPass(createLowerConvolutions());
  function.addPass(createLowerStructure());
  cleanUp();
  function.addPass(createCountOnHost());
  cleanUp();
  function.addPass(createPickLayers());
  cleanUp();
  function.addPass(createRaiseDequantize());
  cleanUp();
  if (!options.keepRelayouts) {
    function.addPass(createAbsorbChains());
    cleanUp();
  }
  function.addPass(createFuseEpilogues());
  function.addPass(createOrientDots({options.target}));
  function.addPass(createQuantizeActivations(
      {options.activations.empty() ? "exact" : options.activations,
       options.target}));
  if (!options.tuning.empty())
    function.addPass(
        createApplyTuning({options.tuning, options.target, options.kernel,
                           options.backend, options.cudnnVersion}));
  function.addPass(createRouteDots(
      {options.kernel, options.target, options.backend, options.cudnnVersion}));
  cleanUp();
  if (!options.keepRelayouts)
    function.addPass(createFoldRelayouts());
  function.addPass(createFuseElementwise());
  cleanUp();
  if (!options.keepRelayouts) {
    function.addPass(createWriteScalesInPlace({options.target}));
    cleanUp();
  }
  function.addPass(createLowerShards());
  function.addPass(createHoistToLoad());
  function.addPass(createSettleControl());
  function.addPass(createMergeSiblings());
}

/// Absorbs chains and folds relayouts. It runs again after `sl-carry-layouts`,
/// because a chain may end in front of a call or a loop, and its dot be inside.
static void settleLayouts(OpPassManager &passes,
                          const PipelineOptions &options) {
  OpPassManager &function = passes.nest<func::FuncOp>();
  function.addPass(createCleanUp());
  if (options.keepRelayouts)
    return;
  function.addPass(createNormalizeMovement({/*onlyAssembled=*/true}));
  function.addPass(createAbsorbChains());
  function.addPass(createCleanUp());
  function.addPass(createFoldRelayouts());
}

void sl::buildHostPipeline(OpPassManager &passes,
                           const PipelineOptions &options, Exit exit) {
  auto addToFunctions = [&](std::unique_ptr<Pass> pass) {
    passes.addNestedPass<func::FuncOp>(std::move(pass));
  };
  passes.addPass(createMarkWeights({options.weightArgs}));
  if (exit == Exit::StableHLO)
    passes.addPass(createConvertStableHLODotsToSL());
  else
    passes.addPass(createConvertStableHLOToSL(
        {/*unlessMixed=*/true, /*raiseRaggedDots=*/false, /*weightArgs=*/{}}));
  passes.addPass(createConvertTosaToSL());
  passes.addPass(createConvertLinalgToSL());
  addToFunctions(createLowerConvolutions());
  addToFunctions(createLowerStructure());
  addToFunctions(createRaiseDequantize());
  settleLayouts(passes, options);
  addToFunctions(createQuantizeActivations(
      {options.activations.empty() ? "exact" : options.activations,
       options.target}));
  if (exit == Exit::None || exit == Exit::MicroKernels) {
    addToFunctions(createFuseEpilogues());
    addToFunctions(createOrientDots({options.target}));
    addToFunctions(
        createRouteDots({options.kernel, options.target,
                         exit == Exit::MicroKernels ? "cpu" : options.backend,
                         options.cudnnVersion}));
    addToFunctions(createCleanUp());
    passes.addPass(createCarryLayouts());
    settleLayouts(passes, options);
  }
  // The StableHLO exit inserts the swizzles that XLA needs, and so splits off
  // `prepare` itself, afterwards.
  if (exit != Exit::StableHLO)
    passes.addPass(createSplitPrepare());
  buildExitPipeline(passes, exit);
}

void sl::buildExitPipeline(OpPassManager &passes, Exit exit) {
  if (exit == Exit::None)
    return;
  if (exit == Exit::MicroKernels)
    passes.addPass(createConvertSLToMicroKernels());
  if (exit == Exit::StableHLO) {
    passes.addPass(createConvertSLDotsToStableHLO());
    passes.addNestedPass<func::FuncOp>(createFoldRelayouts());
  }
  passes.addPass(createConvertSLToLinalg());
  passes.addNestedPass<func::FuncOp>(createCleanUp());
  if (exit == Exit::StableHLO) {
    passes.addPass(createSplitPrepare());
    passes.addPass(createConvertLinalgToStableHLO());
  }
}
