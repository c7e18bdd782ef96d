//===- Parsers.h - What attributes and types parse alike --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_IR_PARSERS_H
#define SCALELOOM_LIB_DIALECT_SL_IR_PARSERS_H

#include "scaleloom/Dialect/SL/IR/SLTypes.h"

#include "mlir/IR/OpImplementation.h"

namespace mlir::sl {

/// Parses a `#sl.format<...>`, or an alias of one. A bare word in its place
/// gets an error that says what to write.
ParseResult parseFormatAttr(AsmParser &parser, FormatAttr &format);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_IR_PARSERS_H
