//===- Serializer.h - From plan IR to a plan file ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SERIALIZER_SERIALIZER_H
#define SCALELOOM_SERIALIZER_SERIALIZER_H

#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// The bytes of a plan file. `module` is verified plan IR in which every tile
/// and offset is chosen: the serializer decides nothing. The path of any
/// weights is stored relative to `folder`, where the plan will be, or as an
/// absolute path if `folder` is empty.
FailureOr<std::vector<uint8_t>>
serializePlan(ModuleOp module, const Target &target, StringRef folder);
/// The assembly of such a module. For a GPU that is its kernels. For a CPU it
/// is the generated epilogues and loops, as the dot kernels are in the runtime.
FailureOr<std::string> serializeAssembly(ModuleOp module, const Target &target);

/// What a plan file holds, as text: its signature, its memory and its commands.
llvm::Expected<std::string> describePlanFile(ArrayRef<uint8_t> bytes);

} // namespace mlir::sl

#endif // SCALELOOM_SERIALIZER_SERIALIZER_H
