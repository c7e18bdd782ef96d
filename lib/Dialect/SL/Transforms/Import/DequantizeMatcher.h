//===- DequantizeMatcher.h - Finding codes and scales ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H

#include "Dequantization.h"

namespace mlir::sl {

/// Roundings to f32 are not kept: they are no larger than the sum's own. With
/// `mayRegroup`, `codes * (a * b)` has two scales and `codes / a` has one, and
/// integers may have a tensor of zero points. Any ops that it creates are pure,
/// and unused so far.
std::optional<Dequantization> matchDequantization(Value tensor,
                                                  bool mayRegroup);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H
