//===- Report.cpp - What the pipeline decided -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Report.h"

#include "KernelName.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"
#include "scaleloom/Dialect/SL/Utils/GroupDot.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"
#include "scaleloom/Target/Backend.h"
#include "scaleloom/Target/ModuleTarget.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::sl;

static int64_t getScaleBytes(Operation *op) {
  Type type = op->getResult(0).getType();
  SmallVector<int64_t> shape = getLargestShape(op->getResult(0));
  if (getStatedBounds(op).empty())
    shape = llvm::map_to_vector(getShape(type), [](int64_t size) {
      return ShapedType::isDynamic(size) ? 1 : size;
    });
  auto scaled = dyn_cast<ScaledType>(type);
  RankedTensorType scales =
      scaled ? ScaledType::getUnpacked(op->getContext(), shape,
                                       scaled.getFormat(), scaled.getLayout())
                   .getPartTypes()[1]
             : cast<RankedTensorType>(type).clone(shape);
  return scales.getNumElements() * getStorageBytes(getElementType(scales));
}

/// Whether `op` multiplies matrices of dequantized codes. A dot of two dynamic
/// operands is lowered to such a loop, which we report as a fallback.
static bool isLoopOnExpandedCodes(linalg::GenericOp op) {
  auto isDynamic = [&](OpOperand *input) {
    return ShapedType::isDynamicShape(op.getShape(input));
  };
  auto isProduct = [](Value term) {
    return bool(term.getDefiningOp<arith::MulFOp>());
  };
  if (op.getNumReductionLoops() == 0 || op.getNumResults() != 1 ||
      llvm::count_if(op.getDpsInputOperands(), isDynamic) < 2)
    return false;
  auto sum = op.getBody()
                 ->getTerminator()
                 ->getOperand(0)
                 .getDefiningOp<arith::AddFOp>();
  if (!sum || llvm::none_of(sum->getOperands(), isProduct))
    return false;
  CodeTracer tracer(op->getParentOfType<func::FuncOp>());
  return llvm::any_of(op.getInputs(), [&](Value input) {
    auto type = dyn_cast<FloatType>(getElementTypeOrSelf(input));
    return type && type.getWidth() > 8 &&
           tracer.isExpandedFromCodes(input, /*isWeight=*/false);
  });
}

Report::Report(ModuleOp module, const Target &target)
    : root(module), target(target) {
  module.walk([&](DotOp dot) {
    if (hasQuantizedOperand(dot) || dot.getFallback())
      dots.push_back(dot);
  });
  raggedDots = collectOps<RaggedDotOp>(module);
  if (hasModuleTarget(module)) {
    readLoweredDots(module);
    readLoweredRelayouts(module);
    return;
  }
  module.walk([&](linalg::GenericOp op) {
    if (isLoopOnExpandedCodes(op))
      loweredDots.push_back({getKernels(target).back(), /*isFallback=*/true});
  });
  for (Operation *op : findScaleRelayouts(module)) {
    relayouts.push_back({op, isPerCall(op), getScaleBytes(op)});
    ++(isPerCall(op) ? perCallRelayouts : loadTimeRelayouts);
  }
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
  auto addDot = [&](StringRef backend, StringRef kernel, bool isFallback,
                    bool isRagged = false) {
    entries.push_back(llvm::json::Object{
        {"backend", backend.str()},
        {"kernel", isFallback ? kFallbackKernel.str() : kernel.str()},
        {"fallback", isFallback}});
    if (isRagged)
      entries.back().getAsObject()->try_emplace("ragged", true);
  };
  for (DotOp dot : dots)
    addDot(dot.getBackend().value_or(""), dot.getKernel().value_or(""),
           dot.getFallback().has_value());
  for (RaggedDotOp dot : raggedDots)
    addDot(dot.getBackend().value_or(""), dot.getKernel().value_or(""),
           dot.getFallback().has_value(), /*isRagged=*/true);
  for (const LoweredDot &dot : loweredDots)
    addDot(dot.kernel->backend, dot.kernel->name, dot.isFallback, dot.isRagged);
  llvm::json::Object object{
      {"target", target.name},
      {"dots", std::move(entries)},
      {"scale_relayouts",
       llvm::json::Object{{"per_call", perCallRelayouts},
                          {"load_time", loadTimeRelayouts}}}};
  if (launches) {
    llvm::json::Array all;
    for (const Launch &launch : *launches)
      all.push_back(launch.toObject());
    object["launches"] = std::move(all);
  }
  if (ranks)
    object["ranks"] = ranks->toObject();
  return object;
}

static void printLocation(raw_ostream &os, Operation *op) {
  if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
    os << " at " << file.getFilename().getValue() << ":" << file.getLine();
}

static void explainDot(raw_ostream &os, DotOp dot, const Target &target) {
  os << (isGroupDot(dot) ? "one group of the ragged dot" : "dot");
  printLocation(os, dot);
  os << "\n  lhs: " << dot.getLhs().getType()
     << "\n  rhs: " << dot.getRhs().getType()
     << "\n  kernel: " << getReportedKernel(dot) << " (" << dot.getBackend()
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
  if (const Kernel *few =
          dot.getAdaptive() ? findFewRowsKernel(dot, target) : nullptr)
    os << "  but " << few->name << " for up to " << few->maxRows << " rows\n";
  SmallVector<const Kernel *> kernels = getKernels(target);
  llvm::StringSet<> explained = {chosen->name};
  for (const Kernel *other : kernels) {
    // Several kernels may share a name, each for another kind of chip. The most
    // general is last.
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
    const StringRef byRank =
        llvm::find(kernels, other) < llvm::find(kernels, chosen)
            ? "another was asked for"
            : getBackend(chosen->backend, dot.getContext()).explainRank();
    os << "  not " << other->name << ": " << reason.value_or(byRank.str())
       << "\n";
  }
  if (const Kernel *backup =
          dot.getReplaceable() ? findBackupKernel(dot, target) : nullptr)
    os << "  backup: " << backup->name << ", where "
       << getBackend(chosen->backend, dot.getContext()).getTitle()
       << " is missing or has no engine\n";
}

std::string Report::describeMove(Operation *op) {
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return (parameter.getName() + ", " +
            parameter.getStored().value_or("its file") + " to " +
            describeStorage(cast<ScaledType>(parameter.getType())))
        .str();
  auto relayout = dyn_cast<RelayoutOp>(op);
  if (!relayout)
    return "a " + op->getName().getStringRef().str() + " that was not absorbed";
  std::string from = describeStorage(relayout.getInput().getType());
  std::string to = describeStorage(relayout.getType());
  return from == to ? "zeroing the padding of " + to : from + " to " + to;
}

std::string Report::explain() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "target: " << target.name << "\n";
  for (DotOp dot : dots)
    explainDot(os, dot, target);
  for (RaggedDotOp dot : raggedDots)
    explainDot(os, GroupDot(dot), target);
  for (const LoweredDot &dot : loweredDots)
    os << "dot\n  kernel: "
       << (dot.isFallback ? kFallbackKernel : dot.kernel->name) << " ("
       << dot.kernel->backend << ")\n";
  for (const ScaleRelayout &relayout : relayouts) {
    os << "scale relayout " << (relayout.isPerCall ? "per call" : "at load");
    printLocation(os, relayout.op);
    os << ": " << describeMove(relayout.op) << ", " << relayout.bytes
       << " bytes\n";
  }
  if (perCallRelayouts + loadTimeRelayouts == 0)
    os << "no scale relayouts\n";
  else if (relayouts.empty())
    os << "scale relayouts: " << perCallRelayouts << " per call, "
       << loadTimeRelayouts << " at load\n";
  return text + explainLaunches() + explainRanks();
}

LogicalResult Report::requireNoRelayout() const {
  if (relayouts.empty() && perCallRelayouts > 0)
    return emitError(root->getLoc(), "scales are laid out again on every call; "
                                     "compile the source to see where");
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
