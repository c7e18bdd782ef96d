//===- Decoder.h - From a statement to its handler --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each statement is decoded once, when its module is loaded, into a Handler
// that runs it for a warp. A decoding function takes (removes) each modifier of
// the opcode that it understands. If any is left over, the instruction is
// refused as unknown, so nothing is silently ignored.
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
  /// Takes the first of `modifiers` that the opcode has. Returns it, or else an
  /// empty string.
  std::string_view takeAny(Names modifiers);
  void require(Names modifiers);
  /// Takes the first modifier that is left, for those whose order matters.
  std::string_view takeNext();
  Type takeType();
  /// Returns Generic if the opcode names no state space.
  Space takeSpace();
  /// `.relaxed`, `.acquire` and their like, and the scope.
  Semantics takeSemantics();
  /// Takes and ignores the cache hints, since they change no result.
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

/// Each decodes one family of instructions, and returns null for the others.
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

/// Reads an operand that must have the same value in every active lane.
inline uint32_t readUniform(Warp &warp, const Operand &operand) {
  return uint32_t(warp[operand][warp.getFirstLane()]);
}

inline void checkAlignment(uint64_t address, int64_t alignment) {
  if (address % alignment != 0)
    fail("an address is not aligned to ", alignment, " bytes");
}

/// The shared-memory swizzle of TMA and the tensor cores, in its mode of
/// `width` bytes: XORs the number of a 16-byte chunk with the low bits of the
/// number of its 128-byte line.
inline uint64_t swizzle(uint64_t address, int64_t width) {
  return width <= 16 ? address
                     : address ^ (address >> 7 & uint64_t(width / 16 - 1)) << 4;
}

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_DECODER_H
