//===- DotSteps.cpp - The commands of a dot on a GPU ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DotSteps.h"

#include "LaunchBuilder.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Target/Kernels.h"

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

Value sl::getTransposedSource(Value codes, const Target &target) {
  auto assemble = codes.hasOneUse() ? dyn_cast<AssembleOp>(*codes.user_begin())
                                    : AssembleOp();
  auto dot = assemble && assemble->hasOneUse()
                 ? dyn_cast<DotOp>(*assemble->user_begin())
                 : DotOp();
  const Kernel *kernel = dot ? lookupKernel(dot, target) : nullptr;
  if (!kernel || kernel->gpuId != GpuKernel::Dot4 || dot.getRhs() != assemble ||
      assemble.getParts().front() != codes)
    return nullptr;
  std::optional<Move> move = Move::match(codes);
  if (!move || !move->keepsBits || move->isFree() ||
      move->movement.offset != 0 ||
      move->movement.sourceSize != move->movement.getResultSize())
    return nullptr;
  const int64_t n = assemble.getType().getRows(),
                k = assemble.getType().getColumns();
  ArrayRef<scaleloom::Movement::Dimension> dimensions =
      move->movement.dimensions;
  auto is = [&](size_t fromEnd, int64_t size, int64_t stride) {
    const scaleloom::Movement::Dimension &dimension =
        dimensions[dimensions.size() - fromEnd];
    return dimension.size == size && dimension.stride == stride &&
           dimension.begin == 0 && dimension.end == size;
  };
  const bool isTranspose =
      (dimensions.size() == 2 ||
       (dimensions.size() == 3 && is(3, dimensions[0].size, n * k))) &&
      is(2, n, 1) && is(1, k, n);
  return isTranspose ? move->source : nullptr;
}

static void passOperands(LaunchBuilder &launch, DotOp dot,
                         const Target &target) {
  gpu::Config &config = launch.config;
  config.first = launch.pass(getStored(dot.getLhs(), target));
  config.second = launch.pass(getStored(dot.getRhs(), target));
  if (auto assemble = dot.getRhs().getDefiningOp<AssembleOp>())
    config.second.isTransposed =
        bool(getTransposedSource(assemble.getParts().front(), target));
  config.result = launch.pass(dot);
  config.sumsIntegers = !dot.getAcc().isF32();
}

namespace {

/// How a DL GEMM divides its work.
struct DlTiling {
  DlTiling(DotOp dot, gpu::DotWord word, int64_t maxExtent)
      : shape(dot.getType().getShape()) {
    const Format lhs = getFormat(dot.getLhs().getType()),
                 rhs = getFormat(dot.getRhs().getType());
    const int64_t k = getShape(dot.getRhs().getType()).back();
    const bool hasBytes = word == gpu::DotWord::Int8;
    sumsWholeK = lhs.getNumInnerLevels() + rhs.getNumInnerLevels() == 0 &&
                 (!hasBytes || sumFitsInt32(lhs, rhs, k));

    // Two waves must fit a SIMD's registers, and two workgroups a compute
    // unit's LDS.
    llvm::replace(shape, ShapedType::kDynamic, maxExtent);
    auto fit = [](int64_t size, int least, int most) {
      return int(std::clamp<int64_t>(llvm::PowerOf2Ceil(size), least, most));
    };
    rows =
        fit(shape.end()[-2], gpu::dl::kSide, hasBytes && sumsWholeK ? 128 : 64);
    columns = fit(shape.back(), 64, hasBytes ? 128 : 64);

    constexpr int64_t wantedBlocks = 120, minSplitK = 512, maxSplits = 16;
    const int64_t blocks = llvm::product_of(ArrayRef(shape).drop_back(2)) *
                           scaleloom::divideCeil(shape.end()[-2], rows) *
                           scaleloom::divideCeil(shape.back(), columns);
    splits = int(std::min({wantedBlocks / blocks, k / minSplitK, maxSplits}));
    splits = splits > 1 ? splits : 0;
  }

  /// Of the result, at the largest extent.
  SmallVector<int64_t> shape;
  bool sumsWholeK;
  int rows, columns, splits;
};

} // namespace

static LogicalResult emitDlDot(PlanBuilder &builder, DotOp dot,
                               gpu::DotWord word) {
  const DlTiling tiling(dot, word, builder.result.max_extent);
  auto partialType = RankedTensorType::get(
      {tiling.splits * llvm::product_of(tiling.shape)}, dot.getAcc());
  const Extent partialSums =
      tiling.splits ? builder.allocateTemporary(partialType) : Extent();
  auto prepare = [&](LaunchBuilder &launch, int rows, int columns) {
    passOperands(launch, dot, builder.target);
    launch.config.threads = gpu::dl::kThreads;
    launch.config.word = word;
    launch.config.sumsWholeK = tiling.sumsWholeK;
    launch.config.splits = tiling.splits;
    if (tiling.splits)
      launch.config.partialSums =
          launch.pass(partialType, partialSums).firstBuffer;
    launch.coverTiles(dot.getType().getShape(), rows, columns);
  };

  LaunchBuilder multiply(builder);
  prepare(multiply, tiling.rows, tiling.columns);
  multiply.launch.shape.push_back(std::max(tiling.splits, 1));
  multiply.launch.tile.push_back(1);
  multiply.launch.shared_bytes =
      2 * (gpu::dl::getOperandBytes(word, tiling.rows) +
           gpu::dl::getOperandBytes(word, tiling.columns));
  if (!tiling.splits && failed(multiply.generate(dot)))
    return failure();
  multiply.append("slDlDot");
  if (!tiling.splits)
    return success();

  LaunchBuilder finish(builder);
  prepare(finish, gpu::dl::kThreads / 64, 64);
  if (failed(finish.generate(dot)))
    return failure();
  finish.append("slFinishSplitDot");
  return success();
}

static LogicalResult emitLaunch(PlanBuilder &builder, DotOp dot,
                                GpuKernel kernel) {
  if (kernel == GpuKernel::Dot4 || kernel == GpuKernel::Dot2 ||
      kernel == GpuKernel::Fma)
    return emitDlDot(builder, dot,
                     kernel == GpuKernel::Dot4   ? gpu::DotWord::Int8
                     : kernel == GpuKernel::Dot2 ? gpu::DotWord::Half
                                                 : gpu::DotWord::Float);
  LaunchBuilder launch(builder);
  gpu::Config &config = launch.config;
  passOperands(launch, dot, builder.target);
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
  default:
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
      (dot.getAdaptive() && rules::checkRuns(dot, builder.target)))
    return dot.emitOpError("is not routed; run sl-route-dots first");

  builder.allocate(dot);
  if (dot.getAdaptive()) {
    if (failed(emitLaunch(builder, dot, GpuKernel::SmallM)))
      return failure();
    builder.getLastCommand().max_extent = rules::kSmallM;
    if (builder.result.max_extent <= rules::kSmallM)
      return success();
  }
  const size_t first = builder.result.call->commands.size();
  if (!kernel->gpuId)
    emitCudnnMatmul(builder, dot, kernel->storage == OperandStorage::Swizzled);
  else if (failed(emitLaunch(builder, dot, *kernel->gpuId)))
    return failure();
  for (auto &command : llvm::drop_begin(builder.result.call->commands, first))
    command->min_extent = dot.getAdaptive() ? rules::kSmallM + 1 : 0;
  return success();
}
