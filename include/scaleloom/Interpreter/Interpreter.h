//===- Interpreter.h - What a program means -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The interpreter is slow and plain: it is the definition that kernels and
// rewrites are tested against. Dots and float sums are formed in f64 and
// rounded once, to their accumulator's type. Every other op is rounded to its
// declared type.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_INTERPRETER_INTERPRETER_H
#define SCALELOOM_INTERPRETER_INTERPRETER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "scaleloom/Layout/Npy.h"

namespace mlir::sl {

/// `function` has passed `checkEntry`, and `arguments` match its signature with
/// the dynamic dimensions equal to `extent`. If it names its extents, they are
/// found from the arguments instead, and an Error is thrown unless they agree.
FailureOr<std::vector<scaleloom::HostTensor>>
interpret(func::FuncOp function, ArrayRef<scaleloom::HostTensor> arguments,
          int64_t extent);

} // namespace mlir::sl

#endif // SCALELOOM_INTERPRETER_INTERPRETER_H
