//===- ElementType.h - Scalar types and their encodings -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_ELEMENTTYPE_H
#define SCALELOOM_LAYOUT_ELEMENTTYPE_H

#include "scaleloom/Layout/Enums.h"

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>

namespace scaleloom {

struct ElementInfo {
  enum class Kind : uint8_t { Signed, Unsigned, Float, Table };

  /// MLIR's spelling, if it has the type.
  std::string_view name;
  int bits;
  Kind kind;
  /// Significant bits, a float's implicit one included.
  int precision;
  /// The exponents of the smallest normal and the largest finite value.
  int minExponent = 0;
  int maxExponent = 0;
  /// Floats and tables: the code of the largest finite value, and of a quiet
  /// NaN (0 if there is none).
  uint64_t maxCode = 0;
  uint64_t nanCode = 0;
  bool hasInfinity = false;

  int getMantissaBits() const { return precision - 1; }
  /// The FNUZ types have one NaN, where the others have -0.
  bool hasNaNForNegativeZero() const {
    return nanCode == uint64_t(1) << (bits - 1);
  }
};

const ElementInfo &getInfo(ElementType type);

inline std::string_view getName(ElementType type) { return getInfo(type).name; }
/// The name in formats and layouts, which write `si8` for `i8`.
inline std::string getSignedName(ElementType type) {
  return (getInfo(type).kind == ElementInfo::Kind::Signed ? "s" : "") +
         std::string(getName(type));
}
inline int getBitWidth(ElementType type) { return getInfo(type).bits; }
/// True for every type whose values are not plain integers, tables included.
inline bool isFloat(ElementType type) {
  return getInfo(type).kind >= ElementInfo::Kind::Float;
}
/// Whether a code indexes a table, and so has no sign, exponent or mantissa.
inline bool isTable(ElementType type) {
  return getInfo(type).kind == ElementInfo::Kind::Table;
}

/// The 4-bit type whose codes 0 to 15 have exactly these values, if any. The
/// two zeros count as equal.
std::optional<ElementType> lookupTable(std::span<const double> values);

/// Bytes per element in a dense tensor. A type narrower than a byte takes the
/// low bits of a whole one.
inline int getStorageBytes(ElementType type) {
  return (getBitWidth(type) + 7) / 8;
}

/// The bits of an element on a GPU and in a safetensors file. Those narrower
/// than a byte follow one another from the low bits of the first byte up.
int getDeviceBits(ElementType type);
int64_t getDeviceBytes(ElementType type, int64_t count);

/// Convert between one code per byte and a stream of `bits` per code, which
/// fills each byte from its low bits up. Both may work in place.
void packBits(std::span<const uint8_t> codes, int bits, uint8_t *packed);
void unpackBits(const uint8_t *packed, int bits, std::span<uint8_t> codes);

/// The largest and the most negative finite value.
double getMax(ElementType type);
double getLowest(ElementType type);

/// The exponent of the smallest positive value.
int getTiniestExponent(ElementType type);

/// Whether converting `narrow` to `wide` keeps every value.
bool holdsAllValuesOf(ElementType wide, ElementType narrow);

/// The value of `code`. Bits above the type's width are ignored.
double decode(ElementType type, uint64_t code);

/// The values of all 256 bytes, for a type of at most 8 bits.
std::span<const float, 256> getDecodeTable(ElementType type);

enum class Overflow : uint8_t {
  /// What a cast does: infinity, or else NaN, or else the largest value.
  Native,
  /// The largest finite value.
  Saturate,
};

/// The code nearest to `value`, ties to even. The corners follow ml_dtypes:
///  - integers always saturate, and NaN gives 0;
///  - E2M1, E2M3 and E3M2 have no NaN, and give -0 for it;
///  - the FNUZ types have no -0, and give 0 for it;
///  - a table saturates, breaks ties downward, and takes NaN as 0;
///  - E8M0 breaks ties upward, and gives NaN for zero and for negatives.
uint64_t encode(ElementType type, double value,
                Overflow overflow = Overflow::Native);

/// The E8M0 code of the least power of two that is no smaller than `value`.
uint8_t encodeE8M0RoundingUp(double value);

inline double roundTo(ElementType type, double value) {
  return decode(type, encode(type, value));
}

/// Reads and writes element `index` of a dense, little-endian tensor.
inline uint64_t loadCode(const uint8_t *data, int64_t index, int bytes) {
  auto load = [&](auto code) -> uint64_t {
    std::memcpy(&code, data + index * bytes, sizeof code);
    return code;
  };
  return bytes == 1   ? load(uint8_t())
         : bytes == 2 ? load(uint16_t())
         : bytes == 4 ? load(uint32_t())
                      : load(uint64_t());
}

inline void storeCode(uint8_t *data, int64_t index, int bytes, uint64_t code) {
  auto store = [&](auto narrowed) {
    std::memcpy(data + index * bytes, &narrowed, sizeof narrowed);
  };
  bytes == 1   ? store(uint8_t(code))
  : bytes == 2 ? store(uint16_t(code))
  : bytes == 4 ? store(uint32_t(code))
               : store(code);
}

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_ELEMENTTYPE_H
