//===- Elements.h - Decoding and encoding one element -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These give the same bits as the layout library's `decode` and `encode`.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_ELEMENTS_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_ELEMENTS_H

#include "Device.h"

namespace scaleloom::gpu {

struct FloatPair {
  float low, high;
};

inline FloatPair widenF16Pair(uint32_t bits) {
  return {float(__builtin_bit_cast(_Float16, uint16_t(bits))),
          float(__builtin_bit_cast(_Float16, uint16_t(bits >> 16)))};
}

inline FloatPair decodeE4M3Pair(uint32_t codes) {
  return widenF16Pair(convertE4M3Pair(codes));
}

/// Any float of up to 8 bits with a sign.
inline float decodeSmallFloat(const Element &element, uint32_t code) {
  const uint32_t signBit = 1U << (element.bits - 1),
                 magnitude = code & (signBit - 1),
                 sign = (code & signBit) << (32 - element.bits);
  // Move the code's fields to those of an f32, and multiply to correct the
  // exponent's bias. That handles subnormals too.
  const float value = toFloat(sign | magnitude << (23 - element.mantissaBits)) *
                      toFloat((253 + element.minExponent) << 23);
  if (element.nanCode == 0)
    return value;
  if (element.hasNaNForNegativeZero())
    return uint8_t(code) == signBit ? __builtin_nanf("") : value;
  const uint32_t special =
      magnitude == element.maxCode + 1 ? 0x7F800000 : 0x7FC00000;
  return magnitude <= element.maxCode ? value : toFloat(sign | special);
}

/// Looks up the four 4-bit codes in the low bits of `quad`, and returns byte
/// `byte` of each of their f32 values. A permute selects among only eight
/// bytes, so two look up the halves of the table, and a third picks between
/// them by each code's top bit.
inline uint32_t lookUpBytes(const Element &element, uint32_t quad, int byte) {
  if (8 * (byte + 1) <= 23 - element.mantissaBits)
    return 0;
  const uint32_t *table = element.table[byte];
  return permuteBytes(permuteBytes(table[0], table[1], quad & 0x7777),
                      permuteBytes(table[2], table[3], quad & 0x7777),
                      (quad >> 1 & 0x4444) | 0x3210);
}

/// The low or high 16 bits of the f32 values of the first two codes of `quad`,
/// or of the second two.
inline uint32_t lookUpHalves(const Element &element, uint32_t quad, bool isHigh,
                             bool isSecond) {
  return permuteBytes(lookUpBytes(element, quad, 2 * isHigh),
                      lookUpBytes(element, quad, 2 * isHigh + 1),
                      isSecond ? 0x7362 : 0x5140);
}

/// The value of the `index`th table code of a word. Four neighbours share most
/// of the work.
inline float lookUp(const Element &element, uint32_t word, int index) {
  const uint32_t quad = word >> index / 4 * 16;
  return toFloat(permuteBytes(lookUpHalves(element, quad, false, index & 2),
                              lookUpHalves(element, quad, true, index & 2),
                              index % 2 ? 0x7632 : 0x5410));
}

/// Bits above the element's are ignored.
inline float decode(const Element &element, uint32_t code) {
  using enum ElementType;
  if (element.isTable)
    return lookUp(element, code, 0);
  const int unused = 32 - element.bits;
  if (!element.isFloat)
    return element.lowest < 0 ? float(int32_t(code << unused) >> unused)
                              : float(code << unused >> unused);
  if (element.is(E4M3))
    return decodeE4M3Pair(code).low;
  if (element.is(E8M0))
    return toFloat((code & 0xFF) << 23 |
                   (uint8_t(code + 1) <= 1 ? 0x400000 : 0));
  if (element.is(E5M2) || element.is(F16))
    return widenF16Pair(code << (16 - element.bits)).low;
  return element.bits <= 8 ? decodeSmallFloat(element, code)
                           : toFloat(code << unused);
}

/// Two neighbours, the first in the low bits. Neither takes more than 16.
inline FloatPair decodePair(const Element &element, uint32_t codes) {
  if (element.is(ElementType::E4M3))
    return decodeE4M3Pair(codes);
  if (element.is(ElementType::E2M1) && launch.convertsFp4)
    return widenF16Pair(convertE2M1Pair(codes));
  return {decode(element, codes), decode(element, codes >> element.storedBits)};
}

/// The least power of two that is no smaller than `value`, which is finite and
/// not negative.
inline uint32_t encodeE8M0RoundingUp(float value) {
  const uint32_t bits = toBits(value);
  return bits <= 0x400000 ? 0 : min((bits + 0x7FFFFF) >> 23, 254U);
}

inline uint32_t encodeE8M0(float value, bool saturates) {
  if (!(value > 0))
    return 0xFF;
  if (value < 0x1p-126F)
    return encodeE8M0RoundingUp(value);
  return min((toBits(value) + 0x400000) >> 23, saturates ? 254U : 255U);
}

/// To the nearest code, ties to even. Without `saturates`, floats overflow as a
/// cast does.
inline uint32_t encode(const Element &element, float value,
                       bool saturates = false) {
  if (!element.isFloat)
    return value != value
               ? 0
               : uint32_t(int32_t(__builtin_rintf(
                     min(max(value, element.lowest), element.largest)))) &
                     ((1U << element.bits) - 1);
  if (element.is(ElementType::E8M0))
    return encodeE8M0(value, saturates);
  const uint32_t signBit = 1U << (element.bits - 1),
                 sign = toBits(value) >> 31 ? signBit : 0;
  if (value != value)
    return element.nanCode ? sign | element.nanCode : signBit;

  const uint32_t magnitude = toBits(value) & 0x7FFFFFFF,
                 dropped = 23 - element.mantissaBits;
  const uint32_t smallestNormal = uint32_t(element.minExponent + 127) << 23;
  uint32_t code = magnitude - (smallestNormal - (1 << 23));
  if (dropped > 0)
    code =
        (code + (1U << (dropped - 1)) - 1 + (code >> dropped & 1)) >> dropped;
  // The last bit of `magic` is the step between the element's subnormals.
  if (const uint32_t magic = smallestNormal + (dropped << 23);
      element.minExponent > -126 && magnitude < smallestNormal)
    code = toBits(toFloat(magnitude) + toFloat(magic)) - magic;
  if (element.hasNaNForNegativeZero() && code == 0)
    return 0;
  // The code after the largest value is infinity, or else NaN.
  return sign | min(code, element.maxCode + (!saturates && element.nanCode));
}

inline float roundTo(const Element &element, float value) {
  return decode(element, encode(element, value));
}

/// Elements of 4 and 6 bits follow one another from the low bits up.
inline uint64_t loadCode(const uint8_t *data, const Element &element,
                         uint64_t index) {
  if (element.bits == 4)
    return data[index / 2] >> index % 2 * 4 & 0xF;
  if (element.storedBits == 6)
    return (data[index * 6 / 8] | data[(index * 6 + 5) / 8] << 8) >>
               index * 6 % 8 &
           0x3F;
  if (element.bits <= 8)
    return data[index];
  if (element.bits == 16)
    return reinterpret_cast<const uint16_t *>(data)[index];
  return element.bits == 32 ? reinterpret_cast<const uint32_t *>(data)[index]
                            : reinterpret_cast<const uint64_t *>(data)[index];
}

/// `count` bits from the `first`th on, in the low bits. Others lie above them.
inline uint32_t readBits(const uint32_t *words, int first, int count) {
  const uint32_t low = words[first / 32] >> first % 32;
  return first % 32 + count > 32
             ? low | words[first / 32 + 1] << (32 - first % 32)
             : low;
}

/// The elements that a thread must store together.
inline uint32_t getStoreCount(const Element &element) {
  return element.storedBits == 4 ? 2 : element.storedBits == 6 ? 4 : 1;
}

/// Stores the `unit`th group of `getStoreCount` elements.
inline void storeCodes(uint8_t *data, const Element &element, uint64_t unit,
                       uint64_t codes) {
  if (element.storedBits == 6) {
    SL_UNROLL
    for (int byte = 0; byte < 3; ++byte)
      data[3 * unit + byte] = uint8_t(codes >> 8 * byte);
    return;
  }
  if (element.bits <= 8)
    data[unit] = uint8_t(codes);
  else if (element.bits == 16)
    reinterpret_cast<uint16_t *>(data)[unit] = uint16_t(codes);
  else if (element.bits == 32)
    reinterpret_cast<uint32_t *>(data)[unit] = uint32_t(codes);
  else
    reinterpret_cast<uint64_t *>(data)[unit] = codes;
}

/// Packs the `unit`th such group of a tensor of `count` elements, each from
/// `getCode(index)`.
inline uint64_t gatherCodes(const Element &element, uint64_t unit,
                            uint64_t count, auto getCode) {
  if (element.storedBits >= 8)
    return getCode(unit);
  if (element.storedBits == 6) {
    uint64_t codes = 0;
    SL_NO_UNROLL
    for (uint64_t at = 4 * unit; at < 4 * unit + 4; ++at) {
      const uint64_t code = getCode(min(at, count - 1));
      codes |= at < count ? code << at % 4 * 6 : 0;
    }
    return codes;
  }
  const uint64_t high = getCode(min(2 * unit + 1, count - 1));
  return getCode(2 * unit) | (2 * unit + 1 < count ? high << 4 : 0);
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_ELEMENTS_H
