//===- AttentionKernels.cpp - Kernels that attend to the KV cache ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `decode_attention` serves calls with few tokens. A prompt uses
// `mma_attention`, `tiled_attention` or `attention`, after a kernel of
// CacheKernels.cpp has written its keys and values. AttentionTiling.h sizes
// their tiles.
//
//===----------------------------------------------------------------------===//

#include "AttentionTiling.h"
#include "CacheKernels.h"
#include "GpuBackend.h"
#include "scaleloom/Target/ModuleTarget.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::sl;
using device::AttentionShape;
using kernel::Config;
using kernel::ConfigField;
using kernel::LaunchOp;
using kernel::verifyArity;

static LogicalResult refuseObstacle(LaunchOp launch,
                                    const attention::Obstacle &obstacle) {
  if (!obstacle)
    return success();
  return launch.emitOpError("cannot be @")
         << launch.getKernel() << ", as " << *obstacle << "; use @attention";
}

//===----------------------------------------------------------------------===//
// Decoding, which also writes the cache
//===----------------------------------------------------------------------===//

namespace {
/// All of attention for a few tokens, in one launch. Its tile is the query
/// heads that share a key head, by the keys that a block takes at one time.
class DecodeAttentionKernel final : public DeviceKernel {
public:
  DecodeAttentionKernel() : DeviceKernel("decode_attention") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyHeads(launch,
                           {{"scale", ConfigField::Float},
                            {"window", ConfigField::Count},
                            {"splits", ConfigField::Count},
                            {"sinks", ConfigField::Flag, /*isOptional=*/true}},
                           2, "result, parts")))
      return failure();
    const AttentionShape shape = describe(launch);
    if (failed(refuseObstacle(launch, attention::findDecodeObstacle(shape))))
      return failure();
    const int64_t tokens = getMaxExtent(launch),
                  splits = Config(launch).getCount("splits");
    if (tokens > attention::kMaxDecodeTokens)
      return launch.emitOpError("takes up to ")
             << attention::kMaxDecodeTokens
             << " tokens; put it in a kernel.dispatch, or lower 'sl.max_m'";
    if (const int64_t most = attention::getMaxSplits(shape, tokens);
        splits > most)
      return launch.emitOpError("takes 'splits' of up to ") << most;
    if (const Type parts =
            attention::getPartsType(launch.getContext(), shape, tokens, splits);
        launch.getOutputTypes()[2] != parts)
      return launch.emitOpError("needs its parts to be a ") << parts;
    return success();
  }

  Tile chooseTile(LaunchOp launch, int64_t) const override {
    return {describe(launch).getGroup(), getLayout(launch).teams.tileKeys};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    const attention::DecodeLayout layout = getLayout(launch);
    return {coverTiles(launch.getContext(),
                       {ShapedType::kDynamic, describe(launch).keyHeads,
                        layout.decoding.splits},
                       {1}),
            device::TeamsConfig::kThreads, layout.sharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const attention::DecodeLayout layout = getLayout(launch);
    Specializer decode = specializeHeads(launch, target, "slDecodeAttention");
    decode.define("TeamsConfig", layout.teams);
    decode.define("DecodeConfig", layout.decoding);
    decode.result.residentBlocks = 2;
    decode.result.counts = layout.decoding.splits > 1;
    return decode.result;
  }

private:
  static AttentionShape describe(LaunchOp launch) {
    return describeAttention(launch, launch.getOutputTypes().front());
  }
  static attention::DecodeLayout getLayout(LaunchOp launch) {
    return {describe(launch), *getModuleTarget(launch), getMaxExtent(launch),
            Config(launch).getCount("splits")};
  }
};

//===----------------------------------------------------------------------===//
// Launches that find every key in the cache
//===----------------------------------------------------------------------===//

class CacheReadingKernel : public DeviceKernel {
public:
  using DeviceKernel::DeviceKernel;

  LogicalResult verify(LaunchOp launch, const Target &target) const final {
    const bool sinks = Config(launch).has("sinks");
    if (failed(verifyExtras(launch)) ||
        failed(verifyArity(launch, 2 + sinks, 2 + sinks, 1,
                           sinks ? "(queries, cache, sinks) -> result"
                                 : "(queries, cache) -> result")))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    const RankedTensorType keys = getKeysType(inputs[1]);
    if (!keys)
      return launch.emitOpError("needs the cache that @append_to_cache writes");
    SmallVector<Type> attended = {inputs[0], keys, keys};
    llvm::append_range(attended, llvm::drop_begin(inputs, 2));
    if (failed(kernel::verifyAttention(launch, attended)) ||
        failed(verifyHeadSize(launch, keys)) ||
        failed(verifyGpuCache(launch, launch.getInputs().drop_front(), keys)))
      return failure();
    return refuseObstacle(launch, findObstacle(describe(launch), target));
  }

protected:
  virtual attention::Obstacle findObstacle(const AttentionShape &,
                                           const Target &) const {
    return std::nullopt;
  }

  static AttentionShape describe(LaunchOp launch) {
    return describeAttention(launch, launch.getInputTypes()[1]);
  }
  static Specializer specializeShape(LaunchOp launch, const Target &target,
                                     StringRef entry) {
    Specializer kernel(launch, target, entry);
    kernel.define("AttentionShape", describe(launch));
    return kernel;
  }
  /// A grid whose blocks have `rows` rows each, where a row is one head of one
  /// token. With a paged cache every token gets its own blocks, because a block
  /// serves one sequence and each token may belong to a different one.
  static kernel::GridAttr coverRows(LaunchOp launch, int64_t rows) {
    if (const AttentionShape shape = describe(launch); shape.isPaged)
      return coverTiles(
          launch.getContext(),
          {ShapedType::kDynamic, shape.getGroup(), shape.keyHeads}, {rows, 1});
    return coverTiles(launch.getContext(),
                      getShape(launch.getOutputTypes()[0]).drop_back(),
                      {rows, 1});
  }
};

/// The slow kernel for any head size. A block takes one head of one token.
struct PlainAttentionKernel final : CacheReadingKernel {
  PlainAttentionKernel() : CacheReadingKernel("attention") {}

  Tile chooseTile(LaunchOp, int64_t) const override { return {1, 1}; }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return {coverRows(launch, 1),
            int64_t(device::plain_attention::kWarps) * device::kWarpSize,
            device::plain_attention::kSharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeShape(launch, target, "slAttention").result;
  }
};

/// A prompt on the vector units. Its tile is rows by keys.
class TiledAttentionKernel final : public CacheReadingKernel {
public:
  TiledAttentionKernel() : CacheReadingKernel("tiled_attention") {}

  Tile chooseTile(LaunchOp launch, int64_t) const override {
    const device::TeamsConfig teams = getLayout(launch).teams;
    return {teams.getBlockRows(), teams.tileKeys};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverRows(launch, tile[0]), device::TeamsConfig::kThreads,
            getLayout(launch).sharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer tiled = specializeShape(launch, target, "slTiledAttention");
    tiled.define("TeamsConfig", getLayout(launch).teams);
    return tiled.result;
  }

private:
  attention::Obstacle findObstacle(const AttentionShape &shape,
                                   const Target &) const override {
    return attention::findTiledObstacle(shape);
  }
  static attention::TiledLayout getLayout(LaunchOp launch) {
    return {describe(launch), *getModuleTarget(launch)};
  }
};

/// A prompt on tensor cores. Its tile is rows by keys.
class MmaAttentionKernel final : public CacheReadingKernel {
public:
  MmaAttentionKernel() : CacheReadingKernel("mma_attention") {}

  Tile chooseTile(LaunchOp launch, int64_t maxExtent) const override {
    return getTiles(launch, maxExtent).front();
  }

  std::optional<std::string>
  findTileFault(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    const SmallVector<Tile> tiles = getTiles(launch, 1);
    if (llvm::is_contained(tiles, Tile(tile)))
      return std::nullopt;
    return "for these heads it has the tiles " +
           llvm::join(
               llvm::map_range(tiles,
                               [](const Tile &own) {
                                 return llvm::interleaved_array(own).str();
                               }),
               ", ");
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverRows(launch, tile[0]), device::MmaAttentionConfig::kThreads,
            attention::getMmaTiling(describe(launch), tile[0], tile[1])
                .getSharedBytes()};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const ArrayRef<int64_t> tile = *launch.getTile();
    Specializer mma = specializeShape(launch, target, "slMmaAttention");
    mma.define("MmaAttentionConfig",
               attention::getMmaTiling(describe(launch), tile[0], tile[1]));
    return mma.result;
  }

private:
  attention::Obstacle findObstacle(const AttentionShape &shape,
                                   const Target &target) const override {
    return attention::findMmaObstacle(shape, target);
  }
  static SmallVector<Tile> getTiles(LaunchOp launch, int64_t tokens) {
    return llvm::map_to_vector(
        attention::getMmaTilings(describe(launch), *getModuleTarget(launch),
                                 tokens),
        [](const device::MmaAttentionConfig &tiling) {
          return Tile{tiling.rows, tiling.keys};
        });
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getAttentionKernels() {
  static const PlainAttentionKernel plain;
  static const DecodeAttentionKernel decode;
  static const TiledAttentionKernel tiled;
  static const MmaAttentionKernel mma;
  static const DeviceKernel *const kernels[] = {&plain, &decode, &tiled, &mma};
  return kernels;
}
