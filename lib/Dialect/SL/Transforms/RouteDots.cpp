//===- RouteDots.cpp - A kernel for each dot ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"
#include "scaleloom/Target/Kernels.h"

namespace mlir::sl {
#define GEN_PASS_DEF_ROUTEDOTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Whether a plain operand is computed, element for element, from codes and
/// from nothing wider of its own size.
static bool isExpandedFromCodes(Value operand) {
  SetVector<Value> reached;
  reached.insert(operand);
  bool hasCodes = false;
  for (size_t index = 0; index < reached.size(); ++index) {
    TensorView view = TensorView::trace(reached[index]);
    int bits = getBitWidth(getElementType(view.source.getType()));
    if (view.hasBroadcast() || bits == 1)
      continue;
    if (bits <= 8 || view.source.getDefiningOp<DequantizeOp>()) {
      hasCodes = true;
      continue;
    }
    linalg::LinalgOp op = asPointwise(view.source.getDefiningOp());
    if (!op)
      return false;
    for (OpOperand *input : op.getDpsInputOperands())
      if (op.getMatchingIndexingMap(input).isPermutation())
        reached.insert(input->get());
  }
  return hasCodes;
}

static LogicalResult dequantizeOperands(DotOp dot) {
  OpBuilder builder(dot);
  for (OpOperand *operand : {&dot.getLhsMutable(), &dot.getRhsMutable()}) {
    Value value = operand->get();
    if (auto relayout = value.getDefiningOp<RelayoutOp>())
      value = relayout.getInput();
    auto type = dyn_cast<ScaledType>(value.getType());
    if (!type)
      continue;
    if (!dot.getAcc().isF32())
      return dot.emitError("cannot dequantize the operands of an i32 sum");
    operand->set(DequantizeOp::create(
        builder, dot.getLoc(),
        RankedTensorType::get(type.getShape(), builder.getF32Type()), value));
  }
  return success();
}

static void packRhs(DotOp dot) {
  OpBuilder builder(dot);
  Value rhs = dot.getRhs();
  if (!isa<ScaledType>(rhs.getType()))
    rhs = AssembleOp::create(builder, dot.getLoc(),
                             ScaledType::getUnpacked(dot.getContext(),
                                                     getShape(rhs.getType()),
                                                     getFormat(rhs.getType())),
                             rhs);
  auto type = cast<ScaledType>(rhs.getType());
  if (!type.getPacked())
    rhs = RelayoutOp::create(builder, dot.getLoc(), type.inPanels(), rhs);
  dot.getRhsMutable().set(rhs);
}

static LogicalResult route(DotOp dot, StringRef forced) {
  if (!hasQuantizedOperand(dot))
    forced = "";
  std::string reason = forced == kFallbackKernel ? "it was asked for" : "";
  const Kernel *chosen = nullptr;
  if (reason.empty()) {
    for (const Kernel &kernel : getKernels()) {
      if (chosen || (!forced.empty() && kernel.name != forced))
        continue;
      reason = kernel.findObstacle(dot).value_or("");
      chosen = reason.empty() ? &kernel : nullptr;
    }
    if (!chosen && !forced.empty())
      return dot.emitError("the kernel '")
             << forced << "' cannot take this dot: " << reason;
  }

  if (!chosen) {
    if (failed(dequantizeOperands(dot)))
      return failure();
    chosen = &getKernels().back();
  } else if (llvm::any_of(ArrayRef<Value>{dot.getLhs(), dot.getRhs()},
                          [](Value value) {
                            return !isa<ScaledType>(value.getType()) &&
                                   isExpandedFromCodes(value);
                          })) {
    reason = "an operand is not (codes - constant) * block scales in a form "
             "that a kernel takes";
  }
  if (!reason.empty()) {
    dot.setFallback(reason);
    dot.emitRemark("falling back to dequantize, then dot: ") << reason;
  }
  dot.setKernel(chosen->name);
  packRhs(dot);
  return success();
}

namespace {
struct RouteDotsPass : sl::impl::RouteDotsBase<RouteDotsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!kernel.empty() && kernel != kFallbackKernel && !lookupKernel(kernel)) {
      InFlightDiagnostic error = emitError(UnknownLoc::get(&getContext()));
      error << "unknown kernel '" << kernel.getValue() << "'; use ";
      for (const Kernel &known : getKernels())
        error << known.name << ", ";
      error << "or " << kFallbackKernel;
      return signalPassFailure();
    }
    for (DotOp dot : getOperation().getOps<DotOp>())
      if (failed(route(dot, kernel)))
        return signalPassFailure();
  }
};
} // namespace
