//===- Share.h - What each rank takes of an axis ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_SHARE_H
#define SCALELOOM_RUNTIME_WEIGHTS_SHARE_H

#include "scaleloom/Layout/Format.h"
#include "scaleloom/Layout/Layout.h"

#include <utility>

namespace scaleloom {

/// How tensor parallelism splits one axis of a weight. The axis consists of
/// sections, such as q, k and v. The ranks take consecutive parts of each
/// section, and a part that passes the section's end is padded.
struct Share {
  struct Section {
    int64_t part, size;
    auto operator<=>(const Section &) const = default;
  };

  /// Takes a view such as `[rows 32/64+16/32 x2]` or `[columns 96/352]` off the
  /// end of `name`, if it is there.
  static std::optional<std::pair<Axis, Share>> consume(std::string_view &name);
  std::string toString(Axis axis) const;

  /// The axis's size on one rank, and before it is split.
  int64_t getSize() const;
  int64_t getWholeSize() const;

  /// Why a matrix of this format cannot be cut so, or nothing.
  std::optional<std::string> findFault(const Format &format, Axis axis) const;
  /// The format of a rank's share.
  Format cut(Format format, Axis axis) const;

  auto operator<=>(const Share &) const = default;

  std::vector<Section> sections;
  /// How many neighbouring ranks take the same parts.
  int64_t replicas = 1;
};

/// The fewest rows or columns of a matrix that hold whole blocks of `format`.
/// A scale for all of the axis's `size` rows is the matrix's own, and no block.
int64_t getBlockSize(const Format &format, Axis axis, int64_t size);

/// Whether columns that are worth exactly 0 can be added to any such matrix.
bool canPadColumns(const Format &format);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_SHARE_H
