//===- MachineCode.cpp - From LLVM IR to assembly or a shared object ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MachineCode.h"

#include "support/SharedLibrary.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::sl;

std::unique_ptr<llvm::TargetMachine> sl::createMachine(Location location,
                                                       StringRef triple,
                                                       StringRef processor,
                                                       StringRef features) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  std::string error;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  if (!backend) {
    emitError(location, "this LLVM has no back end for ") << triple;
    return nullptr;
  }
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      llvm::Triple(triple), processor, features, options, llvm::Reloc::PIC_));
}

FailureOr<std::string> sl::emitMachineCode(Location location,
                                           llvm::Module &code,
                                           llvm::TargetMachine &machine,
                                           llvm::CodeGenFileType type) {
  SmallString<0> bytes;
  llvm::raw_svector_ostream os(bytes);
  llvm::legacy::PassManager emission;
  if (machine.addPassesToEmitFile(emission, os, nullptr, type))
    return emitError(location, "this LLVM cannot emit code for ")
           << machine.getTargetTriple().str();
  emission.run(code);
  return std::string(bytes);
}

llvm::Expected<std::string>
sl::runOnFile(StringRef program, ArrayRef<StringRef> flags, StringRef input) {
  SmallString<128> folder;
  if (std::error_code status =
          llvm::sys::fs::createUniqueDirectory("scaleloom", folder))
    return llvm::createStringError("cannot create a temporary folder: " +
                                   status.message());
  llvm::scope_exit cleanUp([&] {
    // NOLINTNEXTLINE(bugprone-unused-return-value): nothing can be done then.
    (void)llvm::sys::fs::remove_directories(folder);
  });
  const std::string from = (folder + "/input").str(),
                    to = (folder + "/output").str(),
                    log = (folder + "/log").str();
  if (llvm::Error error = llvm::writeToOutput(from, [&](raw_ostream &os) {
        os << input;
        return llvm::Error::success();
      }))
    return error;

  SmallVector<StringRef> command = {program, from, "-o", to};
  llvm::append_range(command, flags);
  std::string problem;
  const bool hasFailed =
      llvm::sys::ExecuteAndWait(program, command, std::nullopt,
                                {std::nullopt, log, log}, 0, 0, &problem) != 0;
  auto written = llvm::MemoryBuffer::getFile(hasFailed ? log : to);
  if (hasFailed)
    return llvm::createStringError(
        program + " failed: " +
        (written ? (*written)->getBuffer().trim() : "") + problem);
  if (!written)
    return llvm::createFileError(to, written.getError());
  return (*written)->getBuffer().str();
}

/// Prefers the lld that a wheel carries, then that of the LLVM which we were
/// built with, and then any on the PATH.
static llvm::ErrorOr<std::string> findLinker() {
  if (std::optional<std::string> own = scaleloom::findOwnFile("ld.lld"))
    return *own;
  auto found = llvm::sys::findProgramByName("ld.lld", {SCALELOOM_LLVM_BIN});
  return found ? found : llvm::sys::findProgramByName("ld.lld");
}

/// We run lld as a separate program, because as a library it resets the LLVM
/// options of the process that calls it.
FailureOr<std::string> sl::emitSharedObject(Location location,
                                            llvm::Module &code,
                                            llvm::TargetMachine &machine) {
  llvm::ErrorOr<std::string> linker = findLinker();
  if (!linker)
    return emitError(location, "ld.lld is not on the PATH; install lld");
  FailureOr<std::string> object = emitMachineCode(
      location, code, machine, llvm::CodeGenFileType::ObjectFile);
  if (failed(object))
    return failure();
  llvm::Expected<std::string> linked =
      runOnFile(*linker, {"-shared", "--threads=1"}, *object);
  if (!linked)
    return emitError(location, "cannot link the generated code: ")
           << toString(linked.takeError());
  return *linked;
}
