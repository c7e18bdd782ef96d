//===- KernelLibrary.h - A plan's GPU kernels -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_KERNELLIBRARY_H
#define SCALELOOM_LIB_CODEGEN_KERNELLIBRARY_H

#include "../Backend/GPU/device/Config.h"
#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::sl {

StringRef getKernelBitcode(DeviceKind device);

/// Equal launches share a kernel, so a model's layers are compiled once.
class KernelLibrary {
public:
  /// The symbol of the function `entry` of kernels/, specialised to `config`.
  /// `generated` defines its `sl_element`, if it has one.
  std::string add(StringRef entry, const scaleloom::gpu::Config &config,
                  OwningOpRef<ModuleOp> generated);

  bool empty() const { return kernels.empty(); }

  /// Consumes the kernels, and gives one optimised module. Null after an error.
  std::unique_ptr<llvm::Module> link(const Target &target,
                                     llvm::TargetMachine &machine,
                                     llvm::LLVMContext &context);

  struct Specialization {
    StringRef entry;
    scaleloom::gpu::Config config;
    OwningOpRef<ModuleOp> generated;
    std::string symbol;
  };

private:
  std::vector<Specialization> kernels;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_KERNELLIBRARY_H
