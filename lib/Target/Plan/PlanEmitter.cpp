//===- PlanEmitter.cpp - From routed IR to a plan -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/PlanEmitter.h"
#include "../../CodeGen/HostCode.h"
#include "../../CodeGen/DeviceCode.h"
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

/// Null after an error.
static std::unique_ptr<PlanBuilder> buildCommands(ModuleOp module,
                                                  const Target &target) {
  FailureOr<func::FuncOp> entry = findEntry(module);
  if (failed(entry) || failed(checkEntry(*entry)))
    return nullptr;
  for (DotOp dot : entry->getOps<DotOp>())
    if (!isOwnBackend(dot.getBackend().value_or("cpu"))) {
      dot.emitError("a plan cannot hold a dot for the back end '")
          << *dot.getBackend() << "'; its host lowers it";
      return nullptr;
    }
  module.getContext()
      ->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect>();
  auto builder = std::make_unique<PlanBuilder>(*entry, target);
  return succeeded(builder->build()) ? std::move(builder) : nullptr;
}

static LogicalResult addCode(PlanBuilder &builder, Location location) {
  if (!builder.code.empty()) {
    FailureOr<std::string> code =
        generateCode(builder.code.getModule(), builder.target.getHost(),
                     CodeKind::SharedObject);
    if (failed(code))
      return failure();
    builder.result.code.assign(code->begin(), code->end());
  }
  return addDeviceCode(location, builder.kernels, builder.target,
                       builder.result);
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
  std::unique_ptr<PlanBuilder> builder = buildCommands(module, target);
  if (!builder ||
      failed(addCode(*builder, UnknownLoc::get(module.getContext()))))
    return failure();
  plan::PlanT &result = builder->result;
  result.weight_source = describeWeights(WeightSource::read(module), folder);
  return plan::serialize(result);
}

FailureOr<std::string> sl::emitAssembly(ModuleOp module, const Target &target) {
  std::unique_ptr<PlanBuilder> builder = buildCommands(module, target);
  if (!builder)
    return failure();
  if (target.device != DeviceKind::Cpu)
    return emitDeviceAssembly(UnknownLoc::get(module.getContext()),
                              builder->kernels, target);
  return generateCode(builder->code.getModule(), target, CodeKind::Assembly);
}
