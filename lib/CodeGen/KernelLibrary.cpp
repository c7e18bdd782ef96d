//===- KernelLibrary.cpp - A plan's GPU kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KernelLibrary.h"

#include "DeviceFunction.h"
#include "LLVMLowering.h"
#include "abi/Launch.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::plan::LaunchArguments;

std::string KernelLibrary::add(const Specialization &specialization,
                               int64_t threads) {
  for (const Entry &kernel : kernels)
    if (kernel.source.entry == specialization.entry &&
        kernel.source.bitcode.data() == specialization.bitcode.data() &&
        kernel.threads == threads &&
        kernel.source.residentBlocks == specialization.residentBlocks &&
        kernel.source.cluster == specialization.cluster &&
        kernel.source.element == specialization.element &&
        kernel.source.constants == specialization.constants)
      return kernel.symbol;
  std::string symbol = llvm::convertToSnakeFromCamelCase(specialization.entry) +
                       "_" + std::to_string(kernels.size());
  kernels.push_back({specialization, threads, symbol});
  return symbol;
}

/// LLVM would abort on a call that a GPU has no instruction for.
static FailureOr<std::string> getMathFunction(Operation *op) {
  if (!isa<arith::RemFOp>(op) &&
      (!isa<math::MathDialect>(op->getDialect()) ||
       isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
           math::FloorOp, math::FmaOp, math::RoundEvenOp, math::RoundOp,
           math::RsqrtOp, math::SqrtOp, math::TruncOp>(op)))
    return std::string();
  Type type = op->getResult(0).getType();
  if (!type.isF32() ||
      !isa<arith::RemFOp, math::CosOp, math::ExpM1Op, math::Log1pOp,
           math::LogOp, math::PowFOp, math::SinOp>(op))
    return op->emitOpError("is not supported on a GPU for ") << type;
  StringRef name = isa<arith::RemFOp>(op)  ? "fmod"
                   : isa<math::PowFOp>(op) ? "pow"
                                           : op->getName().stripDialect();
  return ("sl_" + name + "f").str();
}

/// Its parameter stays in constant memory, where TMA needs the tensor maps.
static void markNvptxEntry(llvm::Function &entry, llvm::Type *arguments,
                           const std::string &threads) {
  entry.setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry.addFnAttr("nvvm.maxntid", threads);
  entry.addParamAttrs(0, llvm::AttrBuilder(entry.getContext())
                             .addByValAttr(arguments)
                             .addAlignmentAttr(alignof(LaunchArguments))
                             .addAttribute("nvvm.grid_constant"));
}

static void markAmdgcnEntry(llvm::Function &entry, llvm::Type *arguments,
                            const std::string &threads) {
  entry.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  entry.setVisibility(llvm::GlobalValue::ProtectedVisibility);
  entry.addFnAttr("amdgpu-flat-work-group-size", threads + "," + threads);
  entry.addFnAttr("amdgpu-waves-per-eu", "2");
  // The hidden arguments differ between versions of the code object.
  entry.addFnAttr("amdgpu-no-implicitarg-ptr");
  entry.addParamAttrs(0, llvm::AttrBuilder(entry.getContext())
                             .addByRefAttr(arguments)
                             .addAlignmentAttr(16));
}

static void defineEntry(llvm::Module &code, const KernelLibrary::Entry &kernel,
                        DeviceKind device) {
  llvm::IRBuilder<> builder(code.getContext());
  const bool isAmd = device == DeviceKind::Hip;
  llvm::Type *none = builder.getVoidTy(),
             *pointer = builder.getPtrTy(
                 isAmd ? unsigned(llvm::AMDGPUAS::CONSTANT_ADDRESS) : 0);
  auto *entry = llvm::Function::Create(
      llvm::FunctionType::get(none, pointer, false),
      llvm::Function::ExternalLinkage, kernel.symbol, code);
  (isAmd ? markAmdgcnEntry : markNvptxEntry)(
      *entry,
      llvm::ArrayType::get(builder.getInt8Ty(), sizeof(LaunchArguments)),
      std::to_string(kernel.threads));
  entry->addFnAttr("no-jump-tables", "true");
  builder.SetInsertPoint(
      llvm::BasicBlock::Create(code.getContext(), "", entry));
  if (kernel.source.cluster > 1)
    entry->addFnAttr("nvvm.cluster_dim",
                     std::to_string(kernel.source.cluster) + ",1,1");
  if (!isAmd) {
    // Without this, ptxas spills to reach an occupancy of its own choosing.
    entry->addFnAttr("nvvm.minctasm",
                     std::to_string(kernel.source.residentBlocks));
    builder.CreateIntrinsic(
        llvm::Intrinsic::nvvm_griddepcontrol_launch_dependents, {});
    if (!kernel.source.waitsItself)
      builder.CreateIntrinsic(llvm::Intrinsic::nvvm_griddepcontrol_wait, {});
  }
  builder.CreateCall(
      code.getOrInsertFunction(kernel.source.entry, none, builder.getPtrTy()),
      builder.CreateAddrSpaceCast(entry->getArg(0), builder.getPtrTy()));
  builder.CreateRetVoid();
}

static void defineConstants(llvm::Module &code, const Specialization &source) {
  for (const auto &[symbol, bytes] : source.constants)
    if (llvm::GlobalVariable *variable = code.getGlobalVariable(symbol)) {
      variable->replaceInitializer(llvm::ConstantDataArray::getString(
          code.getContext(), bytes, /*AddNull=*/false));
      variable->setConstant(true);
    }
  if (llvm::GlobalVariable *first = code.getGlobalVariable("sl_first_counter"))
    first->setInitializer(llvm::Constant::getNullValue(first->getValueType()));
}

static void inlineEverything(llvm::Module &code, StringRef symbol,
                             StringRef chip) {
  for (llvm::GlobalObject &object : code.global_objects())
    if (!object.isDeclaration() && object.getName() != symbol) {
      object.setLinkage(llvm::GlobalValue::InternalLinkage);
      object.setComdat(nullptr);
    }
  for (llvm::Function &function : code) {
    if (function.isDeclaration())
      continue;
    // The bitcode serves every chip.
    function.addFnAttr("target-cpu", chip);
    function.removeFnAttr("target-features");
    function.setDoesNotThrow();
    function.setConvergent();
    if (function.hasInternalLinkage())
      function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

static void optimize(llvm::Module &code, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = false;
  llvm::PassBuilder passes(&machine, tuning);
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(callGraph);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, callGraph, modules);
  // The configuration folds only once all is inlined and unrolled. Left to
  // itself, O3 would spend seconds on the code that then goes.
  llvm::ModulePassManager pipeline;
  llvm::cantFail(passes.parsePassPipeline(
      pipeline,
      "function(sroa),always-inline,globaldce,"
      "function(sroa,early-cse,simplifycfg,sroa,early-cse,simplifycfg,"
      "loop(loop-rotate,loop-unroll-full),early-cse,simplifycfg,dce),"
      "default<O3>"));
  pipeline.run(code, modules);
}

static std::unique_ptr<llvm::Module>
specialize(const KernelLibrary::Entry &kernel, const Target &target,
           llvm::LLVMContext &context, llvm::TargetMachine &machine) {
  std::unique_ptr<llvm::Module> code;
  if (!kernel.source.element)
    code = std::make_unique<llvm::Module>("kernel", context);
  else if (OwningOpRef<ModuleOp> generated =
               buildDeviceFunction(*kernel.source.element))
    code = lowerToLLVM(*generated, {/*approximates=*/true, getMathFunction},
                       context);
  if (!code)
    return nullptr;
  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  defineEntry(*code, kernel, target.device);
  const llvm::MemoryBufferRef bitcode(kernel.source.bitcode, "kernels");
  llvm::Linker::linkModules(
      *code, llvm::cantFail(llvm::getLazyBitcodeModule(bitcode, context)),
      llvm::Linker::LinkOnlyNeeded);
  defineConstants(*code, kernel.source);
  inlineEverything(*code, kernel.symbol, target.name);

  optimize(*code, machine);
  return code;
}

std::unique_ptr<llvm::Module> KernelLibrary::link(const Target &target,
                                                  llvm::TargetMachine &machine,
                                                  llvm::LLVMContext &context) {
  auto whole = std::make_unique<llvm::Module>("plan", context);
  whole->setTargetTriple(machine.getTargetTriple());
  whole->setDataLayout(machine.createDataLayout());
  for (const Entry &kernel : kernels) {
    std::unique_ptr<llvm::Module> code =
        specialize(kernel, target, context, machine);
    if (!code)
      return nullptr;
    llvm::Linker::linkModules(*whole, std::move(code));
  }
  return whole;
}
