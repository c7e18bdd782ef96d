//===- Target.h - The chips that we compile for ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_TARGET_H
#define SCALELOOM_TARGET_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::sl {

/// On a CPU the target settles only the generated code. The dot kernels are in
/// the runtime, which picks its best ones when it loads a plan.
struct Target {
  StringLiteral name;
  StringLiteral triple;
  /// In LLVM's spelling. The runtime checks each before it runs a plan.
  ArrayRef<StringLiteral> features;
};

/// `host` is the best target that this machine can run. `backend` may be empty.
llvm::Expected<const Target &> lookupTarget(StringRef name, StringRef backend);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_TARGET_H
