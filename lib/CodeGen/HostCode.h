//===- HostCode.h - From loops to machine code ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_HOSTCODE_H
#define SCALELOOM_LIB_CODEGEN_HOSTCODE_H

#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

enum class CodeKind : uint8_t { SharedObject, Assembly };

/// Consumes a module of tile functions. The code imports only from libc and
/// libm.
FailureOr<std::string> generateCode(ModuleOp module, const Target &target,
                                    CodeKind kind);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_HOSTCODE_H
