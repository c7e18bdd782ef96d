//===- HostKernel.cpp - AMD kernels, compiled for the host ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "amdgcn/HostKernel.h"

#include "amdgcn/KernelRewriter.h"
#include "support/Error.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;
using scaleloom::fail;
using namespace scaleloom::sim;

/// Adds `void resume(void *frame)`, through which C++ resumes any thread.
static void defineResume(Module &module) {
  IRBuilder<> builder(module.getContext());
  Function *resume = Function::Create(
      FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false),
      Function::ExternalLinkage, "resume", module);
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", resume));
  builder.CreateIntrinsic(Intrinsic::coro_resume, {resume->getArg(0)});
  builder.CreateRetVoid();
}

static void splitCoroutines(Module &module) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder passes;
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(callGraph);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, callGraph, modules);
  ModulePassManager pipeline;
  cantFail(passes.parsePassPipeline(
      pipeline, "coro-early,cgscc(coro-split),coro-cleanup"));
  pipeline.run(module, modules);
}

template <typename T> static T unwrap(Expected<T> value) {
  if (!value)
    fail(toString(value.takeError()));
  return std::move(*value);
}

static std::unique_ptr<orc::LLJIT> createJit() {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder machine =
      unwrap(orc::JITTargetMachineBuilder::detectHost());
  // Most kernels of a test take longer to compile than to run.
  machine.setCodeGenOptLevel(CodeGenOptLevel::None);
  return unwrap(
      orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create());
}

HostModule::HostModule(std::string_view text, std::string_view chip,
                       Workgroup &workgroup)
    : jit(createJit()) {
  auto context = std::make_unique<LLVMContext>();
  SMDiagnostic problem;
  std::unique_ptr<Module> module = parseAssemblyString(text, problem, *context);
  if (!module || verifyModule(*module))
    fail("the IR is not valid: line ", problem.getLineNo(), ": ",
         problem.getMessage().str());
  module->setTargetTriple(jit->getTargetTriple());
  module->setDataLayout(jit->getDataLayout());
  // All of LDS is one array, which the launch sizes.
  if (GlobalVariable *shared = module->getGlobalVariable("sl_shared"))
    shared->replaceAllUsesWith(ConstantExpr::getIntToPtr(
        ConstantInt::get(Type::getInt64Ty(*context), Workgroup::kSharedBase),
        shared->getType()));

  for (Function &function : *module) {
    if (function.isDeclaration())
      continue;
    if (function.getFnAttribute("target-cpu").getValueAsString() !=
        StringRef(chip))
      fail(function.getName().str(), " is not for ", chip);
    function.setCallingConv(CallingConv::C);
    function.setAttributes({});
    rewriteForHost(function, workgroup);
    kernels[function.getName().str()];
  }
  defineResume(*module);
  splitCoroutines(*module);
  cantFail(jit->addIRModule({std::move(module), std::move(context)}));
  for (auto &[name, kernel] : kernels)
    kernel = {unwrap(jit->lookup(name)).toPtr<decltype(kernel.start)>(),
              unwrap(jit->lookup("resume")).toPtr<decltype(kernel.resume)>()};
}

HostModule::~HostModule() = default;
