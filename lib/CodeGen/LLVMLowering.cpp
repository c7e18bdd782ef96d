//===- LLVMLowering.cpp - From generated functions to LLVM IR -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LLVMLowering.h"

#include "scaleloom/Dialect/SL/Transforms/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::sl;

/// Replaces each op for which `library` names a function with a call of it.
static LogicalResult callLibrary(ModuleOp module, const MathLibrary &library) {
  SymbolTable symbols(module);
  IRRewriter rewriter(module.getContext());
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    FailureOr<std::string> name = library.getCallee(op);
    if (failed(name) || name->empty())
      return LogicalResult(name);
    if (!symbols.lookup(*name)) {
      auto declaration =
          func::FuncOp::create(op->getLoc(), *name,
                               rewriter.getFunctionType(op->getOperandTypes(),
                                                        op->getResultTypes()));
      declaration.setPrivate();
      symbols.insert(declaration, module.getBody()->begin());
    }
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<func::CallOp>(op, *name, op->getResultTypes(),
                                              op->getOperands());
    return success();
  });
  return failure(walk.wasInterrupted());
}

/// Expands exp, tanh, erf and erfc into polynomials.
static LogicalResult approximate(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained(
        {"math.erf", "math.erfc", "math.exp", "math.tanh"}, name);
  });
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<math::MathDialect>(op->getDialect()))
      ops.push_back(op);
  });
  return applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .enableFolding(false));
}

/// Turns casts from f32 to f16 and bf16 into LLVM's own, for a chip that has
/// such instructions. `sl-expand-narrow-floats` would otherwise expand them
/// into integer arithmetic.
static void keepRoundingToHalves(ModuleOp module) {
  module.walk([](arith::TruncFOp op) {
    if (!op.getIn().getType().isF32() || op.getRoundingmode() ||
        !isa<Float16Type, BFloat16Type>(op.getType()))
      return;
    IRRewriter(op).replaceOpWithNewOp<LLVM::FPTruncOp>(op, op.getType(),
                                                       op.getIn());
  });
}

std::unique_ptr<llvm::Module> sl::lowerToLLVM(ModuleOp module,
                                              const MathLibrary &library,
                                              llvm::LLVMContext &context) {
  if (library.roundsToHalves)
    keepRoundingToHalves(module);
  PassManager expansion(module.getContext());
  expansion.addNestedPass<func::FuncOp>(createExpandNarrowFloats());
  if (failed(expansion.run(module)) ||
      (library.approximates && failed(approximate(module))) ||
      failed(callLibrary(module, library)))
    return nullptr;

  PassManager conversion(module.getContext());
  conversion.addPass(createSCFToControlFlowPass());
  conversion.addPass(createConvertMathToLLVMPass());
  conversion.addPass(createArithToLLVMConversionPass());
  conversion.addPass(createConvertFuncToLLVMPass());
  conversion.addPass(createConvertControlFlowToLLVMPass());
  conversion.addPass(createReconcileUnrealizedCastsPass());
  if (failed(conversion.run(module)))
    return nullptr;
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
      return op->emitOpError("is not supported in generated code");
    return success();
  });
  return walk.wasInterrupted()
             ? nullptr
             : translateModuleToLLVMIR(module, context, "plan");
}
