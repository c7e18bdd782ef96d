//===- CodeGen.cpp - From loops to machine code ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CodeGen.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;
using namespace mlir::sl;

/// Upstream lowers these not at all, or as `exp(x) - 1` and the like.
static void callLibm(ModuleOp module) {
  SymbolTable symbols(module);
  IRRewriter rewriter(module.getContext());
  module.walk([&](Operation *op) {
    if (!isa<math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(op))
      return;
    Type type = op->getResult(0).getType();
    std::string name =
        (op->getName().stripDialect() + (type.isF32() ? "f" : "")).str();
    if (!symbols.lookup(name)) {
      auto declaration = func::FuncOp::create(
          op->getLoc(), name, rewriter.getFunctionType(type, type));
      declaration.setPrivate();
      symbols.insert(declaration, module.getBody()->begin());
    }
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<func::CallOp>(op, name, type,
                                              op->getOperands());
  });
}

/// Polynomials vectorise, and calls to libm do not. These are the ones that XLA
/// uses. Without FMA they would be slower than libm.
static LogicalResult approximate(ModuleOp module, const Target &target) {
  if (!llvm::is_contained(target.features, "fma") &&
      !target.triple.starts_with("aarch64"))
    return success();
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

static LogicalResult lowerToLLVMDialect(ModuleOp module, const Target &target) {
  PassManager expansion(module.getContext());
  expansion.addNestedPass<func::FuncOp>(createExpandNarrowFloats());
  if (failed(expansion.run(module)) || failed(approximate(module, target)))
    return failure();
  callLibm(module);

  PassManager conversion(module.getContext());
  conversion.addPass(createSCFToControlFlowPass());
  conversion.addPass(createConvertMathToLLVMPass());
  conversion.addPass(createArithToLLVMConversionPass());
  conversion.addPass(createConvertFuncToLLVMPass());
  conversion.addPass(createConvertControlFlowToLLVMPass());
  conversion.addPass(createReconcileUnrealizedCastsPass());
  if (failed(conversion.run(module)))
    return failure();
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
      return op->emitOpError("is not supported on the CPU");
    return success();
  });
  return failure(walk.wasInterrupted());
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  llvm::Triple triple(target.triple);
  std::string error, features;
  const llvm::Target *backend =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    return nullptr;
  for (StringRef feature : target.features)
    features += ((features.empty() ? "+" : ",+") + feature).str();
  // Each op rounds on its own, as it does in the interpreter.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      triple, "generic", features, options, llvm::Reloc::PIC_));
}

static llvm::ErrorOr<std::string> findLinker() {
  auto linker = llvm::sys::findProgramByName("ld.lld", {SCALELOOM_LLVM_BIN});
  return linker ? linker : llvm::sys::findProgramByName("ld.lld");
}

/// lld runs as a program: as a library it resets its host's LLVM options.
static llvm::Expected<std::string> linkSharedObject(StringRef object) {
  llvm::ErrorOr<std::string> linker = findLinker();
  if (!linker)
    return llvm::createStringError("ld.lld is not on the PATH; install lld");
  SmallString<128> folder;
  if (std::error_code status =
          llvm::sys::fs::createUniqueDirectory("scaleloom", folder))
    return llvm::createStringError("cannot create a temporary folder: " +
                                   status.message());
  llvm::scope_exit cleanUp([&] {
    // NOLINTNEXTLINE(bugprone-unused-return-value): nothing can be done then.
    (void)llvm::sys::fs::remove_directories(folder);
  });
  std::string input = (folder + "/plan.o").str(),
              output = (folder + "/plan.so").str();
  if (llvm::Error error = llvm::writeToOutput(input, [&](raw_ostream &os) {
        os << object;
        return llvm::Error::success();
      }))
    return std::move(error);

  if (llvm::sys::ExecuteAndWait(*linker,
                                {*linker, "-shared", "--threads=1",
                                 "--strip-all", input, "-o", output}) != 0)
    return llvm::createStringError(*linker + " failed");
  auto linked = llvm::MemoryBuffer::getFile(output);
  if (!linked)
    return llvm::createFileError(output, linked.getError());
  return (*linked)->getBuffer().str();
}

FailureOr<std::string> sl::generateCode(ModuleOp module, const Target &target,
                                        CodeKind kind) {
  Location location = module.getLoc();
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  if (!machine)
    return emitError(location, "this LLVM has no back end for ")
           << target.triple;
  if (failed(lowerToLLVMDialect(module, target)))
    return failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, context, "plan");
  if (!code)
    return failure();
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();
  llvm::cantFail(makeOptimizingTransformer(2, 0, machine.get())(code.get()));

  SmallString<0> bytes;
  llvm::raw_svector_ostream os(bytes);
  llvm::legacy::PassManager emission;
  if (machine->addPassesToEmitFile(emission, os, nullptr,
                                   kind == CodeKind::Assembly
                                       ? llvm::CodeGenFileType::AssemblyFile
                                       : llvm::CodeGenFileType::ObjectFile))
    return emitError(location, "this LLVM cannot emit code for ")
           << target.triple;
  emission.run(*code);
  if (kind == CodeKind::Assembly)
    return std::string(bytes);

  llvm::Expected<std::string> linked = linkSharedObject(bytes);
  if (!linked)
    return emitError(location, "cannot link the generated code: ")
           << toString(linked.takeError());
  return *linked;
}
