//===- HostCode.cpp - Machine code for a CPU's generated functions --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "HostCode.h"

#include "LLVMLowering.h"
#include "MachineCode.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/ExecutionEngine/OptUtils.h"

using namespace mlir;
using namespace mlir::sl;

/// The libm function to call for `op`, or an empty name to leave it to LLVM.
/// MLIR either cannot lower these ops, or expands them in ways that lose
/// precision, such as `exp(x) - 1`.
static FailureOr<std::string> getLibmName(Operation *op) {
  if (!isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
           math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(op))
    return std::string();
  return (op->getName().stripDialect() +
          (op->getResult(0).getType().isF32() ? "f" : ""))
      .str();
}

FailureOr<std::string> sl::generateCode(ModuleOp module, const Target &target,
                                        CodeKind kind) {
  Location location = module.getLoc();
  std::string features;
  for (StringRef feature : target.features)
    features += ((features.empty() ? "+" : ",+") + feature).str();
  std::unique_ptr<llvm::TargetMachine> machine =
      createMachine(location, target.triple, "generic", features);

  // We approximate exp, tanh, erf and erfc with polynomials, which vectorise
  // where calls to libm do not. That is faster only with FMA.
  const bool hasFma = target.has("fma") || target.triple.starts_with("aarch64");
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      machine ? lowerToLLVM(module, {hasFma, getLibmName}, context) : nullptr;
  if (!code)
    return failure();
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();
  llvm::cantFail(makeOptimizingTransformer(2, 0, machine.get())(code.get()));

  if (kind == CodeKind::Assembly)
    return emitMachineCode(location, *code, *machine,
                           llvm::CodeGenFileType::AssemblyFile);
  return emitSharedObject(location, *code, *machine);
}
