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

// Each pipeline leaves alone what is already done, so that it can go on from IR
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

/// Both lower a copy of a module that the pipeline has routed and hoisted, or
/// of one at any later level, and serialize it. The path of any weights is
/// recorded from `folder`, where the plan will be; if that is empty, in full.
FailureOr<std::vector<uint8_t>> emitPlan(ModuleOp module, const Target &target,
                                         StringRef folder = ".");
/// For a GPU, its kernels. For a CPU, the generated epilogues and loops: the
/// dot kernels are in the runtime.
FailureOr<std::string> emitAssembly(ModuleOp module, const Target &target);

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_LOWERING_H
