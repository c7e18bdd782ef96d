//===- GatheredStack.h - Matrices that ids choose ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_GATHEREDSTACK_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_GATHEREDSTACK_H

#include "RaggedDot.h"

namespace mlir::sl {

/// Matches a tensor such as `dequantize(codes[ids], scales[ids])`: all of its
/// gathers use the same ids, and no op mixes different tokens. The gathers can
/// then move to the end, as in `dequantize(codes, scales)[ids]`, and `build`
/// gives that stack of every expert's matrix.
class GatheredStack {
public:
  using Dims = SmallVector<int64_t>;

  /// `tokens` are the dimensions of `tensor` along which the ids run, in order.
  /// None has size 1.
  static std::optional<GatheredStack> match(const SourceOp &user, Value tensor,
                                            const Dims &tokens);

  /// Every expert's matrix, translated. The first of `tokens` counts them, and
  /// the others have size 1.
  FailureOr<Value> build(const EarlierOps &earlier);

  /// Whether the stacks are known to come from a call's inputs.
  bool changesWithEachCall(const EarlierOps &earlier) const;

  /// One id for each token. An id outside the stack is clamped, as in a gather.
  Value getIds() const { return ids; }
  int64_t getNumExperts() const { return numExperts; }

  /// Null, or an i1 for each token. Where it is false the gathers give a
  /// constant, as in `jnp.take`.
  Value getMask() const { return mask; }
  /// Whether the matrix of such a token is all NaN. If not, it is one more
  /// expert, after the others.
  bool fillsWithNaN() const { return isFillNaN; }

private:
  /// A gather of one slice of `stack` for each token.
  struct Lookup {
    Value stack;
    /// The box that the slices come from.
    Dims starts, sizes;
    /// For each dimension of the stack, the result's; or -1 if it has none.
    Dims targets;
    /// Null unless a select by the mask follows.
    TypedAttr fill = {};
  };
  struct Step {
    Dims tokens;
    std::optional<Lookup> lookup = std::nullopt;
  };

  explicit GatheredStack(const SourceOp &user) : user(&user) {}

  bool visit(Value value, const Dims &tokens, int depth);
  bool visitOperands(Operation *op, const Dims &tokens, int depth);
  std::optional<Lookup> matchLookup(Value value, const Dims &tokens);
  std::optional<Lookup> matchFilledLookup(Value value, const Dims &tokens);
  /// The starts and strides of a slice that keeps `tokens` whole.
  std::optional<std::pair<Dims, Dims>> readSlice(Operation *op,
                                                 const Dims &tokens) const;
  bool findNaNFill() const;

  const SourceOp *user;
  /// Each value comes after those that it is computed from.
  llvm::MapVector<Value, Step> steps;
  Value ids, mask;
  int64_t numExperts = 0;
  bool isFillNaN = false;

  friend class StackBuilder;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_GATHEREDSTACK_H
