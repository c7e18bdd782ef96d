//===- MachineCode.h - From LLVM IR to machine code -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_MACHINECODE_H
#define SCALELOOM_LIB_CODEGEN_MACHINECODE_H

#include "mlir/IR/Location.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::sl {

/// Returns null after an error. The machine never fuses a multiply and an add,
/// which would skip a rounding.
std::unique_ptr<llvm::TargetMachine> createMachine(Location location,
                                                   StringRef triple,
                                                   StringRef processor,
                                                   StringRef features);

FailureOr<std::string> emitMachineCode(Location location, llvm::Module &code,
                                       llvm::TargetMachine &machine,
                                       llvm::CodeGenFileType type);

FailureOr<std::string> emitSharedObject(Location location, llvm::Module &code,
                                        llvm::TargetMachine &machine);

/// Runs `program` on a file with `input`, and gives the file that it writes.
llvm::Expected<std::string>
runOnFile(StringRef program, ArrayRef<StringRef> flags, StringRef input);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_MACHINECODE_H
