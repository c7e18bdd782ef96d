//===- Lowering.cpp - From routed IR to a plan ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Lowering.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"
#include "scaleloom/Dialect/Plan/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Serializer/Serializer.h"
#include "scaleloom/Target/Backend.h"
#include "scaleloom/Target/ModuleTarget.h"
#include "support/Version.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

using namespace mlir;
using namespace mlir::sl;

void sl::registerCodeGeneration(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  // A host may have dialects of these names, and then cannot write plans.
  if (registry.getDialectAllocator(
          kernel::KernelDialect::getDialectNamespace()) ||
      registry.getDialectAllocator(plan::PlanDialect::getDialectNamespace()))
    return;
  registry.insert<kernel::KernelDialect, plan::PlanDialect>();
  registerBackends(registry);
}

void sl::buildKernelPipeline(OpPassManager &passes, StringRef target,
                             StringRef cudnnVersion) {
  // The first pass records the target in the module, for the others.
  passes.addPass(kernel::createDispatchOnM({target.str(), cudnnVersion.str()}));
  passes.addPass(kernel::createDispatchTuned());
  passes.addPass(kernel::createAddBackups());
  passes.addPass(createConvertSLToBackend());
  passes.addPass(createConvertSLToCudnn());
  passes.addPass(createConvertSLToNVVM());
  passes.addPass(createConvertSLToROCDL());
  passes.addPass(createConvertSLToCPU());
  passes.addPass(kernel::createCopyLayers());
  passes.addPass(kernel::createBranchOnRows());
  passes.addPass(kernel::createFusePrologues());
  passes.addPass(kernel::createMergeDispatches());
  passes.addPass(kernel::createChooseTiles());
  passes.addPass(kernel::createSplitK());
  passes.addPass(kernel::createJoinLaunches());
}

void sl::buildKernelPipeline(OpPassManager &passes, ModuleOp module,
                             const Target &target) {
  // A Target has a default version of cuDNN even if the user gave none, and
  // that must not override the version in a lowered module.
  buildKernelPipeline(passes, target.name,
                      hasModuleTarget(module)
                          ? ""
                          : scaleloom::formatCudnnVersion(target.cudnnVersion));
}

void sl::buildPlanPipeline(OpPassManager &passes) {
  passes.addPass(createConvertKernelToPlan());
  passes.addPass(plan::createElideCopies());
  passes.addPass(plan::createAssignOffsets());
}

/// Null after an error.
static OwningOpRef<ModuleOp> lowerCopy(ModuleOp module, const Target &target) {
  OwningOpRef<ModuleOp> copy = module.clone();
  if (!hasModuleTarget(module)) {
    FailureOr<func::FuncOp> entry = findEntry(*copy);
    if (failed(entry) || failed(checkEntry(*entry)))
      return nullptr;
    eraseOtherFunctions(*entry);
  }
  PassManager passes(module.getContext());
  buildKernelPipeline(passes, module, target);
  buildPlanPipeline(passes);
  return succeeded(passes.run(*copy)) ? std::move(copy) : nullptr;
}

FailureOr<std::vector<uint8_t>>
sl::emitPlan(ModuleOp module, const Target &target, StringRef folder) {
  OwningOpRef<ModuleOp> lowered = lowerCopy(module, target);
  if (!lowered)
    return failure();
  return serializePlan(*lowered, target, folder);
}

FailureOr<std::string> sl::emitAssembly(ModuleOp module, const Target &target) {
  OwningOpRef<ModuleOp> lowered = lowerCopy(module, target);
  if (!lowered)
    return failure();
  return serializeAssembly(*lowered, target);
}
