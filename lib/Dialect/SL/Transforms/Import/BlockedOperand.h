//===- BlockedOperand.h - From a match to a format --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_BLOCKEDOPERAND_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_BLOCKEDOPERAND_H

#include "DequantizeMatcher.h"
#include "ScaleBlocks.h"

namespace mlir::sl {

/// What `sl.assemble` takes.
struct ScaledParts {
  Value assemble(OpBuilder &builder) const;

  Format format;
  Value codes;
  SmallVector<Value> levels = {};
  /// Factors and an addend that the format leaves out, each
  /// `[batch.., row blocks, K]`.
  SmallVector<Value> acrossScales = {};
  Value acrossOffset = {};
};

/// A dot's operand that is dequantized, with the blocks of each of its scales.
class BlockedOperand {
public:
  /// Everything is built where `builder` stands.
  static std::unique_ptr<BlockedOperand> match(OpBuilder &builder,
                                               Value operand, bool mayRegroup,
                                               MatchMisses &misses);

  const Dequantization &getMatch() const { return found; }
  bool hasOffset() const { return zeros || offset; }
  /// The scales, zero points and offset.
  SmallVector<ScaleBlocks *> getFactors();

  /// Sets `isAcross` on the factors that change with each step along K, and so
  /// have no blocks there, and on those that cannot be applied without them.
  /// Returns the marked factors.
  SmallVector<ScaleBlocks *> markAcross();

  /// Builds the codes and scales, with their axes in these orders. Nothing if
  /// no kernel takes the format. With `acrossBlock`, the factors marked
  /// `isAcross` are left out of the format, and sampled in blocks of that many
  /// rows. Padding dequantizes to 0, unless there is an offset.
  std::optional<ScaledParts> build(const AxisOrder &rows,
                                   const AxisOrder &columns,
                                   int64_t acrossBlock = 0);

  /// Whether `build` gives each row scales of its own, but for global ones.
  bool keepsRowsApart = false;

private:
  BlockedOperand(OpBuilder &builder, Location location, Dequantization found);

  std::pair<ScaleLevel, Value> buildLevel(ScaleBlocks &factor,
                                          const AxisOrder &rows,
                                          const AxisOrder &columns,
                                          bool isPerRow);
  /// Subtracts from each block's codes as much of its zero point as signed
  /// codes of the same width allow. Returns what is left to add, in units of
  /// the scale.
  Value center(ScaledParts &parts, Value points, int64_t rowBlock,
               int64_t columnBlock);
  void addZeroPoints(ScaledParts &parts, const AxisOrder &rows,
                     const AxisOrder &columns, int64_t acrossBlock);
  Value buildValidity();

  OpBuilder &builder;
  Location location;
  Dequantization found;
  SmallVector<ScaleBlocks, 2> scales;
  std::optional<ScaleBlocks> zeros, offset;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_BLOCKEDOPERAND_H
