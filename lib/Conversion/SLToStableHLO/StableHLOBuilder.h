//===- StableHLOBuilder.h - Building StableHLO's ops by name --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_SLTOSTABLEHLO_STABLEHLOBUILDER_H
#define SCALELOOM_LIB_CONVERSION_SLTOSTABLEHLO_STABLEHLOBUILDER_H

#include "mlir/IR/Builders.h"

namespace mlir::sl {

/// Creates an op by name, so it works with the real dialect and with our
/// stand-in.
inline Operation *createStableHLO(OpBuilder &builder, Location location,
                                  const Twine &name, TypeRange results,
                                  ValueRange operands,
                                  ArrayRef<NamedAttribute> attributes = {}) {
  return builder.create(location, builder.getStringAttr("stablehlo." + name),
                        operands, results, attributes);
}

inline LogicalResult loadStableHLO(Operation *op) {
  if (op->getContext()->getOrLoadDialect("stablehlo"))
    return success();
  return op->emitError("no StableHLO dialect is registered; register the real "
                       "one, or our stand-in");
}

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_SLTOSTABLEHLO_STABLEHLOBUILDER_H
