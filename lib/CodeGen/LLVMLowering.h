//===- LLVMLowering.h - From generated functions to LLVM IR -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_LLVMLOWERING_H
#define SCALELOOM_LIB_CODEGEN_LLVMLOWERING_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace mlir::sl {

/// How to lower the math ops that a processor has no instruction for.
struct MathLibrary {
  /// Whether exp, tanh, erf and erfc become the polynomials that XLA uses.
  bool approximates;
  /// The function to call for an op; empty to leave it to LLVM, or failure
  /// after an error.
  function_ref<FailureOr<std::string>(Operation *)> getCallee;
  /// The chip has instructions that round f32 to f16 and bf16. They drop a
  /// NaN's sign.
  bool roundsToHalves = false;
};

/// Consumes a module in func, scf, arith and math. Null after an error.
std::unique_ptr<llvm::Module> lowerToLLVM(ModuleOp module,
                                          const MathLibrary &library,
                                          llvm::LLVMContext &context);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_LLVMLOWERING_H
