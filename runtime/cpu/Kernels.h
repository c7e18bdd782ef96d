//===- Kernels.h - What each instruction set provides ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_H

#include "cpu/CachedHead.h"
#include "scaleloom/Layout/DotKernel.h"
#include "scaleloom/Layout/PanelLayout.h"
#include "scaleloom/Layout/Quantize.h"

#include <type_traits>

namespace scaleloom::cpu {

/// `(code - zero) / unit` for each 4-bit code; zeros for wider formats.
std::array<int8_t, 16> getNibbleValues(const Format &format);

/// The low bytes, and then the high bytes, of FP8's 128 magnitudes as bf16.
const uint8_t *getBf16Bytes(ElementType element);

/// The optional multiplies of an instruction set. All can multiply bytes, i16
/// and f32.
struct KernelTraits {
  /// Byte products are summed in i32, so weights may take the whole byte.
  bool sumsByteQuads = false;
  /// Whether a byte product takes signed weights. Activations are always
  /// signed.
  bool hasSignedWeights = false;
  bool sumsBf16Pairs = false;
};

/// The type that a kernel multiplies: i8, i16, bf16 or f32. Activations are
/// staged as it, and weights are decoded to it.
enum class Method : uint8_t { Bytes, Words, Bf16, Floats };

/// When a kernel applies the scales. Every Method but Floats sums a *segment*
/// of 16 or 32 columns, over which no scale changes, before it scales the sum.
enum class Scaling : uint8_t {
  /// No scale varies along K, so the sums never leave i32.
  None,
  EachSegment,
  /// For K-quants: each segment is scaled only by its one-byte scale. The f16
  /// scale and the activations' scale are applied once for each super-block.
  SuperBlocks
};

/// How to compute a dot. It depends only on the formats, K and the instruction
/// set.
struct DotRecipe {
  DotRecipe(DotKernel routed, const Format &lhs, const Format &rhs, int64_t k,
            KernelTraits traits);

  KernelTraits traits;
  Method method;
  /// The columns of a segment, or 8 for Floats. K is padded to a multiple of
  /// it.
  int segment;
  Scaling scaling;
  /// How much of K one Slice covers.
  int64_t sliceColumns;

  /// The rest describes the weights.
  ElementType element;
  int32_t zero;
  double unit;
  std::array<int8_t, 16> nibbleValues = {};
  /// FP6's magnitudes as bits 20 to 26 of an f32, once they are scaled so that
  /// the smallest is f32's smallest normal value.
  std::array<int8_t, 32> normalizedFp6 = {};
  /// Added to a weight's value, it gives the byte that is multiplied.
  int codeOffset = 0;
  int codeBits;

  /// One level of scales within a panel.
  struct Field {
    ElementType type;
    int64_t start, blockColumns, numBlocks;
  };
  /// Held in place, as a call allocates nothing.
  struct Fields {
    std::span<const Field> get() const { return std::span(items).first(size); }
    std::array<Field, Format::kMaxLevels> items = {};
    size_t size = 0;
  };
  /// The levels that multiply the codes, and those of the offset.
  Fields scales, offsets;
  /// The offset is constant over this many columns. 0 if there is none, or if
  /// it is rounded with each weight.
  int offsetColumns = 0;
  std::optional<ElementType> rounding;
};

/// The most of K that each kernel decodes into the L1 cache at a time.
constexpr int getMaxSliceColumns(Method method) {
  return method == Method::Bytes ? 1024 : method == Method::Floats ? 256 : 512;
}

/// One segment of one row of activations. As Words, each four values stand in
/// the order 0, 2, 1, 3.
template <Method Kind, int Length> struct Segment {
  using Value = std::conditional_t<Kind == Method::Bytes, int8_t, int16_t>;

  Value values[Length];
  /// Bytes only: the initial value of the segment's sum, which cancels
  /// `codeOffset`. It is one i32, or two i16 for BytePairs. For 6-bit codes
  /// each i16 starts one lower, so that a sum of 2^15 fits. An i32 sum with
  /// Scaling::None has the whole row's value in its first segment.
  uint32_t start;
  float scale;
};

/// Prefetches a line into the L1 or the L2 cache. The address need not be
/// valid.
template <int Level = 2>
[[gnu::always_inline]] inline void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void *>(address), 0, 4 - Level);
}

/// One call of a kernel, over a part of K:
///
/// `sums[rows x 16 panels] += lhs[rows x length] . panels[16 panels x length]`.
struct Slice {
  /// This slice, narrowed to one of its panels.
  Slice getPanel(int index) const {
    Slice one = *this;
    one.panels = 1;
    one.codes += index * panelBytes;
    one.panel += index * panelBytes;
    one.next += index * (isNextWhole ? nextBytes : panelBytes);
    one.secondScales += index * PanelLayout::kRows;
    one.sums = static_cast<float *>(sums) + index * PanelLayout::kRows;
    return one;
  }

  const DotRecipe *recipe;
  /// The columns of K to sum. `length` is a whole number of segments.
  int64_t begin, length;

  /// The first panel's first code in the slice, and that panel's start.
  const uint8_t *codes;
  const uint8_t *panel;
  /// 1, or as many as SliceKernel::countPanels asks for.
  int panels;
  int64_t panelBytes;
  /// Rounded formats only: the second level's scale for each lane.
  const float *secondScales;

  /// The first row's Segment or float at `begin`. The stride is in bytes.
  const uint8_t *lhs;
  int64_t lhsStride, rows;
  /// With an offset: the first row's sum over each `offsetColumns` from
  /// `begin`.
  const uint8_t *lhsTotals;

  /// f32, or i32 with Scaling::None. The stride is in elements.
  void *sums;
  int64_t sumsStride;

  /// The weights to prefetch, `nextBytes` for each panel; the addresses need
  /// not be valid. They are contiguous if `isNextWhole`, and otherwise
  /// `panelBytes` apart.
  uintptr_t next;
  int64_t nextBytes;
  bool isNextWhole;
  /// Whether to prefetch them into the L1 cache rather than the L2.
  bool isNextNear;
};

/// One row to quantize, by a rule that divides by the scale.
struct QuantizeRow {
  const Quantizer *quantizer;
  const Format *format;
  std::span<const float> values;
  int64_t blockColumns;
  float global;
  uint8_t *codes;
  uint32_t *scaleCodes;
};

struct KeyRange {
  int64_t begin, end;
};

inline constexpr int kMaxAttentionRows = 16;
/// Keys are taken in spans that start at multiples of this, so that a tile's
/// scores stay in the L1 cache.
inline constexpr int64_t kKeySpan = 512;

/// A softmax weight below e^-69, about 2^-100, is flushed to 0, so that its
/// products are not subnormal.
inline constexpr float kLeastExponent = -69;

/// A few queries of one key head, and one span of its keys.
struct AttentionTile {
  /// An odd number of cache lines, so that rows do not share cache sets.
  static constexpr int64_t kScoresStride = kKeySpan + PanelLayout::kRows;

  /// A row of results has its weighted sum of values, padded to `width`, then
  /// its largest score, and then the total of its weights.
  static int64_t getWidth(int64_t headSize) {
    return roundUp(headSize, PanelLayout::kRows);
  }
  static int64_t getResultsStride(int64_t headSize) {
    return getWidth(headSize) + PanelLayout::kRows;
  }

  /// The keys that each row attends to, which may be none. Neither `begin` nor
  /// `end` decreases from one row to the next.
  std::span<const KeyRange> ranges;
  int64_t headSize;
  /// Positive.
  float scale;
  /// `[headSize, kMaxAttentionRows]`.
  const float *queries;
  CachedHead cache;
  /// Scratch.
  float *scores;
  float *results;
};

struct SliceKernel {
  static constexpr int kMaxPanels = 4;

  void (*multiply)(const Slice &);
  /// How many panels `multiply` prefers to take at once, for this many rows.
  int (*countPanels)(int64_t rows);
};

struct KernelSet {
  const char *name;
  KernelTraits traits;
  SliceKernel (*selectSliceKernel)(const DotRecipe &);
  /// Adds what the weights' offset contributes.
  void (*addOffsets)(const Slice &);
  /// Multiplies a panel's 16 sums, of i32 or f32, by a row's factor and then by
  /// each lane's, in f64, and stores them as f32.
  void (*scaleSums)(float *sums, bool areIntegers, double factor,
                    const double *factors);
  /// Takes blocks that are a multiple of `kQuantizeMultiple`.
  void (*quantizeRow)(const QuantizeRow &);
  float (*findFiniteMax)(std::span<const float>);
  /// Takes up to `attentionRows` rows.
  void (*attend)(const AttentionTile &);
  int attentionRows;
};

inline constexpr int kQuantizeMultiple = 16;

/// The sets that this processor can run, fastest first.
std::span<const KernelSet *const> getAvailableKernels();

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_H
