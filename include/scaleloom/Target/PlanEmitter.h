//===- PlanEmitter.h - Routed IR as a plan --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_PLANEMITTER_H
#define SCALELOOM_TARGET_PLANEMITTER_H

#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// Registers the dialects and translations that the functions below need.
void registerCodeGeneration(DialectRegistry &registry);

/// Both take a module that the pipeline has routed and hoisted.  The path of
/// any weights is recorded from `folder`, where the plan will be; if that is
/// empty, in full.
FailureOr<std::vector<uint8_t>> emitPlan(ModuleOp module, const Target &target,
                                         StringRef folder = ".");
/// For a GPU, its kernels. For a CPU, the generated epilogues and loops: the
/// dot kernels are in the runtime.
FailureOr<std::string> emitAssembly(ModuleOp module, const Target &target);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_PLANEMITTER_H
