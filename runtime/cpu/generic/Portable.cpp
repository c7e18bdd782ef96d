//===- Portable.cpp - The portable vector layer ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/KernelSets.h"
#include "cpu/kernels/AllKernels.h"

using namespace scaleloom::cpu;

namespace {
/// 128-bit vectors, using only the compiler's vector extensions. The comments
/// here define each member for all layers.
struct Portable {
  static constexpr const char *kName = "portable";
  static constexpr int kRegisters = 32;
  /// How many rows of activations have their sums in registers at once, in
  /// SegmentKernel and in FmaKernel.
  static constexpr int kSegmentTileRows = 2;
  static constexpr int kFmaTileRows = 3;
  /// The panels that share each broadcast of activations, when rows are many.
  static constexpr int kTilePanels = 1;
  /// Up to this many rows, decoding into the L1 cache does not pay.
  static constexpr int kDirectRows = 1;
  /// With `sumsByteQuads`, `addByteQuads(sum, a, b)` stands in for
  /// `multiplyBytePairs`: it adds four neighbouring products to each i32.
  static constexpr KernelTraits kTraits = {};
  /// See arm/NeonLayer.h and arm/I8mm.cpp.
  static constexpr bool kMultipliesByLane = false;
  static constexpr bool kMultipliesMatrices = false;

  using F32 [[gnu::vector_size(16)]] = float;
  using I32 [[gnu::vector_size(16)]] = int32_t;
  using U32 [[gnu::vector_size(16)]] = uint32_t;
  using I16 [[gnu::vector_size(16)]] = int16_t;
  using U16 [[gnu::vector_size(16)]] = uint16_t;
  using U8 [[gnu::vector_size(16)]] = uint8_t;
  using FourU8 [[gnu::vector_size(4)]] = uint8_t;
  using FourU16 [[gnu::vector_size(8)]] = uint16_t;

  /// Keeps a value in a register, and stops sums from being reordered.
  static void pin(I32 &) {}

  /// `a * b + c`, fused or not.
  static F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }

  /// Adds neighbouring products of unsigned bytes `a` and signed bytes `b`.
  static U16 multiplyBytePairs(I32 a, I32 b) {
    return (U16(a) & 0xFF) * U16(I16(U16(b) << 8) >> 8) +
           (U16(a) >> 8) * U16(I16(b) >> 8);
  }

  /// Adds neighbouring products of i16.
  static I32 multiplyWordPairs(I32 a, I32 b) {
    return (I32(U32(a) << 16) >> 16) * (I32(U32(b) << 16) >> 16) +
           (a >> 16) * (b >> 16);
  }

  /// Replaces each byte, which is below 16, by its entry in a table.
  static I32 lookupBytes(I32 table, I32 indices) {
    U8 result = {};
    for (int byte = 0; byte < 16; ++byte)
      result[byte] = U8(table)[U8(indices)[byte]];
    return I32(result);
  }
  static I32 loadByteTable(const int8_t *entries) { return load<I32>(entries); }

  /// Indexes a table of 16 floats by the low four bits of each lane.
  static F32 lookupFloats(const float *table, U32 indices) {
    indices &= 15;
    return F32{table[indices[0]], table[indices[1]], table[indices[2]],
               table[indices[3]]};
  }
  /// Moves one byte of each lane to its top, and clears the rest.
  static I32 raiseByte(I32 quad, int byte) {
    return I32(U32(quad) << (24 - 8 * byte) & 0xFF000000);
  }

  // These load one narrow element into each lane.
  static U32 loadU8(const uint8_t *data) {
    return __builtin_convertvector(load<FourU8>(data), U32);
  }
  static U32 loadU16(const uint8_t *data) {
    return __builtin_convertvector(load<FourU16>(data), U32);
  }
  static F32 loadF16(const uint8_t *data) { return fromF16(loadU16(data)); }
  static F32 loadE5M2(const uint8_t *data) {
    return fromF16(loadU8(data) << 8);
  }
  static F32 loadE4M3Over256(const uint8_t *data) {
    U32 code = loadU8(data);
    return fromF16((code & 0x80) << 8 | (code & 0x7F) << 7);
  }

  static F32 roundToF16(F32 value) {
    U32 magnitude = U32(value) & 0x7FFFFFFF, binade = magnitude & 0x7F800000;
    // The last bit of `magic` is one step of f16 at this magnitude.
    F32 magic = F32(binade) < 0x1p-14F ? F32{} + 0.5F : F32(binade) * 0x1p13F;
    F32 rounded = F32(magnitude) + magic - magic;
    rounded = F32(magnitude) >= 65520 ? F32{} + HUGE_VALF : rounded;
    return F32(U32(rounded) | (U32(value) ^ magnitude));
  }

  static int32_t reduceMax(I32 lanes) {
    return std::max({lanes[0], lanes[1], lanes[2], lanes[3]});
  }

  /// Stores one byte for each lane, whose value must be from 0 to 255.
  static void storeLowBytes(uint8_t *data, I32 lanes) {
    auto bytes = __builtin_convertvector(lanes, FourU8);
    std::memcpy(data, &bytes, sizeof bytes);
  }

private:
  template <typename T> static T load(const void *address) {
    T value;
    std::memcpy(&value, address, sizeof value);
    return value;
  }

  static F32 fromF16(U32 half) {
    U32 magnitude = U32(F32((half & 0x7FFF) << 13) * 0x1p112F);
    U32 notFinite = U32((half & 0x7C00) == 0x7C00) & 0x7F800000;
    return F32((half & 0x8000) << 16 | magnitude | notFinite);
  }
};
} // namespace

const KernelSet &scaleloom::cpu::getPortableKernels() {
  static constexpr KernelSet set = makeKernels<Portable>();
  return set;
}
