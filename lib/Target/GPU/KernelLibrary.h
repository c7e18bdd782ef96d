//===- KernelLibrary.h - A plan's GPU kernels -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_GPU_KERNELLIBRARY_H
#define SCALELOOM_LIB_TARGET_GPU_KERNELLIBRARY_H

#include "kernels/Config.h"
#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

StringRef getKernelBitcode();

/// Equal launches share a kernel, so a model's layers are compiled once.
class KernelLibrary {
public:
  /// The symbol of the function `entry` of kernels/, specialised to `config`.
  /// `generated` defines its `sl_element`, if it has one.
  std::string add(StringRef entry, const scaleloom::gpu::Config &config,
                  OwningOpRef<ModuleOp> generated);

  bool empty() const { return kernels.empty(); }

  /// Consumes the kernels, and gives one PTX module.
  FailureOr<std::string> emitPtx(Location location, const Target &target);

  struct Specialization {
    StringRef entry;
    scaleloom::gpu::Config config;
    OwningOpRef<ModuleOp> generated;
    std::string symbol;
  };

private:
  std::vector<Specialization> kernels;
};

/// Empty if there is no ptxas; a warning says if there is one and it fails.
FailureOr<std::string> assemblePtx(Location location, StringRef ptx,
                                   const Target &target);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_GPU_KERNELLIBRARY_H
