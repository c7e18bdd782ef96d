//===- AttentionTiling.cpp - How attention fills a chip -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AttentionTiling.h"
#include "abi/Launch.h"

#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::sl;
using attention::AttentionShape;
using attention::MmaAttentionConfig;
using attention::TeamsConfig;

//===----------------------------------------------------------------------===//
// Teams
//===----------------------------------------------------------------------===//

/// Chooses a team's lanes and rows. A lane takes eight columns of a head, or
/// more if a warp is too narrow for the head or the cache has 8 bits. A team
/// takes as many rows as keep a lane's queries, and its sums, within 32
/// registers each.
static TeamsConfig shapeTeam(const AttentionShape &shape) {
  const uint32_t columns = shape.isScaled() ? TeamsConfig::kChunkBytes : 8;
  TeamsConfig teams = {};
  teams.lanes = std::min<uint32_t>(
      llvm::bit_ceil(llvm::divideCeil(shape.headSize, columns)),
      scaleloom::gpu::kWarpSize);
  teams.rows = shape.isScaled() || shape.headSize > 8 * teams.lanes
                   ? TeamsConfig::kMaxRows / 2
                   : TeamsConfig::kMaxRows;
  teams.keyTeams = 1;
  return teams;
}

/// Sizes the tiles so that two blocks fit a multiprocessor, and returns the
/// bytes of their stages. Only NVIDIA's chips copy straight to shared memory.
static uint32_t shapeTiles(TeamsConfig &teams, const AttentionShape &shape,
                           const Target &target, uint32_t maxKeys) {
  const bool isRoomy =
      target.sharedBytes >= 14 * int(TeamsConfig::kMaxTileBytes);
  teams.stages = target.device != DeviceKind::Cuda ? 1 : isRoomy ? 3 : 2;
  const uint32_t bytes = TeamsConfig::kMaxTileBytes / (isRoomy ? 1 : 2),
                 teamKeys =
                     std::min(bytes / shape.getRowBytes() / teams.keyTeams,
                              llvm::divideCeil(maxKeys, teams.keyTeams));
  // With one stage, the next tile waits in registers, so more keys would spill.
  teams.keys = std::clamp(teamKeys, 1U,
                          TeamsConfig::kMaxKeys / (teams.stages == 1 ? 2 : 1));
  teams.tileKeys =
      std::max(teamKeys / teams.keys, 1U) * teams.keys * teams.keyTeams;
  return teams.stages * 2 * teams.tileKeys * shape.getRowBytes();
}

attention::Obstacle attention::findTiledObstacle(const AttentionShape &shape) {
  if (shape.getRowBytes() % TeamsConfig::kChunkBytes == 0)
    return std::nullopt;
  return "a cached head of " + std::to_string(shape.getRowBytes()) +
         " bytes is no multiple of 16";
}

/// A prompt is bound by arithmetic and not by memory, so small tiles will do.
/// They leave registers free for the causal mask.
static constexpr uint32_t kPromptTileBytes = 4096;

attention::TiledLayout::TiledLayout(const AttentionShape &shape,
                                    const Target &target)
    : teams(shapeTeam(shape)),
      sharedBytes(shapeTiles(teams, shape, target,
                             kPromptTileBytes / shape.getRowBytes())) {}

//===----------------------------------------------------------------------===//
// Decoding
//===----------------------------------------------------------------------===//

attention::Obstacle attention::findDecodeObstacle(const AttentionShape &shape) {
  if (Obstacle obstacle = findTiledObstacle(shape))
    return obstacle;
  const uint32_t rows = shapeTeam(shape).getBlockRows();
  if (shape.getGroup() <= rows)
    return std::nullopt;
  return std::to_string(shape.getGroup()) +
         " heads share a key head, and a block holds " + std::to_string(rows);
}

/// A block should have at least `kSplitKeys` keys, to pay for merging its
/// result. It gets fewer if that is needed to give every block work once there
/// are `kFullChipKeys` keys.
static constexpr uint32_t kSplitKeys = 32, kFullChipKeys = 2047;

attention::DecodeLayout::DecodeLayout(const AttentionShape &shape,
                                      const Target &target, int64_t tokens,
                                      int64_t splits)
    : teams(shapeTeam(shape)) {
  const uint32_t group = shape.getGroup(),
                 rowTeams = llvm::bit_ceil(llvm::divideCeil(group, teams.rows));
  teams.rows = llvm::divideCeil(group, rowTeams);
  teams.keyTeams = TeamsConfig::kThreads / teams.lanes / rowTeams;
  // At the end, each warp stores its partial softmax of each row in the shared
  // memory that held the tiles.
  const uint32_t parts = llvm::divideCeil(teams.lanes * teams.keyTeams,
                                          uint32_t(scaleloom::gpu::kWarpSize)),
                 partBytes = parts * group *
                             (shape.headSize + scaleloom::gpu::kPartTail) * 4;
  decoding.tokens = uint32_t(tokens);
  decoding.splits = uint32_t(splits);
  decoding.splitKeys = std::min(kSplitKeys, kFullChipKeys / decoding.splits);
  decoding.queriesOffset = shapeTiles(teams, shape, target, shape.window);
  decoding.freshOffset = decoding.queriesOffset + group * shape.headSize * 4;
  decoding.scalesOffset =
      decoding.freshOffset + 2 * decoding.tokens * shape.getRowBytes();
  decoding.voteOffset = std::max(decoding.scalesOffset +
                                     shape.isScaled() * 2 * decoding.tokens * 4,
                                 partBytes);
  sharedBytes = decoding.voteOffset + 4;
}

RankedTensorType attention::getPartsType(MLIRContext *context,
                                         const AttentionShape &shape,
                                         int64_t tokens, int64_t splits) {
  return RankedTensorType::get(
      {tokens, shape.heads, splits, shape.headSize + scaleloom::gpu::kPartTail},
      Float32Type::get(context));
}

/// Splitting needs a counter for each token and key head. The limit of 255
/// keeps the product of a block's number and the count of keys within 32 bits.
int64_t attention::getMaxSplits(const AttentionShape &shape, int64_t tokens) {
  return tokens * shape.keyHeads > scaleloom::plan::DeviceStatus::kCounters
             ? 1
             : 255;
}

int64_t attention::chooseSplits(const AttentionShape &shape,
                                const Target &target, int64_t tokens) {
  // Round up only if two blocks fit a multiprocessor. Otherwise the extra
  // blocks would have to wait for the others to finish.
  const bool fitsTwice =
      2 * DecodeLayout(shape, target, tokens, 1).sharedBytes <=
      target.sharedBytes;
  const int64_t splits =
      (target.multiprocessors + (fitsTwice ? shape.keyHeads - 1 : 0)) /
      shape.keyHeads;
  const int64_t useful =
      shape.window > kFullChipKeys ? splits : (shape.window - 1) / kSplitKeys;
  return std::clamp<int64_t>(std::min(splits, useful), 1,
                             getMaxSplits(shape, tokens));
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

MmaAttentionConfig attention::getMmaTiling(const AttentionShape &shape,
                                           int64_t rows, int64_t keys) {
  return {uint32_t(rows), uint32_t(keys),
          uint32_t(llvm::alignTo(shape.headSize, 16)),
          shape.element.bits == 32 ? MmaAttentionConfig::kMaxPieces : 1};
}

/// The registers, of a thread's 255, that may hold data. With more, ptxas
/// spills.
static constexpr uint32_t kMaxDataRegisters = 160;
/// Larger tiles would leave no room for a second block.
static constexpr uint32_t kMaxTileElements = 8192;

/// The registers in which a lane holds its sums, its scores and the start of
/// each row's window. An f32 cache, which is split into pieces, also needs some
/// for the softmax weights and the next tile.
static uint32_t countDataRegisters(const AttentionShape &shape,
                                   const MmaAttentionConfig &tiling) {
  // Threads share a row of a tile as if it had a power of two of columns.
  const uint32_t width = llvm::bit_ceil(std::max(tiling.columns, 64U));
  uint32_t words = tiling.pieces == 1
                       ? tiling.rows * (tiling.columns + tiling.keys)
                       : tiling.rows * (width + tiling.keys * 5 / 2) +
                             2 * tiling.keys * width;
  if (shape.window < shape.context)
    words += 4 * tiling.rows;
  return words / MmaAttentionConfig::kThreads;
}

SmallVector<MmaAttentionConfig>
attention::getMmaTilings(const AttentionShape &shape, const Target &target,
                         int64_t tokens) {
  SmallVector<MmaAttentionConfig> tilings;
  for (uint32_t rows : {64, 128})
    for (uint32_t keys : {128, 64, 32, 16})
      if (const MmaAttentionConfig tiling = getMmaTiling(shape, rows, keys);
          keys * tiling.columns <= kMaxTileElements &&
          countDataRegisters(shape, tiling) <= kMaxDataRegisters &&
          int(tiling.getSharedBytes()) <= target.sharedBytes)
        tilings.push_back(tiling);
  // A warp with 32 rows reads less shared memory for each MMA. That is no gain
  // if multiprocessors then stand idle, or if it rescales after every 16 keys.
  auto *tall = llvm::find_if(tilings, [&](const MmaAttentionConfig &tiling) {
    return tiling.rows > 64 && tiling.keys > 16 &&
           tokens * shape.heads >=
               int64_t(tiling.rows) * target.multiprocessors;
  });
  if (tall != tilings.end())
    std::rotate(tilings.begin(), tall, tall + 1);
  return tilings;
}

attention::Obstacle attention::findMmaObstacle(const AttentionShape &shape,
                                               const Target &target) {
  if (!target.has(feature::kMma16))
    return (target.name + " has no mma.sync").str();
  if (shape.isScaled())
    return "its cache has 8 bits";
  if (shape.headSize % 8 != 0 ||
      shape.headSize > MmaAttentionConfig::kMaxHeadSize)
    return "the head size " + std::to_string(shape.headSize) +
           " is no multiple of 8 up to 256";
  if (getMmaTilings(shape, target, 1).empty())
    return "heads of " + std::to_string(shape.headSize) +
           " fit a block only with a 16-bit cache";
  return std::nullopt;
}
