//===- RouteDots.cpp - A kernel for each dot ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Backend/GPU/Rules.h"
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
    // Rows that were looked up, as embeddings are, are activations.
    auto dequantize = view.source.getDefiningOp<DequantizeOp>();
    if (bits <= 8 ||
        (dequantize && !dequantize.getInput().getDefiningOp<GatherOp>())) {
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

static LogicalResult dequantizeOperands(DotOp dot) {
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
                     const Kernel &kernel) {
  OperandStorage storage = kernel.storage;
  Value value = operand.get();
  Location location = operand.getOwner()->getLoc();
  auto type = dyn_cast<ScaledType>(value.getType());
  if (storage == OperandStorage::Panels) {
    if (operand.getOperandNumber() == 0 || (type && type.getPacked()))
      return value;
    if (!type) {
      type = ScaledType::getUnpacked(builder.getContext(),
                                     getShape(value.getType()),
                                     getFormat(value.getType()));
      value = AssembleOp::create(builder, location, type, value);
    }
    return RelayoutOp::create(builder, location, type.inPanels(), value);
  }
  if (!type)
    return value;
  if (storage == OperandStorage::Either) {
    // A parameter's type says what the graph wants, and not what the file
    // holds.
    auto parameter = value.getDefiningOp<ParameterOp>();
    if (!parameter || parameter.getStored() != "swizzled_128x4")
      return value;
    storage = OperandStorage::Swizzled;
  }
  Layout layout = storage == OperandStorage::Swizzled
                      ? Layout::getSwizzled128x4()
                      : Layout();
  if (std::string error; storage == OperandStorage::Stated)
    layout =
        *cast<SLDialect>(type.getDialect()).parseLayout(kernel.layout, error);
  ScaledType wanted = type.withLayout(layout).withZeroPadding();
  return type == wanted ? value
                        : RelayoutOp::create(builder, location, wanted, value);
}

namespace {
class Router {
public:
  Router(const Target &target, StringRef backend, StringRef forced)
      : target(target), backend(backend), forced(forced),
        candidates(getKernels(target)) {
    llvm::erase_if(candidates, [&](const Kernel *kernel) {
      return !backend.empty() && kernel->backend != backend;
    });
  }

  LogicalResult checkForcedKernel(Location location) const;
  LogicalResult route(DotOp dot) const;

private:
  /// Null if no kernel takes the dot; `reason` is then the last one's.
  FailureOr<const Kernel *> choose(DotOp dot, std::string &reason) const;

  const Kernel *choosePlain(DotOp dot) const {
    return chooseKernel(getKernels(target), dot, target);
  }

  /// Whether some calls will have so few rows that `small_m` is the better
  /// kernel.
  bool shouldAdapt(DotOp dot, const Kernel &kernel) const {
    return target.device != DeviceKind::Cpu && forced.empty() &&
           isOwnBackend(kernel.backend) &&
           (backend != "cudnn" || kernel.backend != "cudnn") &&
           kernel.gpuId != GpuKernel::SmallM &&
           ShapedType::isDynamic(dot.getType().getShape().end()[-2]) &&
           !rules::checkRuns(dot, target);
  }

  const Target &target;
  StringRef backend, forced;
  /// For dots with a quantized operand.
  SmallVector<const Kernel *> candidates;
};
} // namespace

LogicalResult Router::checkForcedKernel(Location location) const {
  auto names =
      llvm::map_to_vector(candidates, [](const Kernel *kernel) -> StringRef {
        return kernel->name;
      });
  names.erase(llvm::unique(names), names.end());
  if (backend != "cudnn")
    names.push_back(kFallbackKernel);
  if (forced.empty() || llvm::is_contained(names, forced))
    return success();
  return emitError(location, "unknown kernel '")
         << forced << "'; for " << target.name << " use "
         << llvm::join(ArrayRef(names).drop_back(), ", ") << " or "
         << names.back();
}

FailureOr<const Kernel *> Router::choose(DotOp dot, std::string &reason) const {
  if (!hasQuantizedOperand(dot))
    return choosePlain(dot);
  if (forced == kFallbackKernel) {
    reason = "it was asked for";
    return nullptr;
  }
  auto allowed = llvm::filter_to_vector(candidates, [&](const Kernel *kernel) {
    return forced.empty() || kernel->name == forced;
  });
  if (const Kernel *kernel = chooseKernel(allowed, dot, target))
    return kernel;
  SmallVector<std::string> reasons;
  for (const Kernel *kernel : allowed) {
    reason = *kernel->findObstacle(dot, target);
    reasons.push_back((kernel->name + ": " + reason).str());
  }
  if (!forced.empty())
    return dot.emitError("the kernel '")
           << forced << "' cannot take this dot: " << reason;
  // cuDNN has no last resort of its own.
  if (backend == "cudnn")
    return dot.emitError("cuDNN cannot take this dot. Not ")
           << llvm::join(reasons, ". Not ");
  return nullptr;
}

LogicalResult Router::route(DotOp dot) const {
  for (OpOperand *operand : dot.getFactors())
    operand->set(skipPreparation(operand->get()));

  std::string reason;
  FailureOr<const Kernel *> chosen = choose(dot, reason);
  if (failed(chosen))
    return failure();
  const Kernel *kernel = *chosen;
  if (!kernel) {
    if (failed(dequantizeOperands(dot)))
      return failure();
    kernel = choosePlain(dot);
  } else if (llvm::any_of(dot.getFactors(), [](OpOperand *operand) {
               return !isa<ScaledType>(operand->get().getType()) &&
                      isExpandedFromCodes(operand->get());
             })) {
    reason = "an operand is not (codes - constant) * block scales in a form "
             "that a kernel takes";
    if (backend == "cudnn")
      return dot.emitError("cuDNN cannot take this dot: ") << reason;
  }
  if (!reason.empty()) {
    dot.setFallback(reason);
    dot.emitRemark("falling back to dequantize, then dot: ") << reason;
  }

  dot.setBackend(kernel->backend);
  dot.setKernel(kernel->name);
  dot.setAdaptive(shouldAdapt(dot, *kernel));
  OpBuilder builder(dot);
  for (OpOperand *operand : dot.getFactors())
    operand->set(prepare(builder, *operand, *kernel));
  if (kernel->backend == "cudnn") {
    if (cudnn::Epilogue epilogue(dot, target); !epilogue.isWhole)
      splitEpilogue(dot, epilogue.last);
  } else if (kernel->gpuId && dot.getType().getElementTypeBitWidth() == 4) {
    // Two threads cannot each write half of a byte.
    splitEpilogue(dot, dot.getEpilogue().getArgument(0));
  }
  return success();
}

/// In panels a fixed table is compact, and a tied output layer can share it.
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
    Router router(*chip, backend, kernel);
    if (failed(router.checkForcedKernel(nowhere)))
      return signalPassFailure();
    prepareTables(getOperation(), *chip);
    for (DotOp dot : collectOps<DotOp>(getOperation()))
      if (failed(router.route(dot)))
        return signalPassFailure();
  }
};
} // namespace
