//===- KernelLibrary.cpp - A plan's GPU kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KernelLibrary.h"

#include "../Glue/Lowering.h"
#include "plan/Launch.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::gpu::Config;
using scaleloom::plan::LaunchArguments;
using Specialization = KernelLibrary::Specialization;

static StringRef getBytes(const Config &config) {
  return {reinterpret_cast<const char *>(&config), sizeof config};
}

std::string KernelLibrary::add(StringRef entry, const Config &config,
                               OwningOpRef<ModuleOp> generated) {
  for (Specialization &kernel : kernels)
    if (kernel.entry == entry && getBytes(kernel.config) == getBytes(config) &&
        (!generated || OperationEquivalence::isEquivalentTo(
                           *kernel.generated, *generated,
                           OperationEquivalence::IgnoreLocations)))
      return kernel.symbol;
  std::string symbol = llvm::convertToSnakeFromCamelCase(entry) + "_" +
                       std::to_string(kernels.size());
  kernels.push_back({entry, config, std::move(generated), symbol});
  return symbol;
}

/// LLVM would abort on a call that NVPTX has no instruction for.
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
static void defineEntry(llvm::Module &code, const Specialization &kernel) {
  llvm::LLVMContext &context = code.getContext();
  llvm::IRBuilder<> builder(context);
  auto *type =
      llvm::FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false);
  auto *entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage,
                                       kernel.symbol, code);
  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry->addFnAttr("nvvm.maxntid", std::to_string(kernel.config.threads));
  // Without this, ptxas spills to reach an occupancy of its own choosing.
  entry->addFnAttr("nvvm.minctasm", "1");
  entry->addParamAttrs(0, llvm::AttrBuilder(context)
                              .addByValAttr(llvm::ArrayType::get(
                                  builder.getInt8Ty(), sizeof(LaunchArguments)))
                              .addAlignmentAttr(alignof(LaunchArguments))
                              .addAttribute("nvvm.grid_constant"));
  entry->addFnAttr("no-jump-tables", "true");
  entry->setConvergent();
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", entry));
  builder.CreateCall(code.getOrInsertFunction(kernel.entry, type),
                     entry->getArg(0));
  builder.CreateRetVoid();

  llvm::Constant *bytes = llvm::ConstantDataArray::getString(
      context, getBytes(kernel.config), /*AddNull=*/false);
  auto *config = cast<llvm::GlobalVariable>(
      code.getOrInsertGlobal("sl_config", bytes->getType()));
  config->setInitializer(bytes);
  config->setConstant(true);
  config->setAlignment(llvm::Align(alignof(Config)));
}

static void inlineEverything(llvm::Module &code, StringRef symbol) {
  for (llvm::GlobalObject &object : code.global_objects())
    if (!object.isDeclaration() && object.getName() != symbol) {
      object.setLinkage(llvm::GlobalValue::InternalLinkage);
      object.setComdat(nullptr);
    }
  for (llvm::Function &function : code) {
    if (function.isDeclaration())
      continue;
    // The bitcode serves every chip.
    function.removeFnAttr("target-cpu");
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

static std::unique_ptr<llvm::Module> specialize(Specialization &kernel,
                                                llvm::LLVMContext &context,
                                                llvm::TargetMachine &machine) {
  std::unique_ptr<llvm::Module> code =
      kernel.generated
          ? lowerToLLVM(*kernel.generated,
                        {/*approximates=*/true, getMathFunction}, context)
          : std::make_unique<llvm::Module>("kernel", context);
  if (!code)
    return nullptr;
  code->setTargetTriple(machine.getTargetTriple());
  code->setDataLayout(machine.createDataLayout());
  defineEntry(*code, kernel);
  const llvm::MemoryBufferRef bitcode(getKernelBitcode(), "kernels");
  llvm::Linker::linkModules(
      *code, llvm::cantFail(llvm::getLazyBitcodeModule(bitcode, context)),
      llvm::Linker::LinkOnlyNeeded);
  inlineEverything(*code, kernel.symbol);

  optimize(*code, machine);
  return code;
}

FailureOr<std::string> KernelLibrary::emitPtx(Location location,
                                              const Target &target) {
  std::unique_ptr<llvm::TargetMachine> machine =
      createMachine(location, target.triple, target.name,
                    "+ptx" + std::to_string(target.ptxVersion));
  if (!machine)
    return failure();
  llvm::LLVMContext context;
  llvm::Module whole("plan", context);
  whole.setTargetTriple(machine->getTargetTriple());
  whole.setDataLayout(machine->createDataLayout());
  for (Specialization &kernel : kernels) {
    std::unique_ptr<llvm::Module> code = specialize(kernel, context, *machine);
    if (!code)
      return failure();
    llvm::Linker::linkModules(whole, std::move(code));
  }
  return emitMachineCode(location, whole, *machine,
                         llvm::CodeGenFileType::AssemblyFile);
}

static llvm::ErrorOr<std::string> findPtxas() {
  auto found = llvm::sys::findProgramByName("ptxas");
  const std::string toolkit =
      llvm::sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda");
  return found ? found
               : llvm::sys::findProgramByName("ptxas", {toolkit + "/bin"});
}

FailureOr<std::string> sl::assemblePtx(Location location, StringRef ptx,
                                       const Target &target) {
  llvm::ErrorOr<std::string> ptxas =
      target.ptxas.empty() ? findPtxas()
                           : llvm::sys::findProgramByName(target.ptxas);
  if (target.ptxas == "none" || (target.ptxas.empty() && !ptxas))
    return std::string();
  llvm::Expected<std::string> cubin =
      runOnFile(ptxas ? *ptxas : target.ptxas, {"-arch", target.name}, ptx);
  if (cubin)
    return *cubin;
  if (!target.ptxas.empty())
    return emitError(location, toString(cubin.takeError()));
  emitWarning(location, "the plan has only PTX, as ")
      << toString(cubin.takeError());
  return std::string();
}
