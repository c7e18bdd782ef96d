//===- ScaleBlocks.h - Where a scale is constant ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_SCALEBLOCKS_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_SCALEBLOCKS_H

#include "Dequantization.h"
#include "ElementFormula.h"

namespace mlir::sl {

/// Which positions along an axis are known to have equal scales.
struct ScaleKeys {
  int64_t get(int64_t index) const {
    return keys.empty() ? index / repeat : keys[index];
  }
  /// Whether runs of equal scales have under two elements, on average.
  bool isFine(int64_t size) const;
  /// Whether all runs are equally long, or are multiples of 16.
  bool isRegular(int64_t size) const;

  /// The length of every run, unless there are `keys`.
  int64_t repeat = 1;
  std::vector<int32_t> keys = {};
};

/// An axis with padding that makes its blocks whole, and perhaps with the
/// members of each block brought together.
class AxisOrder {
public:
  /// The axis as it is.
  explicit AxisOrder(int64_t size) : size(size) {}

  /// An order in which all of `scales` are constant on equal blocks, of a
  /// multiple of 16 elements if that takes little padding.
  static std::optional<AxisOrder>
  choose(int64_t size, ArrayRef<const ScaleKeys *> scales, bool mayReorder);

  bool isIdentity() const { return sources.empty(); }
  int64_t getLength() const {
    return isIdentity() ? size : std::ssize(sources);
  }
  /// The longest equal blocks on which `scale` is constant.
  int64_t getBlock(const ScaleKeys &scale) const;

  /// Puts dimension `dim` of `tensor` in this order. Padding is `fill`, or
  /// without that repeats the element before it.
  Value apply(OpBuilder &builder, Value tensor, size_t dim,
              TypedAttr fill = {}) const;
  /// The inverse.
  Value undo(OpBuilder &builder, Value tensor, size_t dim) const;
  /// The old index of the start of block `index`. Any table that this needs is
  /// built by `outer`.
  Value locateBlock(OpBuilder &outer, IndexBuilder &at, Value index,
                    int64_t block) const;

private:
  int64_t getSource(int64_t index) const {
    return isIdentity() ? index : std::max(sources[index], ~sources[index]);
  }

  int64_t size;
  /// The old index of each element. Padding holds `~index` of the element
  /// before it.
  std::vector<int32_t> sources;
};

/// One scale, zero point or offset of a matrix `[batch.., rows, K]`.
class ScaleBlocks {
public:
  ScaleBlocks(OpBuilder &builder, const MatchedScale &scale);

  const ScaleKeys &getColumns() const { return columns; }
  const ScaleKeys &getRows();
  const MatchedScale &getScale() const { return scale; }

  /// One scale for each block, `[batch.., row blocks, column blocks]`.
  Value sample(const AxisOrder &rowOrder, int64_t rowBlock,
               const AxisOrder &columnOrder, int64_t columnBlock);

  /// Whether it is taken out of the format, and applied to the other operand.
  bool isAcross = false;

private:
  ScaleKeys findKeys(size_t dim);
  const ElementFormula &getFormula();

  OpBuilder *builder;
  MatchedScale scale;
  std::unique_ptr<ElementFormula> formula;
  ScaleKeys columns;
  std::optional<ScaleKeys> rows;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_SCALEBLOCKS_H
