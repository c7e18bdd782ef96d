//===- DecodeAttention.cpp - A few tokens, in one launch ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block takes all the query heads of one key head and token, and a share of
// the cached keys. It works out its share from the position, so the grid is the
// same at every position. Each block stores a partial softmax, or part, and the
// last block to finish merges the parts in the order of their keys.
//
// No block reads what this launch writes to the cache. Instead, the block with
// the last share prepares the call's new ("fresh") keys and values itself, up
// to its own token, and treats them as one more tile.
//
//===----------------------------------------------------------------------===//

#include "AttentionTeam.h"
#include "Handoff.h"

using namespace scaleloom::gpu;

SL_CONFIG(DecodeConfig, decoding);

namespace {
/// Four columns of a part.
struct PartQuad {
  /// `at(offset)` is a quad of the part, by its offset in floats.
  static PartQuad load(uint32_t column, auto at) {
    const Floats4 tail = at(attention.headSize);
    return {at(column), tail[0], tail[1]};
  }
  void store(uint32_t column, auto at) const {
    at(column) = sums;
    if (column == 0)
      at(attention.headSize) = Floats4{largest, total, 0, 0};
  }

  Floats4 sums = {};
  float largest = kNoScore, total = 0;
};

class DecodeBlock {
public:
  explicit DecodeBlock(const Arguments &arguments)
      : arguments(arguments), split(getBlock() % decoding.splits),
        group(getBlock() / decoding.splits),
        segment(Segment::getOwner(arguments, group / attention.keyHeads)),
        token(segment.getToken(group / attention.keyHeads)),
        keyHead(group % attention.keyHeads), start(segment.getStart()),
        firstKey(getWindowStart(start + token)),
        cachedKeys(start - min(firstKey, start)),
        splits(min(max(cachedKeys / decoding.splitKeys, 1U), decoding.splits)) {
  }

  bool hasWork() const { return split < splits && fitsContext(arguments); }
  void run() const;

private:
  CachedHead getCache() const {
    return {arguments, heads.cacheBuffer, segment, keyHead};
  }
  uint32_t getShareStart(uint32_t share) const {
    return start - cachedKeys + cachedKeys * share / splits;
  }
  bool isLastShare() const { return split == splits - 1; }

  KeyTile getFreshTile() const;
  void prepareHeads(const KeyTile &fresh) const;
  void finish(Team &team) const;

  const Arguments &arguments;
  const uint32_t split, group;
  const Segment segment;
  const uint32_t token, keyHead;
  /// The position of the segment's first token.
  const uint32_t start;
  /// The first key that the token sees, and how many of those precede the call.
  const uint32_t firstKey, cachedKeys;
  /// The blocks of the group that have work.
  const uint32_t splits;
};
} // namespace

static uint32_t locateQuery(uint32_t row, uint32_t column) {
  return getSharedBase() + decoding.queriesOffset +
         (row * attention.headSize + column) * 4;
}

/// Where shared memory has the scale of the fresh key or value of `token`.
static uint32_t locateFreshScale(uint32_t token, bool isValue) {
  return getSharedBase() + decoding.scalesOffset + (2 * token + isValue) * 4;
}

static bool shareVote(bool vote) {
  return shareFirstVote(getSharedBase() + decoding.voteOffset, vote);
}

/// Merges `count` parts in order. `bound` is a constant upper limit of `count`.
/// A batch of parts is loaded before any is used, so that the loads overlap.
static PartQuad mergeParts(uint32_t count, uint32_t bound, auto load) {
  constexpr uint32_t maxBatch = 10;
  const uint32_t batch = min(bound, maxBatch);
  PartQuad merged;
  SL_NO_UNROLL
  for (uint32_t first = 0; first < count; first += batch) {
    PartQuad parts[maxBatch];
    float largest = merged.largest;
    SL_UNROLL
    for (uint32_t at = 0; at < batch; ++at) {
      parts[at] = load(min(first + at, count - 1));
      largest = maxScore(largest, parts[at].largest);
    }
    const float decay = weighScore(merged.largest, largest);
    merged = {merged.sums * decay, largest, merged.total * decay};
    SL_UNROLL
    for (uint32_t at = 0; at < batch; ++at)
      if (first + at < count) {
        const float weight = weighScore(parts[at].largest, largest);
        merged.sums += parts[at].sums * weight;
        merged.total += parts[at].total * weight;
      }
  }
  return merged;
}

/// Shares the quads of the group's rows among the block's threads.
static void forEachGroupQuad(auto visit) {
  const uint32_t quads = attention.headSize / 4;
  SL_NO_UNROLL
  for (uint32_t at = getThread(); at < attention.getGroup() * quads;
       at += TeamsConfig::kThreads)
    visit(at / quads, at % quads * 4);
}

KeyTile DecodeBlock::getFreshTile() const {
  const uint32_t keys = getSharedBase() + decoding.freshOffset,
                 first = max(firstKey, start);
  return {keys, keys + decoding.tokens * attention.getRowBytes(), first,
          start + token + 1 - first};
}

/// A warp takes each query of the group, and each fresh key and value.
void DecodeBlock::prepareHeads(const KeyTile &fresh) const {
  const uint32_t queries = attention.getGroup(),
                 count = queries + (isLastShare() ? 2 * fresh.count : 0);
  SL_NO_UNROLL
  for (uint32_t item = getWarp(); item < count;
       item += TeamsConfig::kThreads / kWarpSize) {
    const bool isQuery = item < queries, isValue = (item - queries) % 2;
    const uint32_t key = (item - queries) / 2, position = fresh.firstKey + key;
    using enum HeadKind;
    const HeadShare head =
        prepareHead(arguments, isQuery ? Query : (isValue ? Value : Key),
                    segment.getRow(isQuery ? token : position - start),
                    isQuery ? keyHead * queries + item : keyHead);
    if (isQuery) {
      forEachHeadColumn([&](uint32_t at, uint32_t column) {
        atShared<float>(locateQuery(item, column)) = head.values[at];
      });
      continue;
    }
    const EncodedHead encoded(head, isValue);
    const uint32_t row =
        (isValue ? fresh.values : fresh.keys) + key * attention.getRowBytes();
    forEachHeadColumn([&](uint32_t at, uint32_t column) {
      if (attention.element.bits == 32)
        atShared<uint32_t>(row + column * 4) = encoded.codes[at];
      else if (attention.element.bits == 16)
        atShared<uint16_t>(row + column * 2) = uint16_t(encoded.codes[at]);
      else
        atShared<uint8_t>(row + column) = uint8_t(encoded.codes[at]);
    });
    if (attention.isScaled() && getLane() == 0)
      atShared<float>(locateFreshScale(position - start, isValue)) =
          encoded.scale;
    if (position == start + token)
      encoded.store(getCache(), position, isValue);
  }
}

/// Merges the teams of a warp, then the warps, and then the blocks.
void DecodeBlock::finish(Team &team) const {
  const uint32_t rows = attention.getGroup(),
                 width = attention.headSize + kPartTail,
                 sharing = teams.lanes * teams.keyTeams,
                 merged = min<uint32_t>(sharing, kWarpSize);
  auto inShared = [&](uint32_t part, uint32_t row) {
    return [=](uint32_t offset) -> decltype(auto) {
      return atShared<Floats4>(getSharedBase() +
                               ((part * rows + row) * width + offset) * 4);
    };
  };
  auto inGlobal = [&](uint32_t part, uint32_t row) {
    float *first =
        getFloats(arguments, getHeadsResultBuffer() + 1) +
        (uint64_t(group * rows + row) * decoding.splits + part) * width;
    return [=](uint32_t offset) -> Floats4 & {
      return *reinterpret_cast<Floats4 *>(first + offset);
    };
  };
  auto storeResult = [&](uint32_t row, uint32_t column, const PartQuad &all) {
    *reinterpret_cast<Floats4 *>(
        getFloats(arguments, getHeadsResultBuffer()) +
        uint64_t(group * rows + row) * attention.headSize + column) =
        all.sums * (1 / addSink(arguments, keyHead * rows + row, all.total,
                                all.largest * getScoreFactor()));
  };

  team.mergeLanes(merged);
  // The parts take the place of the tiles.
  syncThreads();
  Team::forEachRow([&](uint32_t row) {
    Team::forEachQuad([&](uint32_t quad) {
      if (getThread() % merged < teams.lanes && Team::getRow(row) < rows &&
          Team::hasQuad(quad))
        PartQuad{team.sums[row][quad], team.largest[row], team.totals[row]}
            .store(Team::getColumn(quad),
                   inShared(getThread() % sharing / merged, Team::getRow(row)));
    });
  });
  syncThreads();
  forEachGroupQuad([&](uint32_t row, uint32_t column) {
    const PartQuad own =
        mergeParts(sharing / merged, sharing / merged, [&](uint32_t part) {
          return PartQuad::load(column, inShared(part, row));
        });
    if (splits == 1)
      storeResult(row, column, own);
    else
      own.store(column, inGlobal(split, row));
  });

  if (splits == 1 ||
      !arriveLast(arguments, group, splits, getThread() == 0, shareVote))
    return;
  forEachGroupQuad([&](uint32_t row, uint32_t column) {
    storeResult(row, column,
                mergeParts(splits, decoding.splits, [&](uint32_t part) {
                  return PartQuad::load(column, inGlobal(part, row));
                }));
  });
}

void DecodeBlock::run() const {
  TileStream stream(getCache(), getShareStart(split), getShareStart(split + 1));
  const KeyTile fresh = getFreshTile();
  prepareHeads(fresh);
  syncThreads();
  Team team([](uint32_t row, uint32_t column) -> Floats4 {
    return atShared<Floats4>(
        locateQuery(min(row, attention.getGroup() - 1), column));
  });
  auto getScale = [&](uint32_t key, bool isValue) -> float {
    if (key < start)
      return getCache().getScale(key, isValue);
    return atShared<float>(locateFreshScale(key - start, isValue));
  };
  SL_NO_UNROLL
  for (uint32_t index = 0; index < stream.countTiles() + isLastShare(); ++index)
    team.attend(
        index < stream.countTiles() ? stream.take(index) : fresh,
        [](uint32_t, uint32_t) { return true; }, getScale);
  finish(team);
}

/// The last buffers are the cache, the result and the parts.
extern "C" void slDecodeAttention(const Arguments &arguments) {
  if (const DecodeBlock block(arguments); block.hasWork())
    block.run();
}
