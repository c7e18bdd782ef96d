//===- Decoder.h - From a statement to its handler --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A decoder takes each modifier that it understands. Any that is left makes the
// instruction unknown, so nothing is ever ignored.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_DECODER_H
#define SCALELOOM_SIMULATOR_PTX_DECODER_H

#include "ptx/Cluster.h"
#include "support/Error.h"

#include <algorithm>

namespace scaleloom::sim {

struct Type {
  /// b, u, s or f; or p for a predicate.
  char kind;
  int bits;

  uint64_t truncate(uint64_t value) const {
    return bits >= 64 ? value : value & ((uint64_t(1) << bits) - 1);
  }
  uint64_t extend(uint64_t value) const {
    return kind == 's' ? uint64_t(int64_t(value << (64 - bits)) >> (64 - bits))
                       : truncate(value);
  }
};

class Decoder {
public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(const Statement &statement, const Chip &chip);

  bool take(std::string_view modifier);
  /// The first of these that is there, or else empty.
  std::string_view takeAny(Names modifiers);
  void require(Names modifiers);
  /// The first one that is left.
  std::string_view takeNext();
  Type takeType();
  /// Generic if there is none.
  Space takeSpace();
  /// `.relaxed`, `.acquire` and their like, and the scope.
  Semantics takeSemantics();
  /// Hints change no result.
  void takeCacheHints();
  void requireFeature(std::string_view feature) const;
  [[noreturn]] void refuse() const { fail("unknown instruction"); }
  bool isDone() const { return modifiers.empty(); }

  size_t size() const { return statement.operands.size(); }
  /// Each checks the operand's kind.
  const Operand &value(size_t index) const {
    return get(index, Operand::Kind::Value);
  }
  const Operand &address(size_t index) const {
    return get(index, Operand::Kind::Address);
  }
  const Operand &get(size_t index, Operand::Kind kind) const;
  /// A single value counts as a list. A `count` of 0 takes any length.
  std::span<const Operand> list(size_t index, size_t count) const;

  std::string_view name;
  const Statement &statement;
  const Chip &chip;
  /// The width of each half, once a type such as f16x2 is taken; otherwise 0.
  int halfBits = 0;
  /// Whether the space that was taken is `.shared::cluster`.
  bool isClusterWide = false;

private:
  std::vector<std::string_view> modifiers;
};

/// Each returns null for the instructions of the others.
Handler decodeArithmetic(Decoder &decoder);
Handler decodeAsyncCopy(Decoder &decoder);
Handler decodeBarrier(Decoder &decoder);
Handler decodeConversion(Decoder &decoder);
Handler decodeLaneExchange(Decoder &decoder);
Handler decodeLoadStore(Decoder &decoder);
Handler decodeControl(Decoder &decoder);
Handler decodeTcgen05(Decoder &decoder);
Handler decodeWarpMma(Decoder &decoder);
Handler decodeWgmma(Decoder &decoder);

/// Throws, naming the line, for an instruction that is unknown or that the chip
/// lacks.
Kernel decodeKernel(KernelText text, const Chip &chip);

/// Of an operand that every active lane gives alike.
inline uint32_t readUniform(Warp &warp, const Operand &operand) {
  return uint32_t(warp[operand][warp.getFirstLane()]);
}

inline void checkAlignment(uint64_t address, int64_t alignment) {
  if (address % alignment != 0)
    fail("an address is not aligned to ", alignment, " bytes");
}

/// XORs the 16-byte chunk of an address with its row, in rows of `width` bytes.
inline uint64_t swizzle(uint64_t address, int64_t width) {
  return width <= 16 ? address
                     : address ^ (address >> 7 & uint64_t(width / 16 - 1)) << 4;
}

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_DECODER_H
