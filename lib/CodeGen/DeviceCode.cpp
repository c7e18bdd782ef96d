//===- DeviceCode.cpp - From a plan's kernels to what a driver loads ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DeviceCode.h"

#include "MachineCode.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;
using namespace mlir::sl;
namespace schema = scaleloom::plan;

/// A plan has an AMD code object in each of these versions: HIP 5 reads the
/// first, and later releases prefer the second.
static constexpr int kCodeObjectVersions[] = {4, 5};

namespace {

/// A plan's kernels as one LLVM module, with what that module depends on.
struct LinkedKernels {
  LinkedKernels(Location location, KernelLibrary &kernels, const Target &target)
      : machine(createMachine(location, target.triple, target.name,
                              target.ptxVersion
                                  ? "+ptx" + std::to_string(target.ptxVersion)
                                  : "")),
        module(machine ? kernels.link(target, *machine, context) : nullptr) {}

  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  /// Null after an error.
  std::unique_ptr<llvm::Module> module;
};

} // namespace

static void setCodeObjectVersion(llvm::Module &module, int version) {
  module.setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version",
                       100 * version);
}

FailureOr<std::string> sl::emitDeviceAssembly(Location location,
                                              KernelLibrary &kernels,
                                              const Target &target) {
  LinkedKernels linked(location, kernels, target);
  if (!linked.module)
    return failure();
  if (target.device == DeviceKind::Hip) {
    setCodeObjectVersion(*linked.module, kCodeObjectVersions[0]);
    // Verbose assembly has comments that give each kernel's registers and
    // loops.
    linked.machine->Options.MCOptions.AsmVerbose = true;
  }
  return emitMachineCode(location, *linked.module, *linked.machine,
                         llvm::CodeGenFileType::AssemblyFile);
}

static llvm::ErrorOr<std::string> findPtxas() {
  auto found = llvm::sys::findProgramByName("ptxas");
  const std::string toolkit =
      llvm::sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda");
  return found ? found
               : llvm::sys::findProgramByName("ptxas", {toolkit + "/bin"});
}

/// Returns the cubin, or an empty string if the plan will have only PTX. A
/// failure of ptxas is an error if the user named the program, and otherwise a
/// warning.
static FailureOr<std::string> assemblePtx(Location location, StringRef ptx,
                                          const Target &target) {
  llvm::ErrorOr<std::string> ptxas =
      target.ptxas.empty() ? findPtxas()
                           : llvm::sys::findProgramByName(target.ptxas);
  if (target.ptxas == "none" || (target.ptxas.empty() && !ptxas))
    return std::string();
  llvm::Expected<std::string> cubin =
      runOnFile(ptxas ? *ptxas : target.ptxas, {"-arch", target.name}, ptx);
  if (cubin)
    return *cubin;
  if (!target.ptxas.empty())
    return emitError(location, toString(cubin.takeError()));
  emitWarning(location, "the plan has only PTX, as ")
      << toString(cubin.takeError());
  return std::string();
}

static LogicalResult addPtx(Location location, KernelLibrary &kernels,
                            const Target &target, schema::PlanT &plan) {
  FailureOr<std::string> ptx = emitDeviceAssembly(location, kernels, target);
  if (failed(ptx))
    return failure();
  FailureOr<std::string> cubin = assemblePtx(location, *ptx, target);
  if (failed(cubin))
    return failure();
  plan.device_source = *ptx;
  plan.device_binary.assign(cubin->begin(), cubin->end());
  return success();
}

static LogicalResult addCodeObjects(Location location, KernelLibrary &kernels,
                                    const Target &target, schema::PlanT &plan) {
  LinkedKernels linked(location, kernels, target);
  if (!linked.module)
    return failure();
  plan.device_source = llvm::to_string(*linked.module);
  for (int version : kCodeObjectVersions) {
    std::unique_ptr<llvm::Module> copy = llvm::CloneModule(*linked.module);
    setCodeObjectVersion(*copy, version);
    FailureOr<std::string> bytes =
        emitSharedObject(location, *copy, *linked.machine);
    if (failed(bytes))
      return failure();
    schema::CodeObjectT &object = *plan.code_objects.emplace_back(
        std::make_unique<schema::CodeObjectT>());
    object.version = version;
    object.bytes.assign(bytes->begin(), bytes->end());
  }
  return success();
}

LogicalResult sl::addDeviceCode(Location location, KernelLibrary &kernels,
                                const Target &target, schema::PlanT &plan) {
  if (kernels.empty())
    return success();
  return (target.device == DeviceKind::Hip ? addCodeObjects : addPtx)(
      location, kernels, target, plan);
}
