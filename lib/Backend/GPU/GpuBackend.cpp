//===- GpuBackend.cpp - What our own GPU back ends share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GpuBackend.h"
#include "../Builtin.h"
#include "../Patterns.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"

using namespace mlir;
using namespace mlir::sl;

GpuBackend::GpuBackend(StringLiteral name, DeviceKind device,
                       ArrayRef<Kernel> kernels,
                       ArrayRef<const DeviceKernel *> ownKernels)
    : Backend(name), device(device), kernels(kernels) {
  for (ArrayRef<const DeviceKernel *> some :
       {ownKernels, getSharedDotKernels(), getRoutineKernels(),
        getCacheKernels(), getAttentionKernels(), getGroupKernels(),
        getPaddedGroupKernels(), getRecurrenceKernels()})
    llvm::append_range(deviceKernels, some);
}

void GpuBackend::legalize(DotOp dot, const Target &) const {
  // Two threads cannot each write part of a byte.
  if (sharesBytes(dot.getType()))
    splitEpilogue(dot, dot.getEpilogue().getArgument(0));
}

bool GpuBackend::claims(Operation *op, const Target &target) const {
  return Backend::claims(op, target) ||
         (serves(target) && isCommonWork(op) && isPerCall(op));
}

void GpuBackend::populatePatterns(RewritePatternSet &patterns,
                                  const LoweringContext &context) const {
  populateFreePatterns(patterns);
  addLowering(patterns, context, lowerCollective);
  populateGpuDotPatterns(patterns, context);
  populateGpuRaggedPatterns(patterns, context);
  populateGpuAttentionPatterns(patterns, context);
  populateGpuRoutinePatterns(patterns, context);
}

Kernel sl::describeSmallM(StringLiteral backend, OperandStorage storage) {
  return {.name = "small_m",
          .backend = backend,
          .features = {},
          .storage = storage,
          .check = rules::checkRunsOfAnyBlocks,
          .gpuId = GpuKernel::SmallM,
          .findDrawback = rules::checkFewRows,
          .rank = FewRowsRank,
          .launch = "small_m_dot",
          .maxRows = rules::kSmallM,
          .takesGroups = true};
}

Kernel sl::describeNaive(StringLiteral backend, OperandStorage storage) {
  using Obstacle = std::optional<std::string>;
  return {.name = "naive",
          .backend = backend,
          .features = {},
          .storage = storage,
          .check = [](DotOp, const Target &) { return Obstacle(); },
          .gpuId = GpuKernel::Naive,
          .findDrawback =
              [](DotOp, const Target &) { return Obstacle("it is slower"); },
          .rank = LastResortRank,
          .launch = "naive_dot",
          .takesGroups = true};
}
