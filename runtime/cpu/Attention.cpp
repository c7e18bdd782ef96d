//===- Attention.cpp - Grouped causal attention over a cache --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A row is one head of one token. The rows of a key head and a sequence go
// through the kernel in tiles, so a group of heads reads its cache once.
//
// The kernel takes a span of keys at a time, and the spans' results are merged
// in order, as in FlashAttention. When there are too few tiles for the threads,
// each span is a task of its own. The bits are the same either way.
//
//===----------------------------------------------------------------------===//

#include "cpu/Attention.h"

#include <cmath>

using namespace scaleloom;
using namespace scaleloom::cpu;

static constexpr int64_t kPanel = PanelLayout::kRows;
/// Multiply-adds below which a task is not worth another thread.
static constexpr int64_t kMinTaskWork = 1 << 15;

/// A tile's spans become separate tasks only in a call with at most this many
/// tokens, and with fewer than `kTilesPerThread` tiles for each thread.
static constexpr int64_t kMaxSplitTokens = 4;
static constexpr int64_t kTilesPerThread = 4;

/// The most spans that a tile of a call with few tokens can reach.
static int64_t countSpans(const AttentionShape &shape) {
  return divideCeil(std::min(shape.window, shape.context) + kMaxSplitTokens,
                    kKeySpan) +
         1;
}

/// The shared scratch holds `starts`, and then each span's results when tiles
/// are split. Each thread holds the four Buffers.
ScratchSize AttentionShape::getScratchSize(int64_t maxTokens) const {
  const int64_t stride = AttentionTile::getResultsStride(headSize),
                splitRows = std::min(maxTokens, kMaxSplitTokens) * heads;
  return {roundUp((maxTokens + 1) * int64_t(sizeof(int64_t)),
                  PanelLayout::kAlignment) +
              splitRows * countSpans(*this) * stride * int64_t(sizeof(float)),
          kMaxAttentionRows * (AttentionTile::kScoresStride + 3 * stride) *
              int64_t(sizeof(float))};
}

namespace {
/// Some rows of one key head and one segment.
struct RowTile {
  const plan::Segment &segment;
  int64_t keyHead, firstRow, rows;
};

class AttentionRunner {
public:
  AttentionRunner(const AttentionShape &shape, const AttentionCall &call,
                  const Workspace &workspace)
      : shape(shape), call(call), workspace(workspace),
        width(AttentionTile::getWidth(shape.headSize)),
        stride(AttentionTile::getResultsStride(shape.headSize)),
        group(shape.heads / shape.keyHeads),
        tileRows(workspace.kernels.attentionRows),
        starts(reinterpret_cast<int64_t *>(workspace.shared),
               call.segments.size() + 1) {}

  void run() const;

private:
  /// A thread's scratch buffers, each of `kMaxAttentionRows` rows. `Part` has
  /// one span's results, and `Merged` those of all spans so far.
  enum Buffer : uint8_t { Queries, Merged, Part, Scores };
  float *getBuffer(int thread, Buffer buffer) const {
    return reinterpret_cast<float *>(workspace.getPrivate(thread)) +
           int(buffer) * kMaxAttentionRows * stride;
  }

  RowTile getTile(int64_t index) const;
  /// Where a row is in the queries, and likewise in the results.
  int64_t getOffset(const RowTile &tile, int64_t row) const {
    row += tile.firstRow;
    return (tile.segment.getRow(int32_t(row / group)) * shape.heads +
            tile.keyHead * group + row % group) *
           shape.headSize;
  }
  KeyRange getKeys(const RowTile &tile, int64_t row) const {
    const int64_t end =
        tile.segment.position + (tile.firstRow + row) / group + 1;
    return {std::max<int64_t>(end - shape.window, 0), end};
  }
  /// The first span that any row sees, and the one after the last.
  std::pair<int64_t, int64_t> getSpans(const RowTile &tile) const {
    return {getKeys(tile, 0).begin / kKeySpan,
            divideCeil(getKeys(tile, tile.rows - 1).end, kKeySpan)};
  }

  CachedHead getCache(const plan::Segment &segment, int64_t keyHead) const;
  void appendToCache(const plan::Segment &segment, int64_t keyHead) const;
  void gatherQueries(const RowTile &tile, int thread) const;
  void attend(const RowTile &tile, int64_t span, int thread,
              float *results) const;
  void merge(const RowTile &tile, float *merged, const float *part) const;
  void finish(const RowTile &tile, const float *merged) const;
  void runTiles(int64_t count, int64_t step, bool appends) const;
  void runSpans(int64_t count, int64_t tokens, int64_t spans) const;

  const AttentionShape &shape;
  const AttentionCall &call;
  const Workspace &workspace;
  const int64_t width, stride, group, tileRows;
  /// The first tile of each segment, among those of one key head.
  const std::span<int64_t> starts;
};
} // namespace

RowTile AttentionRunner::getTile(int64_t index) const {
  const int64_t tiles = starts.back();
  const auto start = std::ranges::upper_bound(starts, index % tiles) - 1;
  const plan::Segment &segment = call.segments[start - starts.begin()];
  const int64_t firstRow = (index % tiles - *start) * tileRows;
  return {segment, index / tiles, firstRow,
          std::min(tileRows, segment.count * group - firstRow)};
}

CachedHead AttentionRunner::getCache(const plan::Segment &segment,
                                     int64_t keyHead) const {
  const int64_t pages = shape.pages ? shape.pages
                                    : divideCeil(shape.context, kPanel),
                columnBytes = kPanel * getStorageBytes(shape.element),
                keyBytes = (shape.pages ? width : shape.headSize) * columnBytes,
                pageBytes = keyBytes + width * columnBytes;
  return {shape.element,
          call.cache + keyHead * pages * pageBytes,
          call.scales ? call.scales + keyHead * pages * 2 * kPanel : nullptr,
          call.table ? call.table->getPages(segment, shape.pool) : nullptr,
          pageBytes,
          keyBytes};
}

void AttentionRunner::appendToCache(const plan::Segment &segment,
                                    int64_t keyHead) const {
  const CachedHead cache = getCache(segment, keyHead);
  const auto size = size_t(shape.headSize);
  for (int32_t token = 0; token < segment.count; ++token) {
    const int64_t from =
        (segment.getRow(token) * shape.keyHeads + keyHead) * shape.headSize;
    storeInCache(cache, segment.position + token, /*isValue=*/false,
                 {call.keys + from, size}, shape.keyScale);
    storeInCache(cache, segment.position + token, /*isValue=*/true,
                 {call.values + from, size}, shape.valueScale);
  }
}

void AttentionRunner::gatherQueries(const RowTile &tile, int thread) const {
  float *queries = getBuffer(thread, Queries);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const float *query = call.queries + getOffset(tile, row);
    for (int64_t column = 0; column < shape.headSize; ++column)
      queries[column * kMaxAttentionRows + row] = query[column];
  }
}

void AttentionRunner::attend(const RowTile &tile, int64_t span, int thread,
                             float *results) const {
  auto clip = [&](int64_t key) {
    return std::clamp(key, span * kKeySpan, (span + 1) * kKeySpan);
  };
  std::array<KeyRange, kMaxAttentionRows> ranges;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const KeyRange keys = getKeys(tile, row);
    ranges[row] = {clip(keys.begin), clip(keys.end)};
  }
  workspace.kernels.attend({.ranges = std::span(ranges).first(tile.rows),
                            .headSize = shape.headSize,
                            .scale = shape.scale,
                            .queries = getBuffer(thread, Queries),
                            .cache = getCache(tile.segment, tile.keyHead),
                            .scores = getBuffer(thread, Scores),
                            .results = results});
}

/// Adds one span's results to `merged`. The side with the smaller maximum score
/// is rescaled to the other's. A side that saw no keys adds nothing.
void AttentionRunner::merge(const RowTile &tile, float *merged,
                            const float *part) const {
  for (int64_t row = 0; row < tile.rows;
       ++row, merged += stride, part += stride) {
    const bool isPartLarger = part[width] > merged[width];
    const float *larger = isPartLarger ? part : merged,
                *smaller = isPartLarger ? merged : part;
    const float exponent = (smaller[width] - larger[width]) * shape.scale,
                factor = exponent < kLeastExponent ? 0 : std::exp(exponent);
    for (int64_t column = 0; column < width; ++column)
      merged[column] = larger[column] + factor * smaller[column];
    merged[width + 1] = larger[width + 1] + factor * smaller[width + 1];
    merged[width] = larger[width];
  }
}

void AttentionRunner::finish(const RowTile &tile, const float *merged) const {
  for (int64_t row = 0; row < tile.rows; ++row, merged += stride) {
    float total = merged[width + 1];
    // A sink is a score that is not scaled, and has no value.
    if (call.sinks)
      total += std::exp(
          call.sinks[tile.keyHead * group + (tile.firstRow + row) % group] -
          merged[width] * shape.scale);
    float *result = call.results + getOffset(tile, row);
    for (int64_t column = 0, size = shape.headSize; column < size; ++column)
      result[column] = merged[column] / total;
  }
}

/// Each task takes `step` whole tiles of the `count`. If `appends`, it first
/// stores each tile's new keys and values.
void AttentionRunner::runTiles(int64_t count, int64_t step,
                               bool appends) const {
  workspace.pool.forEach(divideCeil(count, step), [&](int64_t task,
                                                      int thread) {
    float *merged = getBuffer(thread, Merged), *part = getBuffer(thread, Part);
    for (int64_t index = task * step;
         index < std::min(count, (task + 1) * step); ++index) {
      const RowTile tile = getTile(index);
      if (appends)
        appendToCache(tile.segment, tile.keyHead);
      gatherQueries(tile, thread);
      const auto [first, end] = getSpans(tile);
      attend(tile, first, thread, merged);
      for (int64_t span = first + 1; span < end; ++span) {
        attend(tile, span, thread, part);
        merge(tile, merged, part);
      }
      finish(tile, merged);
    }
  });
}

/// Each task takes one span of one tile. The calling thread then merges them.
void AttentionRunner::runSpans(int64_t count, int64_t tokens,
                               int64_t spans) const {
  auto *parts = reinterpret_cast<float *>(
      workspace.shared +
      roundUp(int64_t(starts.size_bytes()), PanelLayout::kAlignment));
  auto getPart = [&](const RowTile &tile, int64_t index) {
    int64_t token = (index * shape.keyHeads + tile.keyHead) * tokens;
    for (const plan::Segment *other = call.segments.data();
         other != &tile.segment; ++other)
      token += other->count;
    return parts + (token * group + tile.firstRow) * stride;
  };
  workspace.pool.forEachInRuns(count * spans, [&](int64_t task, int thread) {
    const RowTile tile = getTile(task / spans);
    const auto [first, end] = getSpans(tile);
    if (first + task % spans >= end)
      return;
    gatherQueries(tile, thread);
    attend(tile, first + task % spans, thread, getPart(tile, task % spans));
  });
  for (int64_t index = 0; index < count; ++index) {
    const RowTile tile = getTile(index);
    const auto [first, end] = getSpans(tile);
    for (int64_t span = 1; span < end - first; ++span)
      merge(tile, getPart(tile, 0), getPart(tile, span));
    finish(tile, getPart(tile, 0));
  }
}

void AttentionRunner::run() const {
  int64_t tokens = 0, work = 0, spans = 0, mostRows = 0;
  starts[0] = 0;
  for (size_t index = 0; index < call.segments.size(); ++index) {
    const plan::Segment &segment = call.segments[index];
    const int64_t rows = segment.count * group;
    starts[index + 1] = starts[index] + divideCeil(rows, tileRows);
    if (rows == 0)
      continue;
    tokens += segment.count;
    mostRows = std::max(mostRows, rows);
    work += 2 * rows * shape.headSize *
            std::min<int64_t>(segment.position + segment.count, shape.window);
    const auto [first, end] = getSpans({segment, 0, 0, rows});
    spans = std::max(spans, end - first);
  }
  if (tokens == 0)
    return;

  const int64_t count = shape.keyHeads * starts.back(),
                threads = workspace.pool.getNumThreads();
  const bool splitsTiles = spans > 1 && threads > 1 &&
                           tokens <= kMaxSplitTokens &&
                           count < kTilesPerThread * threads;
  // In decoding, one task alone reads a head's new keys. It can then store them
  // too, and the threads need no barrier between storing and attending.
  const bool tasksAppend = !splitsTiles && mostRows <= tileRows;
  if (!tasksAppend)
    workspace.forEachRowRange(
        shape.keyHeads, 8 * tokens * shape.headSize,
        [&](int64_t begin, int64_t end, int) {
          for (int64_t keyHead = begin; keyHead < end; ++keyHead)
            for (const plan::Segment &segment : call.segments)
              appendToCache(segment, keyHead);
        });
  if (splitsTiles)
    runSpans(count, tokens, spans);
  else
    runTiles(count, divideCeil(kMinTaskWork, divideCeil(work, starts.back())),
             tasksAppend);
}

void cpu::runAttention(const AttentionShape &shape, const AttentionCall &call,
                       const Workspace &workspace) {
  AttentionRunner(shape, call, workspace).run();
}
