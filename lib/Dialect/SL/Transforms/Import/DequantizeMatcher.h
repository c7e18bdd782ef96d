//===- DequantizeMatcher.h - Finding codes and scales ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H

#include "Dequantization.h"

#include "llvm/ADT/DenseSet.h"

#include <array>

namespace mlir::sl {

/// The tensors that earlier searches have ruled out. Sharing them among the
/// dots of a function keeps each dot from walking back along the whole residual
/// stream again. While this lives, no op but an `sl.dot` may be erased.
struct MatchMisses {
  /// Tensors that are no dequantization, indexed by `mayRegroup`.
  std::array<DenseSet<Value>, 2> unmatched;
  /// Tensors that depend on wide floats which are not constants.
  DenseSet<Value> madeOfFloats;
};

/// Finds the codes and scales from which `tensor` is computed. Roundings to f32
/// are dropped, since the dot's own sum rounds as much. With `mayRegroup`,
/// `codes * (a * b)` has two scales and `codes / a` has one, and integers may
/// have a tensor of zero points. Any ops that it creates are pure, and unused
/// so far.
std::optional<Dequantization> matchDequantization(Value tensor, bool mayRegroup,
                                                  MatchMisses &misses);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H
