//===- AttentionConfig.h - The constants of attention -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTIONCONFIG_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTIONCONFIG_H

#include "Config.h"

namespace scaleloom::gpu {

/// What every kernel that uses the cache or the position has.
struct AttentionShape {
  static constexpr int kMaxHeadSize = 512;

  /// Of the cache: f32, f16, bf16, E4M3 or int8.
  Element element;
  uint32_t heads, keyHeads, headSize;
  /// The most tokens in a sequence, and those that one token sees.
  uint32_t context, window;
  float scale;
  /// 0 if there are no sinks. They are a launch's last input.
  uint32_t sinksBuffer;
  /// The tokens that the cache holds.
  uint32_t slots;
  /// Whether there is a CallTable, and the cache's pool in it.
  int32_t isPaged, pool;
  /// The fixed scales of an 8-bit cache. If 0, each key or value gets its own.
  float keyScale, valueScale;

  /// Whether the cache has 8 bits. A buffer of scales then follows the cache's.
  bool isScaled() const { return element.bits == 8; }
  /// The query heads that share a key head.
  uint32_t getGroup() const { return heads / keyHeads; }
  /// Of one key or value in the cache.
  uint32_t getRowBytes() const { return headSize * element.bits / 8; }
};

namespace plain_attention {
inline constexpr int kWarps = 4;
inline constexpr int kSharedBytes =
    kWarps * (AttentionShape::kMaxHeadSize + 2) * 4;
} // namespace plain_attention

/// For a kernel whose first buffers are the queries, keys and values as their
/// dots left them. It normalizes the queries and keys, and then rotates them by
/// RoPE.
struct HeadsConfig {
  /// The buffer of RoPE's cosines and sines, or 0 if there is no RoPE.
  int32_t turnsBuffer;
  /// The pairs of a head's elements that RoPE rotates, and whether each pair is
  /// two neighbours.
  int32_t pairs, isInterleaved;
  /// The weights for the queries; those for the keys follow. 0 for no norms.
  int32_t normsBuffer;
  float epsilon;
  /// Any scales follow it, and then the results.
  int32_t cacheBuffer;
};

/// As in `nn.causal_conv`.
struct ConvConfig {
  static constexpr int kMaxTaps = 16;

  uint32_t channels, taps;
};

/// As in `nn.delta_rule`.
struct DeltaRuleConfig {
  /// The columns of a head's state that each warp keeps.
  static constexpr uint32_t kColumns = 4;

  uint32_t keyHeads, keySize, valueHeads, valueSize, isTiled;
};

/// How attention on the vector units shares its work. A row is one head of one
/// token. A team is some neighbouring lanes that keep a few rows in registers,
/// and each lane has the same 16-byte chunks of every key and value.
struct TeamsConfig {
  static constexpr uint32_t kThreads = 256, kChunkBytes = 16;
  static constexpr uint32_t kMaxRows = 4, kMaxKeys = 4, kMaxLaneColumns = 16;
  /// Of a tile's keys, and of its values.
  static constexpr uint32_t kMaxTileBytes = 16384;

  /// Of a team: its lanes, its rows, and the keys that it takes at one time.
  uint32_t lanes, rows, keys;
  /// The teams that have the same rows, and so share the keys.
  uint32_t keyTeams;
  /// The keys in a tile, and the tiles in shared memory.
  uint32_t tileKeys, stages;

  uint32_t getBlockRows() const { return kThreads / lanes / keyTeams * rows; }
};

/// A part is the softmax of one row over some of its keys: the sums for each
/// column, the largest score, the total weight, and padding to 16 bytes.
inline constexpr uint32_t kPartTail = 4;

struct DecodeConfig {
  /// The most tokens in a call.
  uint32_t tokens;
  /// The most blocks that share a key head's keys, and the fewest keys that are
  /// worth another of them.
  uint32_t splits, splitKeys;
  /// Where shared memory has the queries, the call's own keys and values, any
  /// scales of those, and a word that says whether the block is the last.
  uint32_t queriesOffset, freshOffset, scalesOffset, voteOffset;
};

struct MmaAttentionConfig {
  static constexpr uint32_t kWarps = 4, kThreads = kWarps * kWarpSize;
  static constexpr uint32_t kMaxRows = 128, kMaxKeys = 128, kMaxHeadSize = 256;
  static constexpr uint32_t kMaxPieces = 3;

  /// The rows of a block, and the keys of a tile.
  uint32_t rows, keys;
  /// The head size, padded to whole MMAs.
  uint32_t columns;
  /// The 16-bit values that sum to an element: 1, or 3 for an f32 cache.
  uint32_t pieces;

  /// The bytes of a row in shared memory. That is an odd number of 16-byte
  /// chunks, so the eight rows of an ldmatrix use different banks.
  uint32_t getStride() const { return columns * 2 + 16; }
  uint32_t getQueryBytes() const { return pieces * rows * getStride(); }
  uint32_t getStageBytes() const { return 2 * pieces * keys * getStride(); }
  /// An f32 cache has its second stage in registers.
  uint32_t getSharedBytes() const {
    return getQueryBytes() + (pieces == 1 ? 2 : 1) * getStageBytes();
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTIONCONFIG_H
