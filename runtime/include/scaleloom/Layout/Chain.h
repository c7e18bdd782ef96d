//===- Chain.h - Finding a layout behind transposes and slices --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Scales are stored in some layout, in a tensor that a chain of reshapes,
// transposes, pads and slices made from another. Each index digit has a stride
// in that tensor. Walking up the chain rewrites those strides; where they once
// more number a dense range, the earlier tensor holds the same scales in
// another layout. Nothing here depends on how a chain is spelled, and the cost
// does not grow with the size of the tensors.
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
    /// In the source, and 0 for a broadcast.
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
  /// None has size 1 without padding, and no two neighbours could be one.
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

enum class ChainObstacle : uint8_t {
  NoDigits,
  ReadsPadding,
  Repeats,
  InterleavesBatch,
  Misaligned,
  Overruns,
};

/// Goes on from "because ".
std::string_view describe(ChainObstacle obstacle);

using Absorption = std::variant<Window, ChainObstacle>;

/// `chain` runs backwards from a tensor that holds scales in `layout`. Entry
/// `i` of the result says how the source of `chain[i]` holds them. An obstacle
/// at one depth does not rule out a window at a greater one.
std::vector<Absorption> absorbChain(const Layout &layout, ScaleShape shape,
                                    std::span<const Movement> chain);

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_CHAIN_H
