//===- AttentionKernels.cpp - The kernels that keep a sequence ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GpuBackend.h"
#include "Specializer.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"

using namespace mlir;
using namespace mlir::sl;
using device::AttentionConfig;
using kernel::Config;
using kernel::LaunchOp;
using kernel::verifyArity;

RankedTensorType sl::getGpuCacheType(Operation *op, RankedTensorType keys) {
  return keys.clone(
      {2 * nn::getContextSize(op), keys.getDimSize(1), keys.getDimSize(2)});
}

/// The keys of a call, for a tensor that may be keys or a cache. Null unless it
/// has three axes.
static RankedTensorType getKeysType(Type type) {
  ArrayRef<int64_t> shape = getShape(type);
  if (shape.size() != 3 || ShapedType::isDynamicShape(shape.drop_front()))
    return nullptr;
  return RankedTensorType::get({ShapedType::kDynamic, shape[1], shape[2]},
                               Float32Type::get(type.getContext()));
}

/// Only what depends on the cache.
static AttentionConfig describeCache(LaunchOp launch, Type cache) {
  AttentionConfig config = {};
  config.keyHeads = int32_t(getShape(cache)[1]);
  config.headSize = int32_t(getShape(cache)[2]);
  config.context = int32_t(nn::getContextSize(launch));
  return config;
}

static bool isAdvance(Operation &op) {
  auto launch = dyn_cast<LaunchOp>(op);
  return launch && launch.getEndsState();
}

static bool isBeforeAdvance(Operation *op) {
  return std::any_of(std::next(op->getIterator()), op->getBlock()->end(),
                     isAdvance);
}

/// For a launch that reads the sequence's position.
static LogicalResult verifyBeforeAdvance(LaunchOp launch) {
  for (Operation *op = launch; !isa<SymbolOpInterface>(op);
       op = op->getParentOp())
    if (isBeforeAdvance(op))
      return success();
  return launch.emitOpError("reads the sequence's position, so a launch of "
                            "@advance must follow it");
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
    return Specializer(launch, target, "slPositions").result;
  }
};

struct AppendToCacheKernel final : ItemKernel {
  AppendToCacheKernel() : ItemKernel("append_to_cache") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) || failed(Config(launch).verify({})) ||
        failed(verifyArity(launch, 2, 2, 1, "(keys, values) into(cache)")))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    const RankedTensorType keys = getKeysType(inputs[0]);
    if (inputs[0] != keys || inputs[1] != keys)
      return launch.emitOpError(
          "needs keys and values of one type, tensor<?xHEADSxSIZExf32>");
    return success(
        succeeded(kernel::verifyCache(launch, launch.getOutputs(),
                                      getGpuCacheType(launch, keys))) &&
        succeeded(verifyBeforeAdvance(launch)));
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverItems(launch.getInputTypes().front());
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer append(launch, target, "slAppendToCache");
    append.define("AttentionConfig",
                  describeCache(launch, launch.getOutputTypes().front()));
    return append.result;
  }
};

/// A block takes one head of one token.
struct AttentionKernel final : DeviceKernel {
  AttentionKernel() : DeviceKernel("attention") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) ||
        failed(verifyArity(launch, 2, 2, 1, "(queries, cache) -> result")))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    const RankedTensorType keys = getKeysType(inputs[1]);
    if (!keys)
      return launch.emitOpError("needs the cache that @append_to_cache writes");
    if (failed(kernel::verifyAttention(launch, inputs[0], keys, keys)))
      return failure();
    if (keys.getDimSize(2) > AttentionConfig::kMaxHeadSize)
      return launch.emitOpError("has heads of ")
             << keys.getDimSize(2) << ", and a GPU takes up to "
             << AttentionConfig::kMaxHeadSize;
    return success(
        succeeded(kernel::verifyCache(launch, launch.getInputs().drop_front(),
                                      getGpuCacheType(launch, keys))) &&
        succeeded(verifyBeforeAdvance(launch)));
  }

  Tile chooseTile(LaunchOp, int64_t) const override { return {1, 1}; }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverTiles(launch.getContext(),
                       getShape(launch.getOutputTypes()[0]).drop_back(), tile),
            int64_t(AttentionConfig::kWarps) * device::kWarpSize,
            AttentionConfig::kSharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const SmallVector<Type> inputs = launch.getInputTypes();
    AttentionConfig config = describeCache(launch, inputs[1]);
    config.heads = int32_t(getShape(inputs[0])[1]);
    config.window = int32_t(Config(launch).getCount("window"));
    config.scale = Config(launch).getFloat("scale");
    Specializer attention(launch, target, "slAttention");
    attention.define("AttentionConfig", config);
    return attention.result;
  }
};

/// Moves the sequence on by the call's tokens.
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
    AttentionConfig config = {};
    config.context = int32_t(nn::getContextSize(launch));
    Specializer advance(launch, target, "slAdvance");
    advance.define("AttentionConfig", config);
    advance.result.fault =
        "{} more tokens do not fit the context, which holds " +
        std::to_string(config.context);
    return advance.result;
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getAttentionKernels() {
  static const PositionsKernel positions;
  static const AppendToCacheKernel appendToCache;
  static const AttentionKernel attention;
  static const AdvanceKernel advance;
  static const DeviceKernel *const kernels[] = {&positions, &appendToCache,
                                                &attention, &advance};
  return kernels;
}
