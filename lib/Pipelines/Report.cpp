//===- Report.cpp - What the pipeline decided -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Target/Kernels.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::sl;

/// Adds the transposes, slices, pads and concatenations that produce `scales`.
static void findMoves(Value scales, SetVector<Operation *> &moves) {
  while (Operation *op = scales.getDefiningOp()) {
    if (auto atLoad = dyn_cast<AtLoadOp>(op)) {
      scales = atLoad.getBody().front().getTerminator()->getOperand(
          cast<OpResult>(scales).getResultNumber());
      continue;
    }
    if (isa<tensor::ConcatOp>(op) && moves.insert(op))
      for (Value input : op->getOperands())
        findMoves(input, moves);
    std::optional<Move> move = Move::match(scales);
    if (!move)
      return;
    if (move->keepsBits && !move->isFree())
      moves.insert(op);
    scales = move->source;
  }
}

static int64_t getScaleBytes(Operation *op) {
  auto bound = op->getParentOfType<func::FuncOp>()->getAttrOfType<IntegerAttr>(
      SLDialect::kMaxMAttr);
  Type type = op->getResult(0).getType();
  SmallVector<int64_t> shape(getShape(type));
  llvm::replace(shape, ShapedType::kDynamic,
                bound ? bound.getValue().getSExtValue() : 1);
  auto scaled = dyn_cast<ScaledType>(type);
  RankedTensorType scales =
      scaled ? ScaledType::getUnpacked(op->getContext(), shape,
                                       scaled.getFormat(), scaled.getLayout())
                   .getPartTypes()[1]
             : cast<RankedTensorType>(type).clone(shape);
  return scales.getNumElements() * getStorageBytes(getElementType(scales));
}

static std::string describe(ScaledType type) {
  if (type.getPacked())
    return "panels";
  Layout layout = type.getLayout();
  return layout.getName() ? std::string(*layout.getName())
                          : '"' + layout.toString() + '"';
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
    } else if (auto parameter = dyn_cast<ParameterOp>(op)) {
      auto type = dyn_cast<ScaledType>(parameter.getType());
      if (type && !type.getFormat().levels.empty() &&
          parameter.getStored() != describe(type))
        moves.insert(op);
    } else if (auto relayout = dyn_cast<RelayoutOp>(op)) {
      if (!relayout.getType().getFormat().levels.empty())
        moves.insert(op);
    }
  });
  for (Operation *op : moves)
    relayouts.push_back(
        {op, !op->getParentOfType<AtLoadOp>(), getScaleBytes(op)});
}

static StringRef getKernelName(DotOp dot) {
  return dot.getFallback() ? StringRef(kFallbackKernel)
                           : dot.getKernel().value_or("");
}

std::string Report::toJSON() const {
  return toJSON(llvm::json::Array{toObject()});
}

std::string Report::toJSON(llvm::json::Array reports) {
  llvm::json::Value first = std::move(reports.front());
  reports.erase(reports.begin());
  if (!reports.empty())
    first.getAsObject()->try_emplace("alternatives", std::move(reports));
  return llvm::formatv("{0:2}\n", first);
}

llvm::json::Object Report::toObject() const {
  llvm::json::Array entries;
  for (DotOp dot : dots)
    entries.push_back(
        llvm::json::Object{{"backend", dot.getBackend().value_or("").str()},
                           {"kernel", getKernelName(dot).str()},
                           {"fallback", dot.getFallback().has_value()}});
  int64_t perCall =
      llvm::count_if(relayouts, [](const ScaleRelayout &relayout) {
        return relayout.isPerCall;
      });
  return llvm::json::Object{
      {"target", target.name},
      {"dots", std::move(entries)},
      {"scale_relayouts",
       llvm::json::Object{{"per_call", perCall},
                          {"load_time", std::ssize(relayouts) - perCall}}}};
}

static void printLocation(raw_ostream &os, Operation *op) {
  if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
    os << " at " << file.getFilename().getValue() << ":" << file.getLine();
}

static void explainDot(raw_ostream &os, DotOp dot, const Target &target) {
  os << "dot";
  printLocation(os, dot);
  os << "\n  lhs: " << dot.getLhs().getType()
     << "\n  rhs: " << dot.getRhs().getType()
     << "\n  kernel: " << getKernelName(dot) << " (" << dot.getBackend()
     << ")\n";
  if (std::optional<StringRef> reason = dot.getFallback()) {
    os << "  because " << *reason << "\n";
    return;
  }
  const Kernel *chosen = lookupKernel(dot, target);
  if (!chosen) {
    os << "  it is not routed for " << target.name << "\n";
    return;
  }
  if (dot.getAdaptive())
    os << "  but small_m for up to " << rules::kSmallM << " rows\n";
  SmallVector<const Kernel *> kernels = getKernels(target);
  llvm::StringSet<> explained = {chosen->name};
  for (const Kernel *other : kernels) {
    // One name may stand for a kernel on each kind of chip, the most general
    // last.
    auto namesakes = llvm::filter_to_vector(kernels, [&](const Kernel *kernel) {
      return kernel->name == other->name;
    });
    if (!explained.insert(other->name).second)
      continue;
    const Kernel *best = chooseKernel(namesakes, dot, target);
    std::optional<std::string> reason =
        !best                ? namesakes.back()->findObstacle(dot, target)
        : best->findDrawback ? best->findDrawback(dot, target)
                             : std::nullopt;
    const char *byRank = other < chosen               ? "another was asked for"
                         : chosen->backend == "cudnn" ? "cuDNN ranks first"
                                                      : "it is slower";
    os << "  not " << other->name << ": " << reason.value_or(byRank) << "\n";
  }
}

static std::string describeMove(Operation *op) {
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return (parameter.getName() + ", " +
            parameter.getStored().value_or("its file") + " to " +
            describe(cast<ScaledType>(parameter.getType())))
        .str();
  auto relayout = dyn_cast<RelayoutOp>(op);
  if (!relayout)
    return "a " + op->getName().getStringRef().str() + " that was not absorbed";
  std::string from = describe(relayout.getInput().getType());
  std::string to = describe(relayout.getType());
  return from == to ? "zeroing the padding of " + to : from + " to " + to;
}

std::string Report::explain() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "target: " << target.name << "\n";
  for (DotOp dot : dots)
    explainDot(os, dot, target);
  for (const ScaleRelayout &relayout : relayouts) {
    os << "scale relayout " << (relayout.isPerCall ? "per call" : "at load");
    printLocation(os, relayout.op);
    os << ": " << describeMove(relayout.op) << ", " << relayout.bytes
       << " bytes\n";
  }
  if (relayouts.empty())
    os << "no scale relayouts\n";
  return text;
}

LogicalResult Report::requireNoRelayout() const {
  bool isClean = true;
  for (const ScaleRelayout &relayout : relayouts) {
    if (!relayout.isPerCall)
      continue;
    relayout.op->emitError("scales are laid out again on every call (")
        << describeMove(relayout.op) << ", " << relayout.bytes
        << " bytes); if they belong to a weight, list it in --weight-args";
    isClean = false;
  }
  return success(isClean);
}
