//===- CudnnBackend.cpp - Dots as cuDNN graphs ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../../Builtin.h"
#include "../../GPU/DotKernels.h"
#include "../../GPU/Groups.h"
#include "../../Patterns.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "support/Version.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::CudnnMatmulOp;

static constexpr StringRef kAnyBlockScaledMma[] = {
    feature::kTcgen05, feature::kBlockScaledWarpMma};
static constexpr StringRef kHalfMma[] = {feature::kMma16};

/// Calls with few rows need the weights in fragments, which cuDNN cannot read.
static std::optional<std::string> findDequantizeDrawback(DotOp dot,
                                                         const Target &target) {
  auto wantsFragments = [&](const Kernel *kernel) {
    return kernel->maxRows > 0 &&
           kernel->storage == OperandStorage::Fragments &&
           !kernel->findObstacle(dot, target);
  };
  if (ShapedType::isDynamic(dot.getType().getShape().end()[-2]) &&
      getFormat(dot.getRhs().getType()).isQuantized() &&
      llvm::any_of(getKernels(target), wantsFragments))
    return "the weights would be stored twice, as calls with few rows read "
           "them in fragments";
  return cudnn::findDrawback(dot, target);
}

static constexpr Kernel kCudnnGraphs[] = {
    {.name = CudnnMatmulOp::kBlockScaled,
     .backend = "cudnn",
     .features = kAnyBlockScaledMma,
     .storage = OperandStorage::Swizzled,
     .check = cudnn::checkBlockScaledMatmul,
     .findDrawback = cudnn::findDrawback,
     .rank = LibraryRank,
     .takesGroups = true},
    {.name = CudnnMatmulOp::kDequantize,
     .backend = "cudnn",
     .features = kHalfMma,
     .storage = OperandStorage::RowMajor,
     .check = cudnn::checkDequantizeMatmul,
     .findDrawback = findDequantizeDrawback,
     .rank = LibraryRank}};

/// cuDNN can swizzle row-major scales itself, in its workspace. That costs the
/// same as our relayout, so we drop ours unless another dot shares it.
static Value skipSwizzle(Value factor, const Target &target) {
  auto relayout = factor.getDefiningOp<RelayoutOp>();
  return relayout && relayout->hasOneUse() &&
                 relayout.getInput().getType().getLayout().isRowMajor() &&
                 target.cudnnVersion >= cudnn::kRowMajorScalesVersion
             ? relayout.getInput()
             : factor;
}

static LogicalResult lowerToGraph(DotOp dot, PatternRewriter &rewriter,
                                  const LoweringContext &context) {
  const Kernel *graph = matchRoutedDot(dot, rewriter, context.target);
  if (!graph || failed(matchNoPinnedTile(dot, rewriter, "cuDNN")))
    return failure();
  const cudnn::Epilogue epilogue(dot, context.target);
  if (!epilogue.isWhole)
    return notifyNotRouted(dot, rewriter, context.target);

  // Global scales become the first pointwise nodes.
  const Location location = dot.getLoc();
  SmallVector<Value> inputs = {dot.getLhs(), dot.getRhs()};
  for (size_t side : {0, 1}) {
    inputs[side] = skipSwizzle(inputs[side], context.target);
    if (getFormat(inputs[side].getType()).levels.size() < 2)
      continue;
    auto split =
        kernel::SplitGlobalOp::create(rewriter, location, inputs[side]);
    inputs[side] = split.getBlocks();
    llvm::append_range(inputs, split.getGlobals());
  }
  SmallVector<StringRef> nodes(inputs.size() - 2, "mul");
  for (const cudnn::Epilogue::Step &step : epilogue.steps) {
    nodes.push_back(step.isMultiply ? "mul" : "add");
    inputs.push_back(
        step.tensor
            ? step.tensor
            : arith::ConstantOp::create(
                  rewriter, location,
                  DenseElementsAttr::get(
                      RankedTensorType::get({}, step.constant.getType()),
                      step.constant.getValue())));
  }

  auto matmul = createStepFor<CudnnMatmulOp>(
      rewriter, dot, inputs, dot.getType(), nameKernel(rewriter, graph->name));
  if (!nodes.empty())
    matmul.setPointwiseAttr(rewriter.getStrArrayAttr(nodes));
  matmul.setDequantized(getScalarType(
      dot.getContext(),
      cudnn::getDequantizedType(dot, matmul.usesBlockScaledMma())));
  matmul.setMinVersion(scaleloom::formatCudnnVersion(
      cudnn::chooseRequirement(matmul, context.target).version));
  rewriter.replaceOp(dot, matmul);
  return success();
}

/// cuDNN multiplies a copy of the rows in which each group starts a tile of
/// scales. A launch of ours then puts the sums in the result's order, with the
/// outer scales, the bias and the epilogue.
static LogicalResult lowerToGroupedGraph(RaggedDotOp dot,
                                         PatternRewriter &rewriter,
                                         const LoweringContext &context) {
  const GroupDot group(dot);
  const Kernel *graph = matchRoutedDot(group, rewriter, context.target);
  if (!graph || failed(matchNoPinnedTile(group, rewriter, "cuDNN")))
    return failure();
  const ValueRange table = findOrLaunchTable(rewriter, dot);
  const ValueRange padded = launchPadRows(rewriter, dot, table);
  Value weights = dot.getRhs();
  if (getFormat(weights.getType()).levels.size() > 1)
    weights = kernel::SplitGlobalOp::create(rewriter, dot.getLoc(), weights)
                  .getBlocks();
  auto matmul = createStepFor<CudnnMatmulOp>(
      rewriter, dot, {padded[0], weights, padded[1]},
      getPaddedSumsType(padded[0].getType(), weights.getType()),
      nameKernel(rewriter, graph->name));
  matmul.setDequantized(rewriter.getF32Type());
  matmul.setMinVersion(scaleloom::formatCudnnVersion(
      cudnn::chooseRequirement(matmul, context.target).version));
  rewriter.replaceOp(dot, launchFinishGroups(rewriter, dot, table,
                                             matmul.getResult(0), context));
  return success();
}

namespace {
struct CudnnBackend final : Backend {
  CudnnBackend() : Backend("cudnn") {}

  StringRef getTitle() const override { return "cuDNN"; }
  ArrayRef<Kernel> getKernels() const override { return kCudnnGraphs; }
  bool serves(const Target &target) const override {
    return target.device == DeviceKind::Cuda;
  }
  bool hasFallback() const override { return false; }
  StringRef explainRank() const override { return "cuDNN ranks first"; }
  bool allowsDispatch() const override { return true; }
  bool mayBeUnavailable() const override { return true; }

  void legalize(DotOp dot, const Target &target) const override {
    if (cudnn::Epilogue epilogue(dot, target); !epilogue.isWhole)
      splitEpilogue(dot, epilogue.last);
  }

  void populatePatterns(RewritePatternSet &patterns,
                        const LoweringContext &context) const override {
    addLowering(patterns, context, lowerToGraph);
    addLowering(patterns, context, lowerToGroupedGraph);
  }

  LogicalResult verifyStep(kernel::StepOpInterface step,
                           const Target &target) const override {
    auto matmul = dyn_cast<CudnnMatmulOp>(*step);
    return matmul ? cudnn::verifyGraph(matmul, target) : success();
  }
};
} // namespace

const Backend &sl::getCudnnBackend() {
  static const CudnnBackend backend;
  return backend;
}
