//===- View.h - Chains of reshapes, transposes and broadcasts -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Any such chain reduces to one form. Each dimension of the result splits into
// runs, slowest first, and each run steps through the row-major source with one
// stride. A broadcast is a run of stride 0. For a 2x3 source, as [size:stride]:
//
//   itself                      [2:3] [3:1]
//   transposed                  [3:1] [2:3]
//   each element four times     [2:3] [3:1, 4:0]       (shape 2x12)
//
// So "one scale per block of 4" can be read off, however it was spelled.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_VIEW_H
#define SCALELOOM_LAYOUT_VIEW_H

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace scaleloom {

class View {
public:
  struct Run {
    int64_t size;
    int64_t stride;

    bool isBroadcast() const { return stride == 0; }
    bool operator==(const Run &) const = default;
  };
  /// Canonical: no run has size 1, and no two neighbours could be merged.
  using Dimension = std::vector<Run>;

  /// The source itself.
  explicit View(std::span<const int64_t> shape);

  /// Nothing if a new dimension would end in the middle of a run.
  std::optional<View> reshape(std::span<const int64_t> shape) const;

  /// Dimension `i` becomes dimension `targets[i]` of `shape`, and the others
  /// are broadcast. A dimension of size 1 may have any target. With a
  /// permutation this is a transpose.
  View broadcast(std::span<const int64_t> shape,
                 std::span<const int64_t> targets) const;

  /// How many neighbours along `dim` are always the same source element.
  int64_t getRepeat(size_t dim) const;
  /// Keeps one of each group of such neighbours.
  View dropRepeat(size_t dim) const;

  bool hasBroadcast(size_t dim) const;
  bool hasBroadcast() const;

  std::span<const Dimension> getDimensions() const { return dimensions; }
  std::vector<int64_t> getShape() const;

  bool operator==(const View &) const = default;

private:
  View() = default;

  std::vector<Dimension> dimensions;
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_VIEW_H
