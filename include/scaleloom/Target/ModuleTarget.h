//===- ModuleTarget.h - The chip that a module is lowered for ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_MODULETARGET_H
#define SCALELOOM_TARGET_MODULETARGET_H

#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// Whether lowering has begun, so that the module has a `kernel.target`.
bool hasModuleTarget(ModuleOp module);

/// The target of the module that is or contains `op`. Reports an error if the
/// module names no chip, or an unknown one.
FailureOr<Target> getModuleTarget(Operation *op);

/// Every pass that can begin the lowering calls this first. It gives a module
/// of routed IR its `kernel.target` and `kernel.scale_relayouts`. A module that
/// has a target must agree with `name` and `cudnnVersion`, which may be empty.
FailureOr<Target> settleModuleTarget(ModuleOp module, StringRef name,
                                     StringRef cudnnVersion);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_MODULETARGET_H
