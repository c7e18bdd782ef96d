//===- StandIn.h - Reading StableHLO text ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// StableHLO is in no package. These dialects define no ops: they only parse
// the text that JAX prints into its generic form. A compiler that has the real
// dialects does not register them.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_STABLEHLO_STANDIN_H
#define SCALELOOM_DIALECT_STABLEHLO_STANDIN_H

#include "llvm/ADT/StringRef.h"

namespace mlir {
class DialectRegistry;

namespace sl {
/// Takes an op's name without its dialect.
using OpNameTest = bool (*)(llvm::StringRef);

/// For `stablehlo`, `chlo` and Shardy's `sdy`. An op that does not parse and
/// that `isSupported` rejects is reported as unsupported, with no word of
/// syntax.
void registerStableHLOStandIns(DialectRegistry &registry,
                               OpNameTest isSupported);
void registerStableHLOStandIns(DialectRegistry &registry);
} // namespace sl
} // namespace mlir

#endif // SCALELOOM_DIALECT_STABLEHLO_STANDIN_H
