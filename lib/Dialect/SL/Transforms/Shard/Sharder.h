//===- Sharder.h - Building a rank's share of a value -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_SHARD_SHARDER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_SHARD_SHARDER_H

#include "Feeds.h"
#include "weights/Share.h"

#include <map>

namespace mlir::sl {

using scaleloom::Share;

/// Builds each share beside the whole value, which it leaves as it is.
/// It reports only the first error, and builds nothing after that.
class Sharder {
public:
  explicit Sharder(int64_t ranks) : ranks(ranks) {}

  /// How to share out an axis of that size and grain. `weight` is for messages.
  Share choose(int64_t size, const Grain &grain, ParameterOp weight);

  /// Computes only this rank's part of `value`, from parts of what feeds it.
  Value getShare(Value value, int64_t axis, const Share &share);

  /// Reads only this rank's part of the rows or the columns of `weight`.
  Value cutWeight(ParameterOp weight, int64_t axis, const Share &share);

  /// All of `value` again, from the ranks' parts of its last axis.
  Value gatherShares(Value value);

  /// Whether `cutWeight` made `weight`.
  bool isShare(ParameterOp weight) const { return weights.contains(weight); }

  LogicalResult getStatus() const { return failure(hasFailed); }

  const int64_t ranks;
  /// The text of a remark on the first axis that had to be padded, or empty.
  std::string padding;

private:
  Value cutOp(Value value, int64_t axis, const Share &share);
  /// The share of a feed, or nothing if `share` does not carry over to it.
  std::optional<Share> follow(Value value, int64_t axis, const Share &share,
                              const Feed &feed);
  Share followKeyHeads(Operation *attention, int64_t heads);
  void refuse(Operation *op, const Twine &reason);

  DenseMap<std::pair<Value, int64_t>, std::map<Share, Value>> built;
  DenseSet<Operation *> weights;
  bool hasFailed = false;
};

/// The float `scalar` if the i32 `rank` is 0, and otherwise zero, so that a sum
/// over the ranks counts it once.
Value selectOnFirstRank(OpBuilder &builder, Value rank, Value scalar);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_SHARD_SHARDER_H
