//===- toyc.cpp - A small compiler with Scaleloom's passes in it ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Prints LLVM IR. One kind of dot goes to the toy's own chip, which Scaleloom
// has never heard of, and any other to Scaleloom's CPU kernels.
//
//===----------------------------------------------------------------------===//

#include "ToyBackend.h"

#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Pipelines/Pipelines.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"

using namespace mlir;

/// `toy.f` becomes a call of `toy_f`, on buffers of any size.
static void callToyRuntime(Operation *op, SymbolTable &symbols) {
  IRRewriter rewriter(op);
  const Location location = op->getLoc();
  auto toMemRef = [](Type type) {
    return MemRefType::get(sl::getShape(type),
                           cast<ShapedType>(type).getElementType());
  };
  SmallVector<Value> buffers;
  for (Value operand : op->getOperands())
    buffers.push_back(bufferization::ToBufferOp::create(
        rewriter, location, toMemRef(operand.getType()), operand,
        /*read_only=*/true));
  const Type type = op->getResult(0).getType();
  Value result = buffers.emplace_back(
      memref::AllocOp::create(rewriter, location, toMemRef(type)));
  for (Value &buffer : buffers) {
    const Type anySize =
        cast<MemRefType>(buffer.getType())
            .clone({ShapedType::kDynamic, ShapedType::kDynamic});
    buffer = memref::CastOp::create(rewriter, location, anySize, buffer);
  }

  const std::string name = ("toy_" + op->getName().stripDialect()).str();
  auto callee = symbols.lookup<func::FuncOp>(name);
  if (!callee) {
    callee = func::FuncOp::create(
        location, name,
        rewriter.getFunctionType(ValueRange(buffers).getTypes(), {}));
    callee.setPrivate();
    symbols.insert(callee);
  }
  func::CallOp::create(rewriter, location, callee, buffers);
  rewriter.replaceOpWithNewOp<bufferization::ToTensorOp>(
      op, type, result, /*restrict=*/true, /*writable=*/true);
}

static LogicalResult compile(ModuleOp module, StringRef stop) {
  PassManager routing(module.getContext());
  sl::buildHostPipeline(routing, {.target = "toy1"});
  if (stop != "--routed")
    routing.addPass(sl::createConvertSLToBackend({.target = "toy1"}));
  if (failed(routing.run(module)))
    return failure();
  if (!stop.empty()) {
    module.print(llvm::outs());
    return success();
  }

  SymbolTable symbols(module);
  module.walk([&](Operation *op) {
    if (isa<toy::ToyDialect>(op->getDialect()))
      callToyRuntime(op, symbols);
  });

  // The dots that the chip did not take call Scaleloom's runtime.
  PassManager lowering(module.getContext());
  sl::buildExitPipeline(lowering, sl::Exit::MicroKernels);
  if (failed(parsePassPipeline(
          "func.func(sl-expand-narrow-floats, llvm-request-c-wrappers),"
          "one-shot-bufferize{allow-return-allocs-from-loops "
          "bufferize-function-boundaries "
          "function-boundary-type-conversion=identity-layout-map},"
          "buffer-deallocation-pipeline, convert-linalg-to-loops, "
          "expand-strided-metadata, lower-affine,"
          "convert-bufferization-to-memref, convert-scf-to-cf, "
          "convert-to-llvm, reconcile-unrealized-casts",
          lowering)) ||
      failed(lowering.run(module)))
    return failure();
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, llvmContext);
  if (code)
    llvm::outs() << *code;
  return success(bool(code));
}

int main(int argc, char **argv) {
  const StringRef stop = argc > 2 ? argv[2] : "";
  if (argc < 2 || !llvm::is_contained({"", "--routed", "--lowered"}, stop)) {
    llvm::errs() << "Usage: toyc FILE [--routed | --lowered]\n";
    return 1;
  }
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  sl::registerDialects(registry);
  sl::registerPasses();
  registry.insert<toy::ToyDialect>();
  MLIRContext context(registry);
  context.loadDialect<bufferization::BufferizationDialect,
                      memref::MemRefDialect, toy::ToyDialect>();

  OwningOpRef<ModuleOp> module;
  return failed(toy::addToyChip(context)) ||
         !(module = parseSourceFile<ModuleOp>(argv[1], &context)) ||
         failed(compile(*module, stop));
}
