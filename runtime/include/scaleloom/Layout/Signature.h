//===- Signature.h - Checking tensors against a signature -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_SIGNATURE_H
#define SCALELOOM_LAYOUT_SIGNATURE_H

#include "scaleloom/Layout/ElementType.h"

#include <string>
#include <vector>

namespace scaleloom {

struct TensorSpec {
  static constexpr int64_t kDynamic = -1;

  ElementType type;
  std::vector<int64_t> shape;

  int64_t getBytes(int64_t extent) const;
  std::vector<int64_t> getShape(int64_t extent) const;
};

/// A shape of any rank, as a batch of matrices.
struct MatrixShape {
  /// `extent` stands for a dynamic dimension.
  MatrixShape(std::span<const int64_t> shape, int64_t extent);

  int64_t getTotalRows() const { return batch * rows; }

  int64_t batch = 1, rows = 1, columns = 1;
};

/// These keep every size and stride far from overflow.
inline constexpr int64_t kMaxRank = 32;
inline constexpr int64_t kMaxExtent = int64_t(1) << 30;
inline constexpr int64_t kMaxDynamicExtent = int64_t(1) << 20;
inline constexpr int64_t kMaxElements = int64_t(1) << 40;

/// Throws if a static shape exceeds those limits.
void checkLimits(std::span<const int64_t> shape);

/// As in "[4, ?, 64]".
std::string formatShape(std::span<const int64_t> shape);

/// Learns a function's one dynamic extent from the first shape that has it, and
/// checks later shapes against it.
class ShapeChecker {
public:
  explicit ShapeChecker(int64_t maxExtent, bool countsTokens = false)
      : maxExtent(maxExtent), countsTokens(countsTokens) {}

  /// For a function that names its extents, which an ExtentSolver checks.
  static ShapeChecker forStaticSizes() { return ShapeChecker(kAnyExtents); }

  /// Throws an Error whose text is to follow the tensor's name, as in
  /// "has shape ...".
  void check(std::span<const int64_t> expected,
             std::span<const int64_t> actual);
  int64_t getExtent() const { return extent.value_or(0); }

  /// Lets the shapes that start with `?` have one more axis in front, of 1 to
  /// `most` sequences.
  void allowSequences(int64_t most) { maxSequences = most; }
  /// The size of that axis; 0 if the shapes lack it.
  int64_t getSequences() const { return sequences; }

private:
  static constexpr int64_t kAnyExtents = -1;

  int64_t maxExtent;
  bool countsTokens;
  std::optional<int64_t> extent;
  int64_t maxSequences = 0, sequences = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_SIGNATURE_H
