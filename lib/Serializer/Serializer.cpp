//===- Serializer.cpp - From plan IR to a plan file -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Serializer/Serializer.h"
#include "../CodeGen/DeviceCode.h"
#include "../CodeGen/HostCode.h"
#include "PlanWriter.h"
#include "scaleloom/Dialect/SL/Utils/WeightSource.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <filesystem>

using namespace mlir;
using namespace mlir::sl;

/// Null after an error.
static std::unique_ptr<PlanWriter> writeCommands(ModuleOp module,
                                                 const Target &target) {
  auto programs = module.getOps<plan::ProgramOp>();
  if (!llvm::hasSingleElement(programs)) {
    module.emitError("expected one plan.program; run convert-kernel-to-plan");
    return nullptr;
  }
  module.getContext()
      ->loadDialect<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect>();
  auto writer = std::make_unique<PlanWriter>(*programs.begin(), target);
  return succeeded(writer->write()) ? std::move(writer) : nullptr;
}

static LogicalResult addCode(PlanWriter &writer, Location location) {
  if (!writer.functions.empty()) {
    FailureOr<std::string> code = generateCode(
        writer.functions.getModule(), writer.host, CodeKind::SharedObject);
    if (failed(code))
      return failure();
    writer.result.code.assign(code->begin(), code->end());
  }
  return addDeviceCode(location, writer.kernels, writer.target, writer.result);
}

static std::unique_ptr<schema::WeightSourceT>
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
  auto stored = std::make_unique<schema::WeightSourceT>();
  stored->path = folder.empty()
                     ? path
                     : path.lexically_proximate(fs::weakly_canonical(
                           fs::absolute(folder.str(), error), error));
  stored->scale_layout = source.scaleLayout;
  stored->nibble_order = source.nibbleOrder;
  if (int64_t rank = 0; !StringRef(source.rank).getAsInteger(10, rank))
    stored->rank = rank;
  for (const auto &[name, value] : source.config) {
    stored->config.push_back(std::make_unique<schema::SettingT>());
    stored->config.back()->name = name;
    stored->config.back()->value = value;
  }
  return stored;
}

FailureOr<std::vector<uint8_t>>
sl::serializePlan(ModuleOp module, const Target &target, StringRef folder) {
  std::unique_ptr<PlanWriter> writer = writeCommands(module, target);
  if (!writer || failed(addCode(*writer, UnknownLoc::get(module.getContext()))))
    return failure();
  writer->result.weight_source =
      describeWeights(WeightSource::read(module), folder);
  return schema::serialize(writer->result);
}

FailureOr<std::string> sl::serializeAssembly(ModuleOp module,
                                             const Target &target) {
  std::unique_ptr<PlanWriter> writer = writeCommands(module, target);
  if (!writer)
    return failure();
  if (target.device != DeviceKind::Cpu)
    return emitDeviceAssembly(UnknownLoc::get(module.getContext()),
                              writer->kernels, target);
  return generateCode(writer->functions.getModule(), target,
                      CodeKind::Assembly);
}
