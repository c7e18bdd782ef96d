//===- Chain.h - Finding a layout behind transposes and slices --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A dot's scales often come from a chain of reshapes, transposes, pads and
// slices. We trace each scale's address back through that chain, to find out
// whether an earlier tensor holds the same scales in some other layout.
//
// An address is a sum of index digits (see Layout.h), each times a stride.
// Undoing one op of the chain only rewrites those strides, and wherever they
// describe a layout again, the dot can read that op's source directly. Nothing
// here depends on how a chain is spelled, and the cost does not grow with the
// size of the tensors.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_CHAIN_H
#define SCALELOOM_LAYOUT_CHAIN_H

#include "scaleloom/Layout/Layout.h"

#include <variant>

namespace scaleloom {

/// Where each element of a row-major result is in a row-major source. A reshape
/// moves nothing, and needs no Movement.
struct Movement {
  struct Dimension {
    int64_t size;
    /// The step in the source, which is 0 for a broadcast.
    int64_t stride;
    /// The positions that are not padding.
    int64_t begin = 0, end = size;
  };

  using Sizes = std::span<const int64_t>;

  /// Dimension `i` of the source becomes dimension `targets[i]`, unless it
  /// is 1. With a permutation this is a transpose.
  static Movement broadcast(Sizes source, Sizes result, Sizes targets);
  static Movement slice(Sizes source, Sizes result, Sizes starts, Sizes steps);
  static Movement pad(Sizes source, Sizes result, Sizes low);

  int64_t getResultSize() const;

  /// Whether the result is one range of the source, in order, from `offset` on.
  bool isContiguous() const;
  bool isIdentity() const {
    return isContiguous() && getResultSize() == sourceSize;
  }

  int64_t sourceSize;
  int64_t offset = 0;
  /// Canonical: unpadded dimensions of size 1 are dropped, and neighbours are
  /// merged where they can be.
  std::vector<Dimension> dimensions = {};
};

/// A batch of matrices of scales, without their padding.
struct ScaleShape {
  int64_t batch, rows, columns;
};

/// The range of a tensor's elements that holds scales in `layout`.
struct Window {
  /// Libraries want their operands on a multiple of 16 bytes.
  static constexpr int64_t kAlignment = 16;

  Layout layout;
  int64_t offset, size;
};

/// Why a tensor does not hold the scales in any layout.
enum class ChainObstacle : uint8_t {
  NoDigits,
  ReadsPadding,
  Repeats,
  InterleavesBatch,
  Misaligned,
  Overruns,
};

/// Text that completes a message ending in "because ".
std::string_view describe(ChainObstacle obstacle);

using Absorption = std::variant<Window, ChainObstacle>;

/// `chain` runs backwards from a tensor that holds scales in `layout`. Entry
/// `i` of the result says how the source of `chain[i]` holds them. An obstacle
/// at one depth does not rule out a window at a greater one.
std::vector<Absorption> absorbChain(const Layout &layout, ScaleShape shape,
                                    std::span<const Movement> chain);

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_CHAIN_H
