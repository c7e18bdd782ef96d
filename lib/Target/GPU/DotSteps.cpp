//===- DotSteps.cpp - The commands of a dot on an NVIDIA GPU --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DotSteps.h"

#include "LaunchBuilder.h"
#include "scaleloom/Target/Cudnn.h"
#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Target/Nvvm.h"

using namespace mlir;
using namespace mlir::sl;

static void requireCudnn(PlanBuilder &builder, int version, StringRef reason) {
  if (version <= builder.result.cudnn_version)
    return;
  builder.result.cudnn_version = version;
  builder.result.cudnn_version_reason = reason;
}

bool sl::isLeftToCudnn(RelayoutOp op, const Target &target) {
  auto dot =
      op && op->hasOneUse() ? dyn_cast<DotOp>(*op->user_begin()) : DotOp();
  return dot && dot.getBackend() == "cudnn" &&
         op.getInput().getType().getLayout().isRowMajor() &&
         target.cudnnVersion >= cudnn::kRowMajorScalesVersion;
}

static Value getStored(Value operand, const Target &target) {
  auto relayout = operand.getDefiningOp<RelayoutOp>();
  return isLeftToCudnn(relayout, target) ? relayout.getInput() : operand;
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
  value = getStored(value, builder.target);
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
  if (!type || type.getPacked() || storage == OperandStorage::Either)
    return !type || !type.getPacked();
  return type.isClean() &&
         type.getLayout() == (storage == OperandStorage::Swizzled
                                  ? Layout::getSwizzled128x4()
                                  : Layout());
}

static void emitCudnnMatmul(PlanBuilder &builder, DotOp dot,
                            bool isBlockScaled) {
  cudnn::Epilogue epilogue(dot, builder.target);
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
}

static void addTensorMaps(LaunchBuilder &launch, DotOp dot) {
  for (auto [operand, matrix] :
       {std::pair(dot.getLhs().getType(), launch.config.first),
        std::pair(dot.getRhs().getType(), launch.config.second)}) {
    plan::TensorMapT &map = *launch.launch.tensor_maps.emplace_back(
        std::make_unique<plan::TensorMapT>());
    map.buffer = matrix.firstBuffer;
    map.shape = toRuntimeShape(getShape(operand));
    map.shape.back() =
        getDeviceBytes(getFormat(operand).element, map.shape.back());
  }
}

static LogicalResult emitLaunch(PlanBuilder &builder, DotOp dot,
                                GpuKernel kernel) {
  LaunchBuilder launch(builder);
  gpu::Config &config = launch.config;
  config.first = launch.pass(getStored(dot.getLhs(), builder.target));
  config.second = launch.pass(getStored(dot.getRhs(), builder.target));
  config.result = launch.pass(dot);
  config.sumsIntegers = !dot.getAcc().isF32();
  config.unit = builder.target.has(feature::kWgmma) ? gpu::MmaUnit::WarpGroup
                                                    : gpu::MmaUnit::Warp;
  if (failed(launch.generate(dot)))
    return failure();

  auto append = [&](StringLiteral entry, int threads, int sharedBytes,
                    int rows = gpu::kMmaTile, int columns = gpu::kMmaTile) {
    config.threads = threads;
    launch.launch.shared_bytes = sharedBytes;
    launch.coverTiles(dot.getType().getShape(), rows, columns);
    launch.append(entry);
    return success();
  };
  // A dynamic M is most often 1, when a model generates.
  const int rows =
      int(std::min<int64_t>(config.first.rows.factor, gpu::small_m::kMaxRows));
  switch (kernel) {
  case GpuKernel::SmallM:
    return append("slSmallMDot", gpu::small_m::kWarps * gpu::kWarpSize, 0,
                  config.first.rows.isDynamic && !dot.getAdaptive()
                      ? gpu::small_m::kMaxRows
                      : rows,
                  gpu::small_m::kWarps * gpu::small_m::kColumnsPerWarp);
  case GpuKernel::Tcgen05:
    addTensorMaps(launch, dot);
    return append("slTcgen05Dot", gpu::tcgen05::kThreads,
                  gpu::tcgen05::kSharedBytes);
  case GpuKernel::WarpMma:
    return append("slWarpMmaDot", gpu::warp_mma::kThreads,
                  gpu::warp_mma::kSharedBytes);
  case GpuKernel::DecodedMma:
    return append("slDecodedMmaDot", gpu::decoded_mma::kThreads,
                  gpu::decoded_mma::kSharedBytes);
  case GpuKernel::Naive:
    break;
  }
  return append("slNaiveDot", gpu::naive::kRows * gpu::naive::kColumns, 0,
                gpu::naive::kRows, gpu::naive::kColumns);
}

LogicalResult sl::emitDeviceDot(PlanBuilder &builder, DotOp dot) {
  const Kernel *kernel = lookupKernel(dot, builder.target);
  if (!kernel || !isStoredAs(dot.getLhs(), kernel->storage) ||
      !isStoredAs(dot.getRhs(), kernel->storage) ||
      (kernel->gpuId ? dot.getType().getElementTypeBitWidth() == 4
                     : !cudnn::Epilogue(dot, builder.target).isWhole) ||
      (dot.getAdaptive() && nvvm::checkRuns(dot, builder.target)))
    return dot.emitOpError("is not routed; run sl-route-dots first");

  builder.allocate(dot);
  if (dot.getAdaptive()) {
    if (failed(emitLaunch(builder, dot, GpuKernel::SmallM)))
      return failure();
    builder.getLastCommand().max_extent = nvvm::kSmallM;
    if (builder.result.max_extent <= nvvm::kSmallM)
      return success();
  }
  if (!kernel->gpuId)
    emitCudnnMatmul(builder, dot, kernel->storage == OperandStorage::Swizzled);
  else if (failed(emitLaunch(builder, dot, *kernel->gpuId)))
    return failure();
  builder.getLastCommand().min_extent =
      dot.getAdaptive() ? nvvm::kSmallM + 1 : 0;
  return success();
}
