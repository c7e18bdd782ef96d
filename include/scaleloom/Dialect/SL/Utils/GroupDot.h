//===- GroupDot.h - One group of a ragged dot -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_GROUPDOT_H
#define SCALELOOM_DIALECT_SL_UTILS_GROUPDOT_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

namespace mlir::sl {

/// An estimate of how the rows of a ragged dot fall into its groups. Only a
/// call knows the true counts, so kernels and tiles are chosen as if each group
/// had twice its even share.
struct GroupSpread {
  /// For a dot with this result and right operand.
  GroupSpread(Type result, Type rhs);

  /// The rows of the result, in a call with that dynamic extent.
  int64_t countRows(int64_t extent) const {
    return isDynamic ? rowsPerExtent * extent : rowsPerExtent;
  }
  int64_t countBusyGroups(int64_t extent) const {
    return std::min(groups, countRows(extent));
  }
  int64_t getRowsPerGroup(int64_t extent) const;
  /// The largest extent at which `getRowsPerGroup` is at most `rows`, or else
  /// 1.
  int64_t getExtentFor(int64_t rows) const;

  int64_t groups, rowsPerExtent = 1;
  bool isDynamic = false;
};

/// A dense dot that stands for one group of a ragged dot for as long as this
/// lives. So the rules of kernels are written once, for `sl.dot`.
class GroupDot {
public:
  /// It has the routing and the pins of `op`, no epilogue, and the rows that a
  /// group is expected to have in the largest call.
  explicit GroupDot(RaggedDotOp op);
  GroupDot(const GroupDot &) = delete;
  GroupDot &operator=(const GroupDot &) = delete;
  ~GroupDot();

  operator DotOp() const { return dot; }

private:
  DotOp dot;
};

/// Whether a GroupDot holds `dot`.
bool isGroupDot(DotOp dot);

/// Gives `visit` the dense dot by which kernels judge `op`.
inline auto withDenseDot(DotOp op, auto visit) { return visit(op); }
inline auto withDenseDot(RaggedDotOp op, auto visit) {
  return visit(DotOp(GroupDot(op)));
}

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_GROUPDOT_H
