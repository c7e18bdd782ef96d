//===- PlanEmitter.cpp - From routed IR to a plan -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/PlanEmitter.h"
#include "../CPU/CodeGen.h"
#include "PlanBuilder.h"
#include "scaleloom/Dialect/SL/Utils/WeightSource.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

#include <filesystem>

using namespace mlir;
using namespace mlir::sl;

static FailureOr<std::string> generate(ModuleOp module, const Target &target,
                                       CodeKind kind, plan::PlanT &result) {
  FailureOr<func::FuncOp> entry = findEntry(module);
  if (failed(entry) || failed(checkEntry(*entry)))
    return failure();
  module.getContext()
      ->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect>();
  PlanBuilder builder(*entry, target);
  if (failed(builder.build()))
    return failure();
  result = std::move(builder.result);
  if (builder.code.empty() && kind == CodeKind::SharedObject)
    return std::string();
  return generateCode(builder.code.getModule(), target.getHost(), kind);
}

static std::unique_ptr<plan::WeightSourceT>
describeWeights(const WeightSource &source, StringRef folder) {
  if (source.path.empty())
    return nullptr;
  // A file's own link is not followed: in a Hugging Face cache it leads away
  // from its config.
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path path = fs::absolute(source.path, error);
  path =
      fs::is_directory(path, error)
          ? fs::weakly_canonical(path, error)
          : fs::weakly_canonical(path.parent_path(), error) / path.filename();
  auto stored = std::make_unique<plan::WeightSourceT>();
  stored->path = folder.empty()
                     ? path
                     : path.lexically_proximate(fs::weakly_canonical(
                           fs::absolute(folder.str(), error), error));
  stored->scale_layout = source.scaleLayout;
  stored->nibble_order = source.nibbleOrder;
  if (int64_t rank = 0; !StringRef(source.rank).getAsInteger(10, rank))
    stored->rank = rank;
  return stored;
}

void sl::registerCodeGeneration(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

FailureOr<std::vector<uint8_t>>
sl::emitPlan(ModuleOp module, const Target &target, StringRef folder) {
  plan::PlanT result;
  FailureOr<std::string> code =
      generate(module, target, CodeKind::SharedObject, result);
  if (failed(code))
    return failure();
  result.code.assign(code->begin(), code->end());
  result.weight_source = describeWeights(WeightSource::read(module), folder);
  if (std::optional<std::string> missing = plan::describeMissingCode(result))
    emitWarning(UnknownLoc::get(module.getContext()), *missing);
  return plan::serialize(result);
}

FailureOr<std::string> sl::emitAssembly(ModuleOp module, const Target &target) {
  if (target.device != DeviceKind::Cpu)
    return emitError(UnknownLoc::get(module.getContext()),
                     "there is no assembly to write: Scaleloom generates no "
                     "device code for ")
           << target.name;
  plan::PlanT unused;
  return generate(module, target, CodeKind::Assembly, unused);
}
