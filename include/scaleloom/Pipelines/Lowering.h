//===- Lowering.h - From routed IR to a plan --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_LOWERING_H
#define SCALELOOM_PIPELINES_LOWERING_H

#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::sl {

/// Registers the dialects, rules and translations that the functions below
/// need.
void registerCodeGeneration(DialectRegistry &registry);

// Each pipeline skips work that is already done, so that it can resume from IR
// that was printed at any point.

/// From routed IR to kernel IR. `target` and `cudnnVersion` are as for
/// `lookupTarget`, and are empty to take the module's own.
void buildKernelPipeline(OpPassManager &passes, StringRef target,
                         StringRef cudnnVersion = {});
/// The same, for a target that has been looked up.
void buildKernelPipeline(OpPassManager &passes, ModuleOp module,
                         const Target &target);
/// From kernel IR to plan IR with every offset assigned.
void buildPlanPipeline(OpPassManager &passes);

/// Lowers a copy of a module, which is routed IR or any later level, and
/// serializes it. The path of any weights is recorded relative to `folder`,
/// where the plan will be, or as an absolute path if `folder` is empty.
FailureOr<std::vector<uint8_t>> emitPlan(ModuleOp module, const Target &target,
                                         StringRef folder = ".");
/// Lowers a copy likewise, and returns its assembly. For a GPU that is its
/// kernels. For a CPU it is only the generated epilogues and loops, since the
/// dot kernels are in the runtime.
FailureOr<std::string> emitAssembly(ModuleOp module, const Target &target);

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_LOWERING_H
