//===- DeviceSteps.cpp - The commands that run on a GPU -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../CPU/TileFunctions.h"
#include "../Plan/PlanBuilder.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Target/Cudnn.h"
#include "scaleloom/Target/Kernels.h"

using namespace mlir;
using namespace mlir::sl;

static void requireCudnn(PlanBuilder &builder, int version, StringRef reason) {
  if (version <= builder.result.cudnn_version)
    return;
  builder.result.cudnn_version = version;
  builder.result.cudnn_version_reason = reason;
}

/// cuDNN can swizzle row-major scales itself, in its workspace. That is the
/// same one pass, unless another dot could have shared it.
static bool isLeftToCudnn(RelayoutOp op, const Target &target) {
  auto dot =
      op && op->hasOneUse() ? dyn_cast<DotOp>(*op->user_begin()) : DotOp();
  return dot && dot.getBackend() == "cudnn" &&
         op.getInput().getType().getLayout().isRowMajor() &&
         target.cudnnVersion >= cudnn::kRowMajorScalesVersion;
}

static void appendPointwise(plan::CudnnMatmulT &matmul, bool isFactor,
                            std::unique_ptr<plan::OperandT> operand) {
  plan::PointwiseT &step =
      *matmul.epilogue.emplace_back(std::make_unique<plan::PointwiseT>());
  step.is_factor = isFactor;
  step.operand = std::move(operand);
}

/// Global scales become the first steps of the epilogue.
static std::unique_ptr<plan::OperandT>
describeFactor(PlanBuilder &builder, Value value, bool isForTensorCores,
               plan::CudnnMatmulT &matmul) {
  if (auto relayout = value.getDefiningOp<RelayoutOp>();
      isLeftToCudnn(relayout, builder.target))
    value = relayout.getInput();
  auto type = dyn_cast<ScaledType>(value.getType());
  if (!type || type.getFormat().levels.empty())
    return builder.describe(value);

  PlanBuilder::Parts parts = builder.read(value);
  for (auto [global, part] :
       llvm::drop_begin(llvm::zip_equal(type.getPartTypes(), parts), 2))
    appendPointwise(matmul, /*isFactor=*/true, builder.describe(global, part));
  Format format = type.getFormat();
  format.levels.resize(1);
  if (isForTensorCores && format.levels[0].type == ElementType::E4M3)
    builder.refuseNegatives(parts[1]);
  if (type.getLayout().isRowMajor())
    requireCudnn(builder, cudnn::kRowMajorScalesVersion, "row-major scales");
  return builder.describe(ScaledType::getUnpacked(type.getContext(),
                                                  type.getShape(), format,
                                                  type.getLayout()),
                          ArrayRef(parts).take_front(2));
}

static bool isStoredAs(Value operand, OperandStorage storage) {
  auto type = dyn_cast<ScaledType>(operand.getType());
  return !type || (!type.getPacked() && type.isClean() &&
                   type.getLayout() == (storage == OperandStorage::Swizzled
                                            ? Layout::getSwizzled128x4()
                                            : Layout()));
}

static LogicalResult emitCudnnMatmul(PlanBuilder &builder, DotOp dot) {
  const Kernel *kernel = lookupKernel(dot, builder.target);
  cudnn::Epilogue epilogue(dot, builder.target);
  if (!kernel || kernel->findObstacle(dot, builder.target) ||
      !epilogue.isWhole || !isStoredAs(dot.getLhs(), kernel->storage) ||
      !isStoredAs(dot.getRhs(), kernel->storage))
    return dot.emitOpError("is not routed; run sl-route-dots first");

  builder.allocate(dot);
  bool isBlockScaled = kernel->storage == OperandStorage::Swizzled;
  plan::CudnnMatmulT matmul;
  matmul.lhs = describeFactor(builder, dot.getLhs(), isBlockScaled, matmul);
  matmul.rhs = describeFactor(builder, dot.getRhs(), isBlockScaled, matmul);
  matmul.dequantized = uint8_t(cudnn::getDequantizedType(dot, isBlockScaled));
  for (const cudnn::Epilogue::Step &step : epilogue.steps)
    appendPointwise(
        matmul, step.isMultiply,
        step.tensor ? builder.describe(step.tensor)
                    : builder.describe(
                          RankedTensorType::get({}, step.constant.getType()),
                          builder.readConstant(step.constant)));
  matmul.output = builder.describe(dot);

  requireCudnn(builder, cudnn::kBlockScaledMatmulVersion, "block-scaled dots");
  if (!matmul.epilogue.empty())
    requireCudnn(builder, cudnn::kEpilogueVersion, "a global scale or a bias");
  builder.append(std::move(matmul));
  return success();
}

static LogicalResult emitMissingCode(PlanBuilder &builder, Operation *op) {
  if (!isGlue(op) && !isa<DotOp, GatherOp, QuantizeOp, DequantizeOp, RelayoutOp,
                          nn::AttentionOp, nn::PositionsOp>(op))
    return op->emitOpError("is not supported on a GPU");
  plan::MissingCodeT missing;
  llvm::raw_string_ostream os(missing.description);
  os << op->getName();
  if (auto dot = dyn_cast<DotOp>(op))
    os << " (" << dot.getBackend() << " " << dot.getKernel() << ")";
  if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
    os << " at " << file.getFilename().getValue() << ":" << file.getLine();
  builder.allocate(op->getResult(0));
  builder.append(std::move(missing));
  return success();
}

LogicalResult sl::emitDeviceStep(PlanBuilder &builder, Operation *op) {
  if (auto dot = dyn_cast<DotOp>(op); dot && dot.getBackend() == "cudnn")
    return emitCudnnMatmul(builder, dot);
  if (isLeftToCudnn(dyn_cast<RelayoutOp>(op), builder.target))
    return success();
  return emitMissingCode(builder, op);
}
