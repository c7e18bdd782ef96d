//===- Cache.h - Sequences and their KV cache -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The cache is every key and then every value, each `[slots, key heads, size]`.
// An 8-bit cache has one f32 scale for each of those rows.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_CACHE_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_CACHE_H

#include "AttentionConfig.h"
#include "Elements.h"
#include "abi/CallTable.h"

namespace scaleloom::gpu {

SL_CONFIG(AttentionShape, attention);

/// Whether the call's tokens fit the context. The host checks this too, but
/// cannot when a captured graph is replayed.
inline bool fitsContext(const Arguments &arguments) {
  return attention.isPaged ||
         arguments.status->position + arguments.extent <= attention.context;
}

inline float *getFloats(const Arguments &arguments, int buffer) {
  return reinterpret_cast<float *>(arguments.buffers[buffer]);
}

/// A call's tokens of one sequence. Unless the cache is paged there is just
/// one, and all of this folds to its position.
class Segment {
public:
  static uint32_t countAll(const Arguments &arguments) {
    return attention.isPaged ? getTable(arguments).numSegments : 1;
  }
  static Segment get(const Arguments &arguments, uint32_t number) {
    return attention.isPaged
               ? Segment(arguments, getTable(arguments).getSegments()[number])
               : Segment(arguments);
  }
  static Segment getOwner(const Arguments &arguments, uint32_t row) {
    return attention.isPaged
               ? Segment(arguments, getTable(arguments).getOwner(int32_t(row)))
               : Segment(arguments);
  }

  uint32_t getSequence() const { return stored.sequence; }
  /// The position of its first token.
  uint32_t getStart() const { return stored.position; }
  uint32_t getCount() const { return stored.count; }
  uint32_t getRow(uint32_t token) const {
    return attention.isPaged ? stored.getRow(int32_t(token)) : token;
  }
  uint32_t getToken(uint32_t row) const {
    return attention.isPaged ? stored.getToken(int32_t(row)) : row;
  }
  uint32_t getPosition(uint32_t row) const {
    return getStart() + getToken(row);
  }

  /// Where the cache has the token at `position`.
  uint32_t getSlot(uint32_t position) const {
    constexpr uint32_t size = plan::kPageTokens;
    return attention.isPaged ? pages[position / size] * size + position % size
                             : position;
  }

private:
  explicit Segment(const Arguments &arguments)
      : stored{0, arguments.status->position, int32_t(arguments.extent), 0, 0,
               0} {}
  Segment(const Arguments &arguments, const plan::Segment &stored)
      : stored(stored),
        pages(getTable(arguments).getPages(stored, attention.pool)) {}

  static const plan::CallTable &getTable(const Arguments &arguments) {
    return *reinterpret_cast<const plan::CallTable *>(arguments.status + 1);
  }

  plan::Segment stored;
  const int32_t *pages = nullptr;
};

/// One key head's share of a sequence's cache.
class CachedHead {
public:
  CachedHead(const Arguments &arguments, int buffer, const Segment &segment,
             uint32_t keyHead)
      : segment(segment),
        first(arguments.buffers[buffer] + keyHead * attention.getRowBytes()),
        scales(attention.isScaled() ? getFloats(arguments, buffer + 1) + keyHead
                                    : nullptr) {}

  /// From one slot to the next.
  static uint32_t getStride() {
    return attention.keyHeads * attention.getRowBytes();
  }

  uint8_t *locate(uint32_t position, bool isValue) const {
    const uint64_t stride = getStride();
    return first + segment.getSlot(position) * stride +
           isValue * attention.slots * stride;
  }
  /// The address of `byte` in the row of `position + ahead`. Without pages,
  /// only a 32-bit offset then differs from lane to lane.
  uint8_t *locate(uint32_t position, uint32_t ahead, bool isValue,
                  uint32_t byte) const {
    return attention.isPaged ? locate(position + ahead, isValue) + byte
                             : locate(position, isValue) +
                                   uint32_t(ahead * getStride() + byte);
  }

  float &getScale(uint32_t position, bool isValue) const {
    return scales[(segment.getSlot(position) +
                   uint64_t(isValue) * attention.slots) *
                  attention.keyHeads];
  }
  float load(uint32_t position, bool isValue, uint32_t column) const {
    const float code = decode(attention.element,
                              uint32_t(loadCode(locate(position, isValue),
                                                attention.element, column)));
    return attention.isScaled() ? code * getScale(position, isValue) : code;
  }

private:
  Segment segment;
  uint8_t *first;
  float *scales;
};

//===----------------------------------------------------------------------===//
// A warp for one head
//===----------------------------------------------------------------------===//

inline constexpr int kMaxColumnsPerLane =
    AttentionShape::kMaxHeadSize / kWarpSize;

/// Calls `visit(index, column)` for this lane's columns of a head.
inline void forEachHeadColumn(auto visit) {
  SL_UNROLL
  for (uint32_t at = 0; at < divideCeil(attention.headSize, kWarpSize); ++at)
    if (at * kWarpSize + getLane() < attention.headSize)
      visit(at, at * kWarpSize + getLane());
}

/// A lane's share of a head.
struct HeadShare {
  float values[kMaxColumnsPerLane] = {};
};

/// A key or a value, as the cache holds it. A whole warp makes it.
class EncodedHead {
public:
  EncodedHead(const HeadShare &head, bool isValue)
      : scale(attention.isScaled() ? chooseScale(head, isValue) : 1) {
    const float divisor = scale > 0 ? scale : 1;
    forEachHeadColumn([&](uint32_t at, uint32_t) {
      const float value = head.values[at];
      codes[at] =
          attention.element.bits == 32 ? toBits(value)
          : attention.isScaled()
              ? encode(attention.element, value / divisor, /*saturates=*/true)
              : encode(attention.element, value);
    });
  }

  void store(const CachedHead &cache, uint32_t position, bool isValue) const {
    forEachHeadColumn([&](uint32_t at, uint32_t column) {
      storeCodes(cache.locate(position, isValue), attention.element, column,
                 codes[at]);
    });
    if (attention.isScaled() && getLane() == 0)
      cache.getScale(position, isValue) = scale;
  }

  float scale;
  uint32_t codes[kMaxColumnsPerLane] = {};

private:
  /// The scale of an 8-bit key or value, or NaN if an element is not finite.
  static float chooseScale(const HeadShare &head, bool isValue) {
    uint32_t bits = 0;
    forEachHeadColumn([&](uint32_t at, uint32_t) {
      bits = max(bits, toBits(head.values[at]) & 0x7FFFFFFF);
    });
    bits = reduceLanes(bits, kWarpSize, max<uint32_t>);
    const float given = isValue ? attention.valueScale : attention.keyScale;
    return bits >= 0x7F800000 ? __builtin_nanf("")
           : given != 0       ? given
                              : toFloat(bits) / attention.element.largest;
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_CACHE_H
