//===- HostKernel.h - AMD kernels, compiled for the host --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_AMDGCN_HOSTKERNEL_H
#define SCALELOOM_SIMULATOR_AMDGCN_HOSTKERNEL_H

#include "amdgcn/Workgroup.h"

#include <map>

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace scaleloom::sim {

/// The kernels of a module of AMDGPU LLVM IR, JIT-compiled for the host.
class HostModule {
public:
  /// The kernels call `workgroup`. Throws for IR that cannot be simulated, or
  /// that is for another chip.
  HostModule(std::string_view text, std::string_view chip,
             Workgroup &workgroup);
  ~HostModule();

  std::map<std::string, HostKernel> kernels;

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_AMDGCN_HOSTKERNEL_H
