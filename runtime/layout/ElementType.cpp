//===- ElementType.cpp - Scalar types and their encodings -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/ElementType.h"

#include "scaleloom/Layout/CodeTables.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cmath>
#include <limits>
#include <numeric>

using namespace scaleloom;
using Kind = ElementInfo::Kind;

static_assert(std::endian::native == std::endian::little,
              "tensors and plans are stored little-endian");

static constexpr std::array<ElementInfo, kNumElementTypes> kInfos = {{
    {"i1", 1, Kind::Unsigned, 1, 0, 0},
    {"i4", 4, Kind::Signed, 3, 0, 3},
    {"ui4", 4, Kind::Unsigned, 4, 0, 3},
    {"i8", 8, Kind::Signed, 7, 0, 7},
    {"ui8", 8, Kind::Unsigned, 8, 0, 7},
    {"i16", 16, Kind::Signed, 15, 0, 15},
    {"ui16", 16, Kind::Unsigned, 16, 0, 15},
    {"i32", 32, Kind::Signed, 31, 0, 31},
    {"ui32", 32, Kind::Unsigned, 32, 0, 31},
    {"i64", 64, Kind::Signed, 63, 0, 63},
    {"ui64", 64, Kind::Unsigned, 64, 0, 63},
    {"f4E2M1FN", 4, Kind::Float, 2, 0, 2, 0x7},
    {"f8E4M3FN", 8, Kind::Float, 4, -6, 8, 0x7E, 0x7F},
    {"f8E5M2", 8, Kind::Float, 3, -14, 15, 0x7B, 0x7E, true},
    {"f8E8M0FNU", 8, Kind::Float, 1, -127, 127, 0xFE, 0xFF},
    {"f16", 16, Kind::Float, 11, -14, 15, 0x7BFF, 0x7E00, true},
    {"bf16", 16, Kind::Float, 8, -126, 127, 0x7F7F, 0x7FC0, true},
    {"f32", 32, Kind::Float, 24, -126, 127, 0x7F7FFFFF, 0x7FC00000, true},
    {"f64", 64, Kind::Float, 53, -1022, 1023, 0x7FEFFFFFFFFFFFFF,
     0x7FF8000000000000, true},
    {"ui5", 5, Kind::Unsigned, 5, 0, 4},
    {"ui6", 6, Kind::Unsigned, 6, 0, 5},
    {"f6E2M3FN", 6, Kind::Float, 4, 0, 2, 0x1F},
    {"f6E3M2FN", 6, Kind::Float, 3, -2, 4, 0x1F},
    {"f8E4M3FNUZ", 8, Kind::Float, 4, -7, 7, 0x7F, 0x80},
    {"f8E5M2FNUZ", 8, Kind::Float, 3, -15, 15, 0x7F, 0x80},
    {"f8E4M3B11FNUZ", 8, Kind::Float, 4, -10, 4, 0x7F, 0x80},
    {"f8E3M4", 8, Kind::Float, 5, -2, 3, 0x6F, 0x78, true},
    {"f8E4M3", 8, Kind::Float, 4, -6, 7, 0x77, 0x7C, true},
    {"i2", 2, Kind::Signed, 1, 0, 1},
    {"ui2", 2, Kind::Unsigned, 2, 0, 1},
    {"nf4", 4, Kind::Table, 24, -4, 0, 0xF},
    {"nf4_bf16", 4, Kind::Table, 8, -4, 0, 0xF},
    {"nf4_f16", 4, Kind::Table, 11, -4, 0, 0xF},
    {"iq4", 4, Kind::Table, 7, 0, 6, 0xF},
}};

static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
static constexpr int kE8M0Bias = 127;

// Quantizers encode a scale per block, so these avoid ldexp and ilogb.
static double powerOfTwo(int exponent) {
  return std::bit_cast<double>(uint64_t(exponent + 1023) << 52);
}
static int exponentOf(double magnitude) {
  return int(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
}

static uint64_t lowBits(int count) { return ~uint64_t(0) >> (64 - count); }

const ElementInfo &scaleloom::getInfo(ElementType type) {
  return kInfos[size_t(type)];
}

static std::span<const float, 16> getTable(ElementType type) {
  return std::ranges::find(kCodeTables, type, &CodeTable::type)->values;
}

std::optional<ElementType>
scaleloom::lookupTable(std::span<const double> values) {
  for (int index = 0; index < kNumElementTypes; ++index)
    if (const auto type = ElementType(index);
        getBitWidth(type) == 4 &&
        std::ranges::equal(values, getDecodeTable(type).first(16)))
      return type;
  return std::nullopt;
}

int scaleloom::getDeviceBits(ElementType type) {
  const int bits = getBitWidth(type);
  return bits == 4 || (bits == 6 && isFloat(type)) ? bits
                                                   : 8 * getStorageBytes(type);
}

int64_t scaleloom::getDeviceBytes(ElementType type, int64_t count) {
  const int bits = getDeviceBits(type);
  // GPU threads store the elements that share bytes as a group, so round up.
  const int group = 8 / std::gcd(bits, 8);
  return (count + group - 1) / group * (group * bits / 8);
}

void scaleloom::packBits(std::span<const uint8_t> codes, int bits,
                         uint8_t *packed) {
  uint32_t pending = 0;
  int numPending = 0;
  for (uint8_t code : codes) {
    pending |= uint32_t(code & lowBits(bits)) << numPending;
    numPending += bits;
    if (numPending >= 8) {
      *packed++ = uint8_t(pending);
      pending >>= 8;
      numPending -= 8;
    }
  }
  if (numPending > 0)
    *packed = uint8_t(pending);
}

void scaleloom::unpackBits(const uint8_t *packed, int bits,
                           std::span<uint8_t> codes) {
  // Backwards, so that no byte is overwritten before it is read.
  for (size_t at = codes.size(); at-- > 0;) {
    const size_t first = at * bits, last = first + bits - 1;
    codes[at] = (packed[first / 8] | packed[last / 8] << 8) >> first % 8 &
                lowBits(bits);
  }
}

double scaleloom::getMax(ElementType type) {
  const ElementInfo &info = getInfo(type);
  return isFloat(type) ? decode(type, info.maxCode)
                       : double(lowBits(info.precision));
}

double scaleloom::getLowest(ElementType type) {
  if (type == ElementType::E8M0 || isTable(type))
    return decode(type, 0);
  if (isFloat(type))
    return -getMax(type);
  return getInfo(type).kind == Kind::Signed ? -getMax(type) - 1 : 0;
}

int scaleloom::getTiniestExponent(ElementType type) {
  const ElementInfo &info = getInfo(type);
  return isFloat(type) ? info.minExponent - info.getMantissaBits() : 0;
}

bool scaleloom::holdsAllValuesOf(ElementType wide, ElementType narrow) {
  const ElementInfo &to = getInfo(wide), &from = getInfo(narrow);
  if (isTable(wide))
    return wide == narrow;
  const bool losesNegativeZero = to.hasNaNForNegativeZero() &&
                                 from.kind == Kind::Float &&
                                 !from.hasNaNForNegativeZero();
  return (isFloat(wide) || !isFloat(narrow)) && !losesNegativeZero &&
         to.precision >= from.precision && getMax(wide) >= getMax(narrow) &&
         getLowest(wide) <= getLowest(narrow) &&
         getTiniestExponent(wide) <= getTiniestExponent(narrow) &&
         (to.hasInfinity || !from.hasInfinity) && (to.nanCode || !from.nanCode);
}

static double decodeSmallFloat(const ElementInfo &info, uint64_t code) {
  if (info.hasNaNForNegativeZero() && code == info.nanCode)
    return kNaN;
  double sign = code >> (info.bits - 1) ? -1 : 1;
  code &= lowBits(info.bits - 1);
  if (code > info.maxCode) {
    bool isInfinity = info.hasInfinity && code == info.maxCode + 1;
    return std::copysign(isInfinity ? HUGE_VAL : kNaN, sign);
  }
  int mantissaBits = info.getMantissaBits();
  // Subnormals share the first binade's step, and lack the implicit one.
  int binade = std::max(int(code >> mantissaBits) - 1, 0);
  auto steps = double(code - (uint64_t(binade) << mantissaBits));
  return sign * steps * powerOfTwo(binade + info.minExponent - mantissaBits);
}

double scaleloom::decode(ElementType type, uint64_t code) {
  const ElementInfo &info = getInfo(type);
  code &= lowBits(info.bits);
  if (info.kind == Kind::Unsigned)
    return double(code);
  if (info.kind == Kind::Signed)
    return double(int64_t(code << (64 - info.bits)) >> (64 - info.bits));
  if (info.kind == Kind::Table)
    return getTable(type)[code];
  switch (type) {
  case ElementType::F64:
    return std::bit_cast<double>(code);
  case ElementType::F32:
    return std::bit_cast<float>(uint32_t(code));
  case ElementType::E8M0:
    return code == info.nanCode ? kNaN : powerOfTwo(int(code) - kE8M0Bias);
  default:
    return decodeSmallFloat(info, code);
  }
}

std::span<const float, 256> scaleloom::getDecodeTable(ElementType type) {
  assert(getBitWidth(type) <= 8 && "only bytes are decoded by table");
  static const auto tables = [] {
    std::array<std::array<float, 256>, kNumElementTypes> all{};
    for (int index = 0; index < kNumElementTypes; ++index)
      for (int code = 0; code < 256; ++code)
        all[index][code] = float(decode(ElementType(index), code));
    return all;
  }();
  return tables[size_t(type)];
}

static uint64_t encodeInteger(ElementType type, double value) {
  const ElementInfo &info = getInfo(type);
  if (std::isnan(value))
    return 0;
  if (value >= getMax(type))
    return lowBits(info.precision);
  double rounded = std::nearbyint(std::max(value, getLowest(type)));
  return rounded < 0 ? uint64_t(int64_t(rounded)) & lowBits(info.bits)
                     : uint64_t(rounded);
}

static uint64_t encodeByTable(std::span<const float, 16> table, double value) {
  if (std::isnan(value))
    value = 0;
  uint64_t code = 0;
  for (size_t next = 1; next < table.size(); ++next)
    code += value > (double(table[next - 1]) + table[next]) / 2;
  return code;
}

static uint64_t encodeE8M0(double value, Overflow overflow) {
  const ElementInfo &info = getInfo(ElementType::E8M0);
  if (std::isnan(value) || value <= 0)
    return info.nanCode;
  // Among f32's subnormals, ml_dtypes and XLA round up and not to nearest.
  if (value < powerOfTwo(1 - kE8M0Bias))
    return encodeE8M0RoundingUp(value);
  bool pastHalfway = std::bit_cast<uint64_t>(value) >> 51 & 1;
  uint64_t code = exponentOf(value) + pastHalfway + kE8M0Bias;
  return std::min(code,
                  overflow == Overflow::Saturate ? info.maxCode : info.nanCode);
}

static uint64_t encodeSmallFloat(const ElementInfo &info, double value,
                                 Overflow overflow) {
  uint64_t signBit = uint64_t(1) << (info.bits - 1);
  uint64_t sign = std::signbit(value) ? signBit : 0;
  if (std::isnan(value))
    return info.nanCode ? sign | info.nanCode : signBit;

  double magnitude =
      std::min(std::abs(value), powerOfTwo(info.maxExponent + 1));
  int exponent = std::max(exponentOf(magnitude), info.minExponent);
  int mantissaBits = info.getMantissaBits();
  double steps = std::rint(magnitude * powerOfTwo(mantissaBits - exponent));
  uint64_t code =
      (uint64_t(exponent - info.minExponent) << mantissaBits) + uint64_t(steps);

  if (code == 0 && info.hasNaNForNegativeZero())
    return 0;
  // The code after the largest value is infinity, or else NaN.
  bool saturate = overflow == Overflow::Saturate || !info.nanCode;
  return sign | std::min(code, info.maxCode + !saturate);
}

uint64_t scaleloom::encode(ElementType type, double value, Overflow overflow) {
  if (!isFloat(type))
    return encodeInteger(type, value);
  if (isTable(type))
    return encodeByTable(getTable(type), value);
  if (type == ElementType::F64)
    return std::bit_cast<uint64_t>(value);
  if (type == ElementType::E8M0)
    return encodeE8M0(value, overflow);
  return encodeSmallFloat(getInfo(type), value, overflow);
}

uint8_t scaleloom::encodeE8M0RoundingUp(double value) {
  const ElementInfo &info = getInfo(ElementType::E8M0);
  if (std::isnan(value) || value < 0)
    return info.nanCode;
  bool isPowerOfTwo = (std::bit_cast<uint64_t>(value) & lowBits(52)) == 0;
  int exponent = exponentOf(std::abs(value)) + !isPowerOfTwo;
  return std::clamp(exponent + kE8M0Bias, 0, int(info.maxCode));
}
