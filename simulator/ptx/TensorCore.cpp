//===- TensorCore.cpp - The arithmetic that every MMA shares --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/TensorCore.h"
#include "ptx/Decoder.h"

#include <cmath>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::sim;

MmaRow::MmaRow(ElementType type, const uint8_t *bytes)
    : size(kBytes * 8 / getBitWidth(type)) {
  const int bits = getBitWidth(type);
  for (int k = 0; k < size; ++k)
    values[k] =
        bits == 16
            ? decode(type, loadCode(bytes, k, 2))
            : getDecodeTable(
                  type)[bits == 8 ? bytes[k] : bytes[k / 2] >> k % 2 * 4];
}

void MmaRow::scale(ElementType type, uint32_t word, int first, int count) {
  if (first % count != 0 || first + count > 4)
    fail("the scale's byte ", first, " is not legal for ", count,
         " scales in a row");
  // An E4M3 scale has no sign.
  const uint32_t mask = type == ElementType::E4M3 ? 0x7F : 0xFF;
  for (int k = 0; k < size; ++k)
    values[k] *=
        getDecodeTable(type)[word >> 8 * (first + k * count / size) & mask];
}

float MmaRow::multiplyAdd(const MmaRow &other, float sum, int keptBits) const {
  constexpr int fp4Group = 16, fp4KeptBits = 35;
  const int group = size > kBytes ? fp4Group : 1, count = size / group;
  std::array<double, kBytes + 1> terms;
  double largest = std::abs(terms[count] = sum), plain = sum;
  for (int index = 0; index < count; ++index) {
    const double *first = &values[size_t(index) * group];
    plain += terms[index] =
        group == 1
            ? *first * other.values[index]
            : std::inner_product(first, first + group,
                                 &other.values[size_t(index) * group], 0.0);
    largest = std::max(largest, std::abs(terms[index]));
  }
  if (!std::isfinite(plain) || largest == 0)
    return float(plain);

  const int exponent = int(std::bit_cast<uint64_t>(largest) >> 52) -
                       (group > 1 ? fp4KeptBits : keptBits);
  const auto unit = std::bit_cast<double>(uint64_t(exponent) << 52),
             perUnit = std::bit_cast<double>(uint64_t(2046 - exponent) << 52);
  int64_t units = 0;
  for (int index = 0; index <= count; ++index)
    units += int64_t(terms[index] * perUnit);
  constexpr uint64_t droppedBits = (uint64_t(1) << 29) - 1;
  return float(std::bit_cast<double>(
      std::bit_cast<uint64_t>(double(units) * unit) & ~droppedBits));
}

static MatrixDescriptor readFields(uint64_t bits, int width) {
  if (bits & (uint64_t(0xF) << 49))
    fail("a descriptor has a base offset or an absolute leading address, which "
         "are not simulated");
  return {(bits & 0x3FFF) << 4, (bits >> 16 & 0x3FFF) << 4,
          (bits >> 32 & 0x3FFF) << 4, width};
}

MatrixDescriptor MatrixDescriptor::forWgmma(uint64_t bits) {
  return readFields(bits, std::array{0, 128, 64, 32}[bits >> 62]);
}

MatrixDescriptor MatrixDescriptor::forTcgen05(uint64_t bits) {
  if ((bits >> 46 & 7) != 1 || bits >> 61 & 1)
    fail("a shared-memory descriptor lacks its constant 1, or has a swizzle "
         "that is not simulated");
  return readFields(bits, std::array{0, 128, 64, 32}[bits >> 62]);
}

uint64_t MatrixDescriptor::getAddress(int row, int byte) const {
  const uint64_t group = start + uint64_t(row / 8) * strideBytes;
  return width ? swizzle(group + uint64_t(row % 8 * width + byte), width)
               : group + uint64_t(row % 8 * 16 + byte % 16) +
                     uint64_t(byte / 16) * leadingBytes;
}

MmaRow MatrixDescriptor::read(SharedMemory &shared, ElementType type,
                              int row) const {
  std::array<uint8_t, MmaRow::kBytes> bytes;
  for (int byte = 0; byte < MmaRow::kBytes; byte += 16)
    std::copy_n(shared.read(getAddress(row, byte), 16, Proxy::Async), 16,
                &bytes[byte]);
  return {type, bytes.data()};
}
