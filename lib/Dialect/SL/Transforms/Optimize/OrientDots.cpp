//===- OrientDots.cpp - Weights to the right of a dot ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/Kernels.h"

namespace mlir::sl {
#define GEN_PASS_DEF_ORIENTDOTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static bool shouldSwap(DotOp dot, const DenseSet<Value> &loadTime) {
  Value lhs = dot.getLhs(), rhs = dot.getRhs();
  auto scaledRhs = dyn_cast<ScaledType>(rhs.getType());
  if (!dot.getType().hasStaticShape() || (scaledRhs && scaledRhs.getPacked()) ||
      getShape(lhs.getType()).size() != getShape(rhs.getType()).size())
    return false;
  if (loadTime.contains(lhs) != loadTime.contains(rhs))
    return loadTime.contains(lhs);
  return isa<ScaledType>(lhs.getType()) && !scaledRhs;
}

static Value transposeMatrices(OpBuilder &builder, Location location,
                               Value tensor) {
  auto order =
      llvm::to_vector(llvm::seq(std::ssize(getShape(tensor.getType()))));
  std::swap(order.end()[-2], order.end()[-1]);
  return createTranspose(builder, location, tensor, order);
}

static void swapOperands(DotOp dot) {
  OpBuilder builder(dot);
  Location location = dot.getLoc();
  auto extras = llvm::map_to_vector(dot.getExtras(), [&](Value extra) {
    return transposeMatrices(builder, location, extra);
  });
  SmallVector<int64_t> shape(dot.getType().getShape());
  std::swap(shape.end()[-2], shape.end()[-1]);
  auto swapped =
      DotOp::create(builder, location, dot.getType().clone(shape), dot.getRhs(),
                    dot.getLhs(), dot.getAcc(), extras);
  swapped.inheritPins(dot);
  swapped.getEpilogue().takeBody(dot.getEpilogue());
  dot.replaceAllUsesWith(transposeMatrices(builder, location, swapped));
  dot.erase();
}

namespace {
struct OrientDotsPass : sl::impl::OrientDotsBase<OrientDotsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!target.empty() && !packsPanels(target, &getContext()))
      return markAllAnalysesPreserved();
    DenseSet<Value> loadTime = findLoadTimeValues(getOperation());
    auto dots = llvm::filter_to_vector(
        collectOps<DotOp>(getOperation()),
        [&](DotOp dot) { return shouldSwap(dot, loadTime); });
    llvm::for_each(dots, swapOperands);
  }
};
} // namespace
