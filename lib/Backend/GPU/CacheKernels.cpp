//===- CacheKernels.cpp - Kernels that fill the KV cache ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `positions` reads a sequence's position, and `advance` moves it on.
// `append_to_cache` and `prepare_heads` write keys and values to the cache, and
// `rope_turns` computes RoPE's cosines and sines. Their source is
// device/Attention.cpp.
//
//===----------------------------------------------------------------------===//

#include "CacheKernels.h"
#include "GpuBackend.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"

using namespace mlir;
using namespace mlir::sl;
using device::AttentionShape;
using kernel::Config;
using kernel::ConfigField;
using kernel::LaunchOp;
using kernel::verifyArity;

//===----------------------------------------------------------------------===//
// The cache and the position
//===----------------------------------------------------------------------===//

Type sl::getGpuCacheType(Operation *op, RankedTensorType keys,
                         nn::CacheType type, int64_t pages) {
  SmallVector<int64_t> shape = {2 * nn::getContextSize(op)};
  if (nn::Batch::get(op))
    shape = {2, pages, nn::Batch::kPageTokens};
  llvm::append_range(shape, keys.getShape().drop_front());
  return nn::getCacheValueType(op->getContext(), type, shape);
}

AttentionShape attention::describeSequences(Operation *op) {
  AttentionShape shape = {};
  shape.context = uint32_t(nn::getContextSize(op));
  shape.isPaged = nn::Batch::get(op).has_value();
  return shape;
}

AttentionShape attention::describeShape(Operation *op, Type queries, Type cache,
                                        int64_t window) {
  const ArrayRef<int64_t> sizes = getShape(cache);
  AttentionShape shape = describeSequences(op);
  shape.element = describeMatrix(cache, /*firstBuffer=*/0).element;
  shape.heads = uint32_t(getShape(queries)[1]);
  shape.keyHeads = uint32_t(sizes.drop_back().back());
  shape.headSize = uint32_t(sizes.back());
  shape.window = uint32_t(std::min<int64_t>(window, shape.context));
  shape.slots = uint32_t(llvm::product_of(sizes.drop_back(2)) / 2);
  if (shape.isPaged)
    shape.pool = int32_t(*nn::Batch::get(op)->findPoolOfSize(sizes[1]));
  return shape;
}

AttentionShape sl::describeAttention(LaunchOp launch, Type cache) {
  const Config config(launch);
  AttentionShape shape = attention::describeShape(
      launch, launch.getInputTypes()[0], cache, config.getCount("window"));
  if (config.has("scale"))
    shape.scale = config.getFloat("scale");
  std::tie(shape.keyScale, shape.valueScale) = kernel::getCacheScales(launch);
  // The sinks are the last input, so their buffer follows those of the others.
  const SmallVector<Type> inputs = launch.getInputTypes();
  if (config.has("sinks"))
    for (Type input : llvm::drop_end(inputs))
      shape.sinksBuffer += 1 + getFormat(input).levels.size();
  return shape;
}

RankedTensorType sl::getKeysType(Type type) {
  ArrayRef<int64_t> shape = getShape(type);
  if (shape.size() < 3 || ShapedType::isDynamicShape(shape.drop_front()))
    return nullptr;
  return RankedTensorType::get(
      {ShapedType::kDynamic, shape.drop_back().back(), shape.back()},
      Float32Type::get(type.getContext()));
}

static bool isAdvance(Operation &op) {
  auto launch = dyn_cast<LaunchOp>(op);
  return launch && launch.getEndsState();
}

static bool isBeforeAdvance(Operation *op) {
  return std::any_of(std::next(op->getIterator()), op->getBlock()->end(),
                     isAdvance);
}

LogicalResult sl::verifyBeforeAdvance(LaunchOp launch) {
  for (Operation *op = launch; !isa<SymbolOpInterface>(op);
       op = op->getParentOp())
    if (isBeforeAdvance(op))
      return success();
  return launch.emitOpError("reads the sequence's position, so a launch of "
                            "@advance must follow it");
}

LogicalResult sl::verifyGpuCache(LaunchOp launch, ValueRange operands,
                                 RankedTensorType keys) {
  int64_t pages = 0;
  if (const std::optional<nn::Batch> batch = nn::Batch::get(launch)) {
    const int64_t window = Config(launch).getCount("window");
    const ArrayRef<int64_t> given =
        operands.empty()
            ? ArrayRef<int64_t>()
            : getShape(kernel::getValueType(operands[0].getType()));
    pages = !window && given.size() > 1 && batch->findPoolOfSize(given[1])
                ? given[1]
                : nn::countCachePages(launch, window);
    if (pages == 0)
      return launch.emitOpError("has no pool in its function's '")
             << nn::NNDialect::kBatchAttr << "'";
  }
  const Type type =
      getGpuCacheType(launch, keys, kernel::guessCacheType(operands), pages);
  return success(succeeded(kernel::verifyCache(launch, operands, type)) &&
                 succeeded(verifyBeforeAdvance(launch)));
}

LogicalResult sl::verifyHeadSize(LaunchOp launch, RankedTensorType keys) {
  if (keys.getDimSize(2) <= AttentionShape::kMaxHeadSize)
    return success();
  return launch.emitOpError("has heads of ")
         << keys.getDimSize(2) << ", and a GPU takes up to "
         << AttentionShape::kMaxHeadSize;
}

namespace {
struct PositionsKernel final : ItemKernel {
  PositionsKernel() : ItemKernel("positions") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    return success(succeeded(verifyExtras(launch)) &&
                   succeeded(kernel::verifyPositions(launch)) &&
                   succeeded(verifyBeforeAdvance(launch)));
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer positions(launch, target, "slPositions");
    positions.define("AttentionShape", attention::describeSequences(launch));
    return positions.result;
  }
};

/// Moves the sequence on by the call's tokens. With several sequences the host
/// does that, and this only marks the end of the state.
struct AdvanceKernel final : DeviceKernel {
  AdvanceKernel() : DeviceKernel("advance") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (nn::getContextSize(launch) == 0)
      return launch.emitOpError("needs its function to have the attribute '")
             << nn::NNDialect::kContextAttr << "'";
    if (isBeforeAdvance(launch) ||
        isa<kernel::DispatchOp, kernel::TryOp, plan::TryOp, plan::IfExtentOp,
            plan::IfOp, plan::WhileOp>(launch->getParentOp()))
      return launch.emitOpError("must run once in each call; keep one, outside "
                                "any branch or loop");
    return success(succeeded(verifyExtras(launch, LaunchExtra::EndsState)) &&
                   succeeded(Config(launch).verify({})) &&
                   succeeded(verifyArity(launch, 0, 0, 0, "() -> ()")));
  }

  Tile chooseTile(LaunchOp, int64_t) const override { return {1}; }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverTiles(launch.getContext(), tile, tile), device::kWarpSize,
            /*sharedBytes=*/0};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const AttentionShape config = attention::describeSequences(launch);
    Specializer advance(launch, target, "slAdvance");
    advance.define("AttentionShape", config);
    advance.result.fault =
        "{} more tokens do not fit the context, which holds " +
        std::to_string(config.context);
    return advance.result;
  }
};

struct AppendToCacheKernel final : ItemKernel {
  AppendToCacheKernel() : ItemKernel("append_to_cache") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) ||
        failed(Config(launch).verify(kernel::getCacheScaleFields(launch))) ||
        failed(verifyArity(launch, 2, 2, 1, "(keys, values) into(cache)")))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    const RankedTensorType keys = getKeysType(inputs[0]);
    if (inputs[0] != keys || inputs[1] != keys)
      return launch.emitOpError(
          "needs keys and values of one type, tensor<?xHEADSxSIZExf32>");
    return verifyGpuCache(launch, launch.getOutputs(), keys);
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    auto keys = cast<ShapedType>(launch.getInputTypes().front());
    return coverItems(keys.clone(keys.getShape().drop_back()),
                      2 * device::kWarpSize);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer append(launch, target, "slAppendToCache");
    append.define("AttentionShape",
                  describeAttention(launch, launch.getOutputTypes().front()));
    return append.result;
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Launches that take the heads from their dots
//===----------------------------------------------------------------------===//

static RankedTensorType getTurnsType(MLIRContext *context, int64_t pairs) {
  return RankedTensorType::get({ShapedType::kDynamic, pairs, 2},
                               Float32Type::get(context));
}

LogicalResult sl::verifyHeads(LaunchOp launch, SmallVector<ConfigField> fields,
                              size_t results, StringRef resultNames) {
  const Config config(launch);
  fields.append({{"rope", ConfigField::String, /*isOptional=*/true},
                 {"epsilon", ConfigField::Float, /*isOptional=*/true}});
  fields.append(kernel::getCacheScaleFields(launch));
  const bool turns = config.has("rope"), normalizes = config.has("epsilon"),
             sinks = config.has("sinks");
  const size_t count = 3 + turns + 2 * normalizes + sinks;
  if (failed(verifyExtras(launch)) || failed(config.verify(fields)) ||
      failed(verifyArity(
          launch, count, count, 1 + results,
          (Twine("(queries, keys, values") + (turns ? ", turns" : "") +
           (normalizes ? ", query weights, key weights" : "") +
           (sinks ? ", sinks" : "") + ") into(cache) -> " + resultNames)
              .str())))
    return failure();
  SmallVector<Type> inputs = launch.getInputTypes();
  SmallVector<Type> attended(ArrayRef<Type>(inputs).take_front(3));
  if (sinks)
    attended.push_back(inputs.pop_back_val());
  const FloatAttr scale = Builder(launch).getF32FloatAttr(
      config.has("scale") ? config.getFloat("scale") : 1);
  const IntegerAttr window = Builder(launch).getI64IntegerAttr(
      std::max<int64_t>(config.getCount("window"), 1));
  if (failed(kernel::StandIn(launch, attended)
                 .verifyAs(nn::AttentionOp::getOperationName(),
                           launch.getOutputTypes()[1],
                           {{"scale", scale}, {"window", window}})))
    return failure();

  const auto keys = cast<RankedTensorType>(inputs[1]);
  const int64_t size = keys.getDimSize(2);
  const int64_t pairs =
      turns && getShape(inputs[3]).size() == 3 ? getShape(inputs[3])[1] : 0;
  if (turns && (pairs < 1 || 2 * pairs > size ||
                inputs[3] != getTurnsType(launch.getContext(), pairs) ||
                !llvm::is_contained({"halves", "interleaved"},
                                    config.getString("rope"))))
    return launch.emitOpError(
        "needs a 'rope' of \"halves\" or \"interleaved\", and the result of "
        "@rope_turns for each pair of a head that turns");
  if (const Type weights = keys.clone({size});
      normalizes && (inputs.end()[-2] != weights || inputs.back() != weights))
    return launch.emitOpError("needs the norms' weights to be ") << weights;
  return success(succeeded(verifyHeadSize(launch, keys)) &&
                 succeeded(verifyGpuCache(launch, launch.getOutputs(), keys)));
}

Specializer sl::specializeHeads(LaunchOp launch, const Target &target,
                                StringRef entry) {
  const Config config(launch);
  device::HeadsConfig heads = {};
  heads.cacheBuffer = int32_t(launch.getInputs().size());
  if (config.has("rope")) {
    heads.turnsBuffer = 3;
    heads.pairs = int32_t(getShape(launch.getInputTypes()[3])[1]);
    heads.isInterleaved = config.getString("rope") == "interleaved";
  }
  if (config.has("epsilon")) {
    heads.normsBuffer = 3 + config.has("rope");
    heads.epsilon = config.getFloat("epsilon");
  }
  Specializer kernel(launch, target, entry);
  kernel.define("HeadsConfig", heads);
  kernel.define("AttentionShape",
                describeAttention(launch, launch.getOutputTypes().front()));
  return kernel;
}

namespace {
/// Computes a cosine and a sine, together called a turn, for each token and
/// frequency.
struct RopeTurnsKernel final : ItemKernel {
  RopeTurnsKernel() : ItemKernel("rope_turns") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) || failed(Config(launch).verify({})) ||
        failed(
            verifyArity(launch, 2, 2, 1, "(positions, frequencies) -> turns")))
      return failure();
    Builder builder(launch);
    const SmallVector<Type> inputs = launch.getInputTypes();
    const ArrayRef<int64_t> pairs = getShape(inputs[1]);
    if (pairs.size() != 1 || ShapedType::isDynamic(pairs[0]) ||
        inputs[0] != RankedTensorType::get({ShapedType::kDynamic},
                                           builder.getI32Type()) ||
        inputs[1] != RankedTensorType::get(pairs, builder.getF32Type()) ||
        launch.getOutputTypes()[0] !=
            getTurnsType(launch.getContext(), pairs[0]))
      return launch.emitOpError("needs the types (tensor<?xi32>, "
                                "tensor<PAIRSxf32>) -> tensor<?xPAIRSx2xf32>");
    return success();
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverItems(launch.getOutputTypes().front(), /*threads=*/0.5);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    AttentionShape shape = {};
    shape.headSize = uint32_t(2 * getShape(launch.getInputTypes()[1])[0]);
    Specializer turns(launch, target, "slRopeTurns");
    turns.define("AttentionShape", shape);
    return turns.result;
  }
};

/// Applies a prompt's norms and RoPE, writes its keys and values to the cache,
/// and gives its queries.
struct PrepareHeadsKernel final : ItemKernel {
  PrepareHeadsKernel() : ItemKernel("prepare_heads") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    return verifyHeads(launch, {}, 1, "queries");
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    const SmallVector<Type> inputs = launch.getInputTypes();
    const int64_t heads = getShape(inputs[0])[1] + 2 * getShape(inputs[1])[1];
    return coverItems(
        cast<ShapedType>(inputs[0]).clone({ShapedType::kDynamic, heads}),
        device::kWarpSize);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeHeads(launch, target, "slPrepareHeads").result;
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getCacheKernels() {
  static const PositionsKernel positions;
  static const AppendToCacheKernel appendToCache;
  static const AdvanceKernel advance;
  static const RopeTurnsKernel ropeTurns;
  static const PrepareHeadsKernel prepareHeads;
  static const DeviceKernel *const kernels[] = {
      &positions, &appendToCache, &advance, &ropeTurns, &prepareHeads};
  return kernels;
}
