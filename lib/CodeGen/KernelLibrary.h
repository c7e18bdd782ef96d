//===- KernelLibrary.h - A plan's GPU kernels -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_KERNELLIBRARY_H
#define SCALELOOM_LIB_CODEGEN_KERNELLIBRARY_H

#include "scaleloom/Target/JointLaunch.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::sl {

/// Collects the GPU kernels that a plan launches. Equal launches share a
/// kernel, so a model's layers are compiled once.
class KernelLibrary {
public:
  /// Returns the symbol of the launch's kernel, which is added if it is new.
  std::string add(const kernel::JointLaunch &launch);

  bool empty() const { return kernels.empty(); }

  /// Specialises and optimises every kernel, and links them into one module.
  /// Null after an error.
  std::unique_ptr<llvm::Module> link(const Target &target,
                                     llvm::TargetMachine &machine,
                                     llvm::LLVMContext &context);

  struct Entry {
    kernel::JointLaunch launch;
    std::string symbol;
  };

private:
  std::vector<Entry> kernels;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_KERNELLIBRARY_H
