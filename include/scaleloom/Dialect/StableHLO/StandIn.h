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

namespace mlir {
class DialectRegistry;

namespace sl {
void registerStableHLOStandIns(DialectRegistry &registry);
} // namespace sl
} // namespace mlir

#endif // SCALELOOM_DIALECT_STABLEHLO_STANDIN_H
