//===- Vector.h - Helpers over the vector layer ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each kernel is written once, as a template over a vector layer V. V gives
// the types F32, I32, U32, I16, U16 and U8, all of one size, and the operations
// that the compiler's vector extensions lack. `generic/Portable.cpp` is the
// plainest V and documents them. A 32-bit lane belongs to one row of a panel.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_VECTOR_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_VECTOR_H

#include "cpu/Kernels.h"

#include <algorithm>
#include <bit>
#include <cstring>

#define SL_INLINE inline __attribute__((always_inline))
#define SL_UNROLL _Pragma("GCC unroll 32")
#define SL_ROLLED _Pragma("GCC unroll 1")

namespace scaleloom::cpu {

inline constexpr int kLanesPerPanel = PanelLayout::kRows;
inline constexpr int kCacheLine = 64;
inline constexpr int kSuperBlockColumns = Format::kSuperBlockColumns;

/// The height of the next tile, with `left` rows to go. The last two tiles are
/// nearly equal, because a short tile has too few sums to hide their latency.
SL_INLINE int64_t getTileRows(int64_t left, int64_t most) {
  return left > 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

/// Prefetches `Slice::next`, spread evenly over the kernel's `steps` steps.
class Lookahead {
public:
  SL_INLINE Lookahead(const Slice &slice, int64_t steps)
      : address(slice.next), bytes(divideCeil(slice.nextBytes, steps)),
        apart(slice.isNextWhole ? bytes : slice.panelBytes),
        advance(slice.isNextWhole ? bytes * slice.panels : bytes),
        isNear(slice.isNextNear) {}

  template <int Panels> SL_INLINE void step() {
    SL_UNROLL
    for (int panel = 0; panel < Panels; ++panel) {
      int64_t offset = 0;
      SL_ROLLED
      do
        prefetch(address + panel * apart + offset);
      while ((offset += kCacheLine) < bytes);
    }
    address += advance;
  }
  /// Like `step` with no loop, for a step that reads `Bytes` of packed codes.
  /// One more line allows for their scales.
  template <int Bytes> SL_INLINE void stream() {
    isNear ? prefetchLines<1, Bytes>() : prefetchLines<2, Bytes>();
    address += advance;
  }
  SL_INLINE void skip(int64_t steps) { address += steps * advance; }

private:
  template <int Level, int Bytes> SL_INLINE void prefetchLines() const {
    SL_UNROLL
    for (int offset = 0; offset < Bytes + kCacheLine; offset += kCacheLine)
      prefetch<Level>(address + offset);
  }

  uintptr_t address;
  int64_t bytes, apart, advance;
  bool isNear;
};

template <typename V> struct VectorHelpers {
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using U32 = typename V::U32;

  static constexpr int kBytes = sizeof(F32);
  static constexpr int kLanes = kBytes / sizeof(float);
  /// How many vectors span a panel's 16 rows. Each is called a part.
  static constexpr int kParts = kLanesPerPanel / kLanes;

  template <typename T> static SL_INLINE T load(const void *address) {
    T value;
    std::memcpy(&value, address, sizeof value);
    return value;
  }
  template <typename T> static SL_INLINE void store(void *address, T value) {
    std::memcpy(address, &value, sizeof value);
  }
  static SL_INLINE I32 splatWord(const void *address) {
    return I32{} + load<int32_t>(address);
  }
  static SL_INLINE F32 splatFloat(const void *address) {
    return F32(splatWord(address));
  }
  static SL_INLINE F32 toFloat(I32 value) {
    return __builtin_convertvector(value, F32);
  }

  /// Word `index` of an array that is a whole number of 16 bytes. Where a
  /// multiply can name a lane, four of these share one load.
  static SL_INLINE I32 splatWord(const void *words, int index) {
    const auto *bytes = static_cast<const uint8_t *>(words);
    if constexpr (V::kMultipliesByLane)
      return I32{} + V::loadLanes(bytes + index / 4 * 16)[index % 4];
    else
      return splatWord(bytes + index * 4);
  }

  /// Columns `4 * quad` to `4 * quad + 3` of 4-bit codes, as the bytes of each
  /// lane.
  static SL_INLINE I32 loadNibbleQuad(const uint8_t *codes, int quad,
                                      int part) {
    auto pairs =
        load<typename V::U8>(codes + quad / 2 * kCacheLine + part * kBytes);
    return I32(quad % 2 ? pairs >> 4 : pairs & 0x0F);
  }
  /// Like `loadNibbleQuad`, for the 16 columns of 6-bit codes at `group`.
  static SL_INLINE I32 loadSixBitQuad(const uint8_t *group, int quad,
                                      int part) {
    U32 low = load<U32>(group + quad / 2 * kCacheLine + part * kBytes);
    U32 high = load<U32>(group + 2 * kCacheLine + part * kBytes);
    high = quad < 2 ? high << (4 - 2 * quad) : high >> (2 * quad - 4);
    return I32((low >> (quad % 2 * 4) & 0x0F0F0F0F) | (high & 0x30303030));
  }

  static SL_INLINE I32 loadByteQuad(const uint8_t *codes, int quad, int part) {
    return load<I32>(codes + quad * kCacheLine + part * kBytes);
  }

  /// XORing these into 8-bit codes, then adding the bias, gives `code - zero`.
  static int32_t getSignFlips(const DotRecipe &recipe) {
    return recipe.element == ElementType::U8 ? int32_t(0x80808080) : 0;
  }
  static int16_t getByteBias(const DotRecipe &recipe) {
    return int16_t((recipe.element == ElementType::U8 ? 128 : 0) - recipe.zero);
  }

  /// `loadFloats` returns values divided by this.
  static constexpr float getShortfall(ElementType type) {
    return type == ElementType::E4M3 ? 256 : 1;
  }

  /// One vector from a dense run of floats. E4M3 and E8M0 misread their NaN,
  /// and E8M0 its smallest value: see Range.h.
  template <ElementType Type>
  static SL_INLINE F32 loadFloats(const uint8_t *data, int64_t index) {
    if constexpr (Type == ElementType::F32)
      return load<F32>(data + 4 * index);
    else if constexpr (Type == ElementType::BF16)
      return F32(V::loadU16(data + 2 * index) << 16);
    else if constexpr (Type == ElementType::F16)
      return V::loadF16(data + 2 * index);
    else if constexpr (Type == ElementType::E8M0)
      return F32(V::loadU8(data + index) << 23);
    else if constexpr (Type == ElementType::U8)
      return toFloat(I32(V::loadU8(data + index)));
    else if constexpr (Type == ElementType::I8)
      return toFloat(I32(V::loadU8(data + index) << 24) >> 24);
    else if constexpr (Type == ElementType::E5M2)
      return V::loadE5M2(data + index);
    else
      return V::loadE4M3Over256(data + index);
  }

  /// Decodes one level's scales for every `step` columns of the slice. The
  /// first level writes `out`, and later levels multiply into it.
  template <ElementType Type, bool IsFirst>
  static void decodeFieldAs(const Slice &slice, const DotRecipe::Field &field,
                            int step, float factor, float *out) {
    const uint8_t *scales = slice.panel + field.start;
    const int64_t blockColumns = field.blockColumns,
                  end = slice.begin + slice.length;
    factor *= getShortfall(Type);
    auto decode = [&](int64_t block,
                      int64_t count) __attribute__((always_inline)) {
      F32 values[kParts];
      SL_UNROLL
      for (int part = 0; part < kParts; ++part)
        values[part] =
            factor *
            loadFloats<Type>(scales, block * kLanesPerPanel + part * kLanes);
      for (; count > 0; --count) {
        SL_UNROLL
        for (int part = 0; part < kParts; ++part, out += kLanes)
          store(out, IsFirst ? values[part] : values[part] * load<F32>(out));
      }
    };
    // Steps are powers of two.
    const int shift = std::countr_zero(unsigned(step));
    int64_t block = slice.begin / blockColumns, k = slice.begin;
    if (blockColumns == step)
      for (const int64_t whole = std::min(end, field.numBlocks * step);
           k < whole; k += step)
        decode(block++, 1);
    // Padding takes the last block's scale.
    for (const int64_t lastBlock = field.numBlocks - 1; k < end; ++block) {
      const int64_t count =
          (std::min(end, (block + 1) * blockColumns) - k + step - 1) >> shift;
      decode(std::min(block, lastBlock), count);
      k += count * step;
    }
  }

  template <bool IsFirst> static auto selectFieldDecoder(ElementType type) {
    using enum ElementType;
    switch (type) {
    case E8M0:
      return decodeFieldAs<E8M0, IsFirst>;
    case E4M3:
      return decodeFieldAs<E4M3, IsFirst>;
    case E5M2:
      return decodeFieldAs<E5M2, IsFirst>;
    case F16:
      return decodeFieldAs<F16, IsFirst>;
    case BF16:
      return decodeFieldAs<BF16, IsFirst>;
    case I8:
      return decodeFieldAs<I8, IsFirst>;
    case U8:
      return decodeFieldAs<U8, IsFirst>;
    default:
      return decodeFieldAs<ElementType::F32, IsFirst>;
    }
  }

  /// Decodes a K-quant's two levels in one pass: a byte for each step, times an
  /// f16 for each super-block.
  template <ElementType Type>
  static void decodeSuperBlocks(const Slice &slice,
                                const DotRecipe::Fields &fields, int step,
                                float factor, float *out) {
    const int shift = std::countr_zero(unsigned(step));
    const uint8_t *fine = slice.panel + fields.items[0].start,
                  *coarse = slice.panel + fields.items[1].start;
    const int64_t end = (slice.begin + slice.length) >> shift,
                  perBlock = kSuperBlockColumns >> shift;
    for (int64_t index = slice.begin >> shift,
                 block = slice.begin / kSuperBlockColumns;
         index < end; ++block) {
      F32 shared[kParts];
      SL_UNROLL
      for (int part = 0; part < kParts; ++part)
        shared[part] =
            factor * loadFloats<ElementType::F16>(
                         coarse, block * kLanesPerPanel + part * kLanes);
      SL_ROLLED
      for (const int64_t stop = std::min(end, (block + 1) * perBlock);
           index < stop; ++index) {
        SL_UNROLL
        for (int part = 0; part < kParts; ++part, out += kLanes)
          store(out,
                shared[part] * loadFloats<Type>(fine, index * kLanesPerPanel +
                                                          part * kLanes));
      }
    }
  }

  /// For every `step` columns of the slice, writes each of the 16 rows' scales:
  /// the product of all `fields` and of `factor`.
  static void decodeScales(const Slice &slice, const DotRecipe::Fields &fields,
                           int step, float factor, float *out) {
    if (fields.size == 0) {
      std::fill_n(out, divideCeil(slice.length, step) * kLanesPerPanel, factor);
      return;
    }
    if (const DotRecipe::Field &fine = fields.items[0],
        &coarse = fields.items[1];
        fields.size == 2 && fine.blockColumns == step &&
        coarse.type == ElementType::F16 &&
        coarse.blockColumns == kSuperBlockColumns) {
      if (fine.type == ElementType::U8)
        return decodeSuperBlocks<ElementType::U8>(slice, fields, step, factor,
                                                  out);
      if (fine.type == ElementType::I8)
        return decodeSuperBlocks<ElementType::I8>(slice, fields, step, factor,
                                                  out);
    }
    selectFieldDecoder<true>(fields.items[0].type)(slice, fields.items[0], step,
                                                   factor, out);
    for (const DotRecipe::Field &field : fields.get().subspan(1))
      selectFieldDecoder<false>(field.type)(slice, field, step, 1, out);
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_VECTOR_H
