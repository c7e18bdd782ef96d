//===- RouteDots.cpp - A kernel for each dot ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/GroupDot.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/Backend.h"
#include "scaleloom/Target/DeviceKernel.h"

namespace mlir::sl {
#define GEN_PASS_DEF_ROUTEDOTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Drops what an earlier routing did to an operand, which may have been for
/// another kernel.
static Value skipPreparation(Value operand) {
  while (auto relayout = operand.getDefiningOp<RelayoutOp>())
    operand = relayout.getInput();
  if (auto parameter = operand.getDefiningOp<ParameterOp>())
    if (auto type = dyn_cast<ScaledType>(parameter.getType());
        type && type.getPacked()) {
      OpBuilder builder(parameter);
      return ParameterOp::create(builder, parameter.getLoc(),
                                 type.withLayout({}), parameter.getNameAttr(),
                                 parameter.getStoredAttr());
    }
  auto assemble = operand.getDefiningOp<AssembleOp>();
  return assemble && !assemble.getType().getFormat().isQuantized() &&
                 !assemble.getType().getFormat().rounding
             ? assemble.getParts().front()
             : operand;
}

static LogicalResult dequantizeOperands(auto dot) {
  OpBuilder builder(dot);
  for (OpOperand *operand : dot.getFactors()) {
    auto type = dyn_cast<ScaledType>(operand->get().getType());
    if (!type)
      continue;
    if (!dot.getAcc().isF32())
      return dot.emitError("cannot dequantize the operands of an i32 sum");
    operand->set(DequantizeOp::create(
        builder, dot.getLoc(),
        RankedTensorType::get(type.getShape(), builder.getF32Type()),
        operand->get()));
  }
  return success();
}

static Value prepare(OpBuilder &builder, OpOperand &operand,
                     const Kernel &kernel, scaleloom::MmaType mma) {
  Value value = operand.get();
  Location location = operand.getOwner()->getLoc();
  auto type = dyn_cast<ScaledType>(value.getType());
  if (kernel.storage == OperandStorage::Panels ||
      kernel.storage == OperandStorage::Fragments) {
    if (operand.getOperandNumber() == 0 || (type && type.getPacked()))
      return value;
    if (!type) {
      type = ScaledType::getUnpacked(builder.getContext(),
                                     getShape(value.getType()),
                                     getFormat(value.getType()));
      value = AssembleOp::create(builder, location, type, value);
    }
    return RelayoutOp::create(builder, location,
                              kernel.storage == OperandStorage::Panels
                                  ? type.inPanels()
                                  : type.inFragments(mma),
                              value);
  }
  // A ragged dot lays out its left scales as it sorts the rows.
  if (!type ||
      (isa<RaggedDotOp>(operand.getOwner()) && operand.getOperandNumber() == 0))
    return value;
  ScaledType wanted = kernel.getWantedType(type);
  if (kernel.storage == OperandStorage::Either) {
    // A parameter's type says what the graph wants, and not what the file
    // holds.
    auto parameter = value.getDefiningOp<ParameterOp>();
    if (!parameter || parameter.getStored() != "swizzled_128x4")
      return value;
    wanted = type.withLayout(Layout::getSwizzled128x4()).withZeroPadding();
  }
  return type == wanted ? value
                        : RelayoutOp::create(builder, location, wanted, value);
}

namespace {
class Router {
public:
  Router(MLIRContext *context, const Target &target, StringRef backend,
         StringRef forced)
      : target(target), backend(backend), only(getBackend(backend, context)),
        forced(forced), kernels(getKernels(target)), candidates(kernels) {
    llvm::erase_if(candidates, [&](const Kernel *kernel) {
      return !backend.empty() && kernel->backend != backend;
    });
  }

  /// Checks that one of `among`, or the last resort, is called `name`.
  LogicalResult checkName(Location location, StringRef name,
                          ArrayRef<const Kernel *> among) const;
  LogicalResult checkForcedKernel(Location location) const {
    return checkName(location, forced, candidates);
  }
  /// `Dot` is dense or ragged.
  template <typename Dot> LogicalResult route(Dot op, bool hasLostCodes) const;

private:
  /// Null if no kernel takes the dot, and `reason` then says why the last one
  /// refused. `asked` names a kernel to insist on, or is empty.
  FailureOr<const Kernel *> choose(DotOp dot, StringRef asked,
                                   std::string &reason) const;

  /// Whether another kernel is better for the calls that have few rows.
  bool shouldAdapt(DotOp dot, const Kernel &kernel) const;

  /// Remarks if a quantized weight would get a faster kernel in fragments, and
  /// cannot have them. Returns whether it did.
  bool remarkOnUnpacked(DotOp dot, const Kernel &kernel) const;

  /// Remarks if a large dot gets a kernel that is a poor choice for it.
  void remarkOnDrawback(DotOp dot, const Kernel &kernel) const;

  const Target &target;
  /// What the option `backend` names, and that back end.
  StringRef backend;
  const Backend &only;
  StringRef forced;
  /// `kernels` are all of the target's. `candidates` are those that `backend`
  /// allows, for dots with a quantized operand.
  SmallVector<const Kernel *> kernels, candidates;
};
} // namespace

LogicalResult Router::checkName(Location location, StringRef name,
                                ArrayRef<const Kernel *> among) const {
  SetVector<StringRef> names;
  for (const Kernel *kernel : among)
    names.insert(kernel->name);
  if (only.hasFallback())
    names.insert(kFallbackKernel);
  if (name.empty() || names.contains(name) ||
      llvm::any_of(
          among, [&](const Kernel *kernel) { return kernel->isCalled(name); }))
    return success();
  return emitError(location, "unknown kernel '")
         << name << "'; for " << target.name << " use "
         << llvm::join(names.getArrayRef().drop_back(), ", ") << " or "
         << names.back();
}

FailureOr<const Kernel *> Router::choose(DotOp dot, StringRef asked,
                                         std::string &reason) const {
  const bool isQuantized = hasQuantizedOperand(dot);
  if (asked == kFallbackKernel && isQuantized) {
    reason = "it was asked for";
    return nullptr;
  }
  auto allowed = llvm::filter_to_vector(
      isQuantized ? candidates : kernels, [&](const Kernel *kernel) {
        return asked.empty() || asked == kFallbackKernel ||
               kernel->isCalled(asked);
      });
  if (const Kernel *kernel = chooseKernel(allowed, dot, target))
    return kernel;
  SmallVector<std::string> reasons;
  for (const Kernel *kernel : allowed) {
    reason = *kernel->findObstacle(dot, target);
    reasons.push_back((kernel->name + ": " + reason).str());
  }
  if (!asked.empty())
    return dot.emitError("the kernel '")
           << asked << "' cannot take this dot: " << reason;
  if (!only.hasFallback())
    return dot.emitError() << only.getTitle() << " cannot take this dot. Not "
                           << llvm::join(reasons, ". Not ");
  return nullptr;
}

bool Router::shouldAdapt(DotOp dot, const Kernel &kernel) const {
  if (!forced.empty() || SLDialect::hasPin(dot) || kernel.maxRows > 0 ||
      !getBackend(kernel.backend, dot.getContext()).allowsDispatch())
    return false;
  const Kernel *few = findFewRowsKernel(dot, target);
  return few && (few->backend == kernel.backend ||
                 llvm::is_contained(candidates, few));
}

bool Router::remarkOnUnpacked(DotOp dot, const Kernel &kernel) const {
  if (!llvm::is_contained(
          {GpuKernel::SmallM, GpuKernel::DecodedMma, GpuKernel::Naive},
          kernel.gpuId) ||
      !getFormat(dot.getRhs().getType()).isQuantized() ||
      !isKnownAtLoad(dot.getRhs()))
    return false;
  // The last kernel on fragments has the fewest rules, so its obstacle is that
  // of them all.
  for (const Kernel *faster : llvm::reverse(candidates))
    if (faster->storage == OperandStorage::Fragments) {
      const std::optional<std::string> obstacle =
          faster->findObstacle(dot, target);
      if (obstacle)
        dot.emitRemark("this dot gets the slower ")
            << kernel.getStepName()
            << ", as its weights cannot be repacked: " << *obstacle;
      return obstacle.has_value();
    }
  return false;
}

void Router::remarkOnDrawback(DotOp dot, const Kernel &kernel) const {
  // Below this many multiplies, any kernel takes about as long as its launch.
  constexpr double fewMultiplies = 1 << 24;
  if (!kernel.findDrawback || !kernel.findDrawback(dot, target))
    return;
  auto bound = [&](int64_t size) {
    return double(ShapedType::isDynamic(size) ? getMaxExtent(dot) : size);
  };
  double multiplies = bound(getShape(dot.getRhs().getType()).back());
  for (int64_t size : dot.getType().getShape())
    multiplies *= bound(size);
  if (multiplies > fewMultiplies)
    dot.emitRemark("this dot gets ")
        << kernel.getStepName()
        << ", which is slow for it, as no better kernel suits it; "
           "sl-compile --explain says why";
}

static bool hasColumnScales(OpOperand *operand) {
  const Format format = getFormat(operand->get().getType());
  return llvm::any_of(format.levels, [](const ScaleLevel &level) {
    return level.columns == 1;
  });
}

static bool hasDynamicRows(DotOp dot) {
  return ShapedType::isDynamic(dot.getType().getShape().end()[-2]);
}
static bool hasDynamicRows(RaggedDotOp dot) {
  return !dot.getType().hasStaticShape();
}

template <typename Dot>
LogicalResult Router::route(Dot op, bool hasLostCodes) const {
  auto ask = [&](auto question) { return withDenseDot(op, question); };
  const bool isQuantized = ask(hasQuantizedOperand);
  StringRef asked = isQuantized ? forced : "";
  if (auto pin =
          op->template getAttrOfType<StringAttr>(SLDialect::kKernelAttr)) {
    asked = pin;
    if (failed(
            checkName(op.getLoc(), asked, isQuantized ? candidates : kernels)))
      return failure();
  }
  std::string reason;
  FailureOr<const Kernel *> chosen =
      ask([&](DotOp dot) { return choose(dot, asked, reason); });
  if (failed(chosen))
    return failure();
  const Kernel *kernel = *chosen;
  if (!kernel) {
    if (failed(dequantizeOperands(op)))
      return failure();
    kernel = ask([&](DotOp dot) { return chooseKernel(kernels, dot, target); });
    if (!kernel)
      return op.emitError("no kernel of ") << target.name << " takes this dot";
  } else if (hasLostCodes) {
    reason = "an operand is not (codes - zero points) * block scales in a "
             "form that a kernel takes";
    if (!only.hasFallback())
      return op.emitError()
             << only.getTitle() << " cannot take this dot: " << reason;
  }
  if (reason.empty() && llvm::any_of(op.getFactors(), hasColumnScales))
    op.emitRemark("an operand's scales change with each step along K, so the "
                  "kernel reads one for each element");
  if (!reason.empty()) {
    op.setFallback(reason);
    op.emitRemark("falling back to dequantize, then dot: ") << reason;
  } else if (asked.empty()) {
    ask([&](DotOp dot) {
      if (!remarkOnUnpacked(dot, *kernel))
        remarkOnDrawback(dot, *kernel);
    });
  }

  OpBuilder builder(op);
  const Backend &owner = getBackend(kernel->backend, op.getContext());
  op.setBackend(kernel->backend);
  op.setKernel(kernel->name);
  // The attribute `kernel` names only the family, so a variant that was asked
  // for is kept as a pin.
  if (asked != kernel->name && kernel->isCalled(asked))
    op->setAttr(SLDialect::kKernelAttr, builder.getStringAttr(asked));
  const scaleloom::MmaType mma = ask(chooseFragments);
  for (OpOperand *operand : op.getFactors())
    operand->set(prepare(builder, *operand, *kernel, mma));
  op.setAdaptive(hasDynamicRows(op) &&
                 ask([&](DotOp dot) { return shouldAdapt(dot, *kernel); }));
  if constexpr (std::is_same_v<Dot, DotOp>) {
    op.setReplaceable(backend.empty() && asked.empty() &&
                      owner.mayBeUnavailable());
    owner.legalize(op, target);
  }
  return success();
}

template <typename Dot>
static LogicalResult routeEach(func::FuncOp function, ArrayRef<Dot> dots,
                               const Router &router) {
  if (dots.empty())
    return success();
  CodeTracer tracer(function);
  SmallVector<bool> hasLostCodes;
  for (Dot dot : dots) {
    // A ragged dot needs the relayout that made its left scales row-major.
    if constexpr (std::is_same_v<Dot, DotOp>)
      dot.getLhsMutable().set(skipPreparation(dot.getLhs()));
    dot.getRhsMutable().set(skipPreparation(dot.getRhs()));
    hasLostCodes.push_back(
        tracer.isExpandedFromCodes(dot.getLhs(), /*isWeight=*/false) ||
        tracer.isExpandedFromCodes(dot.getRhs(), /*isWeight=*/true));
  }
  for (auto [dot, hasLost] : llvm::zip_equal(dots, hasLostCodes))
    if (failed(router.route(dot, hasLost)))
      return failure();
  return success();
}

/// On a CPU, packs each fixed embedding table into panels. Those are compact,
/// and a tied output layer can share them.
static void prepareTables(func::FuncOp function, const Target &target) {
  DenseSet<Value> loadTime = findLoadTimeValues(function);
  for (GatherOp op : collectOps<GatherOp>(function)) {
    OpBuilder builder(op);
    bool inPanels =
        loadTime.contains(op.getTable()) && target.device == DeviceKind::Cpu;
    Value table = skipPreparation(op.getTable());
    auto type = cast<ScaledType>(op.getTable().getType());
    if (!isa<ScaledType>(table.getType()))
      table =
          AssembleOp::create(builder, op.getLoc(), type.withLayout({}), table);
    op.getTableMutable().assign(
        inPanels
            ? RelayoutOp::create(builder, op.getLoc(), type.inPanels(), table)
            : table);
  }
}

/// A tied output layer may keep a table in fragments, and a gather then reads
/// those. They hold the same values, but not always in the same codes.
static void shareFragments(func::FuncOp function, ArrayRef<DotOp> dots) {
  for (GatherOp op : collectOps<GatherOp>(function)) {
    if (!llvm::all_of(op->getUsers(), llvm::IsaPred<DequantizeOp, DotOp>))
      continue;
    Value table = op.getTable();
    for (DotOp dot : dots)
      if (auto type = dyn_cast<ScaledType>(dot.getRhs().getType());
          type && type.getFragments() && isKnownAtLoad(table) &&
          skipPreparation(dot.getRhs()) == skipPreparation(table)) {
        OpBuilder builder(op);
        op.getTableMutable().assign(
            RelayoutOp::create(builder, op.getLoc(), type, table));
        break;
      }
  }
}

namespace {
struct RouteDotsPass : sl::impl::RouteDotsBase<RouteDotsPass> {
  using Base::Base;

  void runOnOperation() override {
    Location nowhere = UnknownLoc::get(&getContext());
    llvm::Expected<Target> chip =
        lookupTarget(target, backend, cudnnVersion, &getContext());
    if (!chip) {
      emitError(nowhere, toString(chip.takeError()));
      return signalPassFailure();
    }
    Router router(&getContext(), *chip, backend, kernel);
    if (failed(router.checkForcedKernel(nowhere)))
      return signalPassFailure();
    prepareTables(getOperation(), *chip);
    const SmallVector<DotOp> dots = collectOps<DotOp>(getOperation());
    if (failed(routeEach<DotOp>(getOperation(), dots, router)) ||
        failed(routeEach<RaggedDotOp>(
            getOperation(), collectOps<RaggedDotOp>(getOperation()), router)))
      return signalPassFailure();
    shareFragments(getOperation(), dots);
  }
};
} // namespace
