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

#include "ToyDialect.h"

#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Pipelines/Pipelines.h"
#include "scaleloom/Target/Catalogue.h"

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

static std::optional<std::string> checkTileDot(sl::DotOp dot,
                                               const sl::Target &) {
  const sl::Format weights = {sl::ElementType::I8,
                              {{sl::ElementType::F32, 1, 16}}};
  if (sl::getFormat(dot.getRhs().getType()) != weights ||
      sl::getFormat(dot.getLhs().getType()) != sl::Format{sl::ElementType::F32})
    return "it multiplies f32 by int8 in blocks of 16";
  if (dot.getType().getRank() != 2 || !dot.getType().hasStaticShape())
    return "it takes static matrices";
  return std::nullopt;
}

/// The toy chip is a CPU with one more instruction.
static LogicalResult addToyChip(MLIRContext &context) {
  static constexpr std::string_view chipFeatures[] = {"tiles"};
  static constexpr StringRef kernelFeatures[] = {"tiles"};
  sl::Catalogue &catalogue = sl::Catalogue::get(&context);
  return success(
      succeeded(
          catalogue.addChip({"toy1", sl::DeviceKind::Cpu, "", chipFeatures})) &&
      succeeded(catalogue.addLayout("toy_tiles", "r/8, c, r%8")) &&
      succeeded(catalogue.addKernel({.name = "tile_dot",
                                     .backend = "toy",
                                     .features = kernelFeatures,
                                     .storage = sl::OperandStorage::Stated,
                                     .check = checkTileDot,
                                     .layout = "toy_tiles"})));
}

/// Routing has given these dots the layout that the kernel asked for.
static void lowerToyDots(ModuleOp module) {
  for (sl::DotOp dot : sl::collectOps<sl::DotOp>(module)) {
    if (dot.getBackend() != "toy")
      continue;
    IRRewriter rewriter(dot);
    ValueRange weight =
        sl::DisassembleOp::create(rewriter, dot.getLoc(), dot.getRhs())
            .getParts();
    Operation *sums = rewriter.create(
        dot.getLoc(),
        rewriter.getStringAttr(toy::TileDotOp::getOperationName()),
        {dot.getLhs(), weight[0], weight[1]},
        dot.getType().clone(dot.getAcc()));
    rewriter.replaceOp(
        dot, sl::createEpilogueLoop(rewriter, dot, sums->getResult(0)));
  }
}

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

static LogicalResult compile(ModuleOp module, bool stopsWhenRouted) {
  PassManager routing(module.getContext());
  sl::buildHostPipeline(routing, {.target = "toy1"});
  if (failed(routing.run(module)))
    return failure();
  if (stopsWhenRouted) {
    module.print(llvm::outs());
    return success();
  }

  lowerToyDots(module);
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
  if (argc < 2) {
    llvm::errs() << "Usage: toyc FILE [--routed]\n";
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
  return failed(addToyChip(context)) ||
         !(module = parseSourceFile<ModuleOp>(argv[1], &context)) ||
         failed(compile(*module, argc > 2));
}
