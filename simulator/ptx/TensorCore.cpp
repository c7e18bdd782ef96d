//===- TensorCore.cpp - The arithmetic that every MMA shares --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/TensorCore.h"
#include "ptx/BitField.h"
#include "ptx/Decoder.h"

#include <cmath>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::sim;

MmaRow::MmaRow(ElementType type, const uint8_t *bytes, Packing packing)
    : size(packing == Packing::Dense ? kBytes * 8 / getBitWidth(type)
                                     : kBytes) {
  const int bits = getBitWidth(type);
  if (bits == 16) {
    for (int k = 0; k < size; ++k)
      values[k] = decode(type, loadCode(bytes, k, 2));
    return;
  }
  const std::span<const float, 256> table = getDecodeTable(type);
  for (int k = 0; k < size; ++k) {
    const int bit = packing == Packing::Dense ? k * bits
                    : packing == Packing::PaddedGroups
                        ? k / 16 * 128 + k % 16 * bits
                        : k * 8 + (bits == 4 ? 2 : 0);
    const int code =
        (bytes[bit / 8] | bytes[(bit + bits - 1) / 8] << 8) >> bit % 8 &
        ((1 << bits) - 1);
    if (packing == Packing::PaddedCodes && bytes[k] != code << bit % 8)
      fail("the padding of a ", getName(type), " code is not zero");
    values[k] = table[code];
  }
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
  constexpr int fp4Group = 16;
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

  // `unit` is the weight of the lowest bit that is kept. It and its reciprocal
  // are powers of two, built from f64's biased exponent.
  const int exponent = int(std::bit_cast<uint64_t>(largest) >> 52) -
                       (group > 1 ? kFp4KeptBits : keptBits);
  const auto unit = std::bit_cast<double>(uint64_t(exponent) << 52),
             perUnit = std::bit_cast<double>(uint64_t(2046 - exponent) << 52);
  int64_t units = 0;
  for (int index = 0; index <= count; ++index)
    units += int64_t(terms[index] * perUnit);
  // Round towards zero, by clearing the 29 mantissa bits that f32 lacks.
  constexpr uint64_t droppedBits = (uint64_t(1) << 29) - 1;
  return float(std::bit_cast<double>(
      std::bit_cast<uint64_t>(double(units) * unit) & ~droppedBits));
}

/// PTX ISA, "Matrix Descriptor Format" for wgmma and "Shared memory descriptor"
/// for tcgen05. The two agree on the fields that name neither.
namespace matrix_descriptor {
/// These three count units of kUnitBytes.
constexpr BitField kStartAddress = {0, 13}, kLeadingOffset = {16, 29},
                   kStrideOffset = {32, 45};
constexpr int kUnitBytes = 16;
constexpr BitField kBaseOffset = {49, 51};
/// Reserved in wgmma.
constexpr BitField kLeadingIsAbsolute = {52, 52};
/// An index into kSwizzleBytes.
constexpr BitField kSwizzle = {62, 63};
constexpr std::array kSwizzleBytes = {0, 128, 64, 32};

/// Always 1.
constexpr BitField kTcgen05Constant = {46, 48};
/// tcgen05's swizzle mode has this bit below kSwizzle. Its only valid odd value
/// is the 128-byte swizzle with atoms of 32 bytes.
constexpr BitField kTcgen05WideAtoms = {61, 61};
} // namespace matrix_descriptor

static MatrixDescriptor readSharedFields(uint64_t bits) {
  using namespace matrix_descriptor;
  if (kBaseOffset.read(bits) || kLeadingIsAbsolute.read(bits))
    fail("a descriptor has a base offset or an absolute leading address, which "
         "are not simulated");
  return {kStartAddress.read(bits) * kUnitBytes,
          kLeadingOffset.read(bits) * kUnitBytes,
          kStrideOffset.read(bits) * kUnitBytes,
          kSwizzleBytes[kSwizzle.read(bits)]};
}

MatrixDescriptor MatrixDescriptor::forWgmma(uint64_t bits) {
  return readSharedFields(bits);
}

MatrixDescriptor MatrixDescriptor::forTcgen05(uint64_t bits) {
  using namespace matrix_descriptor;
  if (kTcgen05Constant.read(bits) != 1 || kTcgen05WideAtoms.read(bits))
    fail("a shared-memory descriptor lacks its constant 1, or has a swizzle "
         "that is not simulated");
  return readSharedFields(bits);
}

uint64_t MatrixDescriptor::getAddress(int row, int byte) const {
  const uint64_t group = start + uint64_t(row / 8) * strideBytes;
  return width ? swizzle(group + uint64_t(row % 8 * width + byte), width)
               : group + uint64_t(row % 8 * 16 + byte % 16) +
                     uint64_t(byte / 16) * leadingBytes;
}

MmaRow MatrixDescriptor::read(SharedMemory &shared, ElementType type, int row,
                              MmaRow::Packing packing) const {
  std::array<uint8_t, MmaRow::kBytes> bytes;
  for (int byte = 0; byte < MmaRow::kBytes; byte += 16)
    std::copy_n(shared.read(getAddress(row, byte), 16, Proxy::Async), 16,
                &bytes[byte]);
  return {type, bytes.data(), packing};
}
