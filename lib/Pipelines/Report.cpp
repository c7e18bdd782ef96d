//===- Report.cpp - What the pipeline decided -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"
#include "scaleloom/Target/Kernels.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::sl;

static bool onlyMovesBytes(Operation *op) {
  if (linalg::LinalgOp pointwise = asPointwise(op))
    return pointwise.getNumDpsInputs() == 1 &&
           pointwise.getBlock()->without_terminator().empty();
  return isa_and_nonnull<tensor::ExtractSliceOp, tensor::PadOp>(op);
}

/// Adds the transposes, slices and pads that produce `scales`.
static void findMoves(Value scales, SetVector<Operation *> &moves) {
  while (Operation *op = scales.getDefiningOp()) {
    if (auto atLoad = dyn_cast<AtLoadOp>(op)) {
      scales = atLoad.getBody().front().getTerminator()->getOperand(
          cast<OpResult>(scales).getResultNumber());
      continue;
    }
    if (onlyMovesBytes(op))
      moves.insert(op);
    else if (!getReshapeSource(scales))
      return;
    scales = op->getOperand(0);
  }
}

Report::Report(ModuleOp module, const Target &target) : target(target) {
  SetVector<Operation *> moves;
  module.walk([&](Operation *op) {
    if (auto dot = dyn_cast<DotOp>(op)) {
      if (hasQuantizedOperand(dot) || dot.getFallback())
        dots.push_back(dot);
    } else if (auto assemble = dyn_cast<AssembleOp>(op)) {
      for (Value scales : assemble.getParts().drop_front())
        findMoves(scales, moves);
    } else if (auto relayout = dyn_cast<RelayoutOp>(op)) {
      if (!relayout.getType().getFormat().levels.empty())
        moves.insert(op);
    }
  });
  for (Operation *op : moves)
    relayouts.push_back({op, !op->getParentOfType<AtLoadOp>()});
}

static const Kernel &getKernel(DotOp dot) {
  const Kernel *kernel = lookupKernel(dot.getKernel().value_or(""));
  assert(kernel && "the module is routed");
  return *kernel;
}

static StringRef getKernelName(DotOp dot) {
  return dot.getFallback() ? kFallbackKernel : getKernel(dot).name;
}

std::string Report::toJSON() const {
  llvm::json::Array entries;
  for (DotOp dot : dots)
    entries.push_back(
        llvm::json::Object{{"backend", getKernel(dot).backend},
                           {"kernel", getKernelName(dot)},
                           {"fallback", dot.getFallback().has_value()}});
  int64_t perCall =
      llvm::count_if(relayouts, [](const ScaleRelayout &relayout) {
        return relayout.isPerCall;
      });
  llvm::json::Value report = llvm::json::Object{
      {"target", target.name},
      {"dots", std::move(entries)},
      {"scale_relayouts",
       llvm::json::Object{{"per_call", perCall},
                          {"load_time", std::ssize(relayouts) - perCall}}}};
  return llvm::formatv("{0:2}\n", report);
}

static void printLocation(raw_ostream &os, Operation *op) {
  if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
    os << " at " << file.getFilename().getValue() << ":" << file.getLine();
}

static void explainDot(raw_ostream &os, DotOp dot) {
  os << "dot";
  printLocation(os, dot);
  os << "\n  lhs: " << dot.getLhs().getType()
     << "\n  rhs: " << dot.getRhs().getType()
     << "\n  kernel: " << getKernelName(dot) << "\n";
  if (std::optional<StringRef> reason = dot.getFallback()) {
    os << "  because " << *reason << "\n";
    return;
  }
  for (const Kernel &other : getKernels())
    if (&other != &getKernel(dot))
      os << "  not " << other.name << ": "
         << other.findObstacle(dot).value_or(&other > &getKernel(dot)
                                                 ? "it is slower"
                                                 : "another was asked for")
         << "\n";
}

std::string Report::explain() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "target: " << target.name << "\n";
  for (DotOp dot : dots)
    explainDot(os, dot);
  for (const ScaleRelayout &relayout : relayouts) {
    os << "scale relayout " << (relayout.isPerCall ? "per call" : "at load");
    printLocation(os, relayout.op);
    os << "\n  to " << relayout.op->getResult(0).getType() << "\n";
  }
  return text;
}

LogicalResult Report::requireNoRelayout() const {
  bool isClean = true;
  for (const ScaleRelayout &relayout : relayouts) {
    if (!relayout.isPerCall)
      continue;
    relayout.op->emitError("scales are laid out again on every call; if they "
                           "belong to a weight, list it in --weight-args");
    isClean = false;
  }
  return success(isClean);
}
