//===- KernelLibrary.cpp - A plan's GPU kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KernelLibrary.h"

#include "DeviceFunction.h"
#include "KernelEntry.h"
#include "LLVMLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Constants.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::JointLaunch;

static bool haveEqualCode(const JointLaunch &a, const JointLaunch &b) {
  auto isEqual = [&](const JointLaunch::Member &x,
                     const JointLaunch::Member &y) {
    return x.code.entry == y.code.entry &&
           x.code.bitcode.data() == y.code.bitcode.data() &&
           x.code.cluster == y.code.cluster &&
           x.code.residentBlocks == y.code.residentBlocks &&
           x.code.element == y.code.element &&
           x.code.scalarFunctions == y.code.scalarFunctions &&
           x.code.constants == y.code.constants &&
           x.firstBuffer == y.firstBuffer && x.firstCounter == y.firstCounter &&
           (a.members.size() == 1 || x.blocks == y.blocks);
  };
  return a.geometry.threads == b.geometry.threads &&
         a.rowsPerBlock == b.rowsPerBlock &&
         llvm::equal(a.members, b.members, isEqual);
}

std::string KernelLibrary::add(const JointLaunch &launch) {
  for (const Entry &kernel : kernels)
    if (haveEqualCode(kernel.launch, launch))
      return kernel.symbol;
  std::string symbol =
      llvm::convertToSnakeFromCamelCase(launch.members.front().code.entry);
  if (launch.members.size() > 1)
    symbol += "_x" + std::to_string(launch.members.size());
  symbol += "_" + std::to_string(kernels.size());
  kernels.push_back({launch, symbol});
  return symbol;
}

/// The function of our device library that computes `op`, or "" if LLVM can
/// lower it. Any other math op is refused here, since LLVM would abort on it.
static FailureOr<std::string> getMathFunction(Operation *op) {
  if (!isa<arith::RemFOp>(op) &&
      (!isa<math::MathDialect>(op->getDialect()) ||
       isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
           math::CountLeadingZerosOp, math::CtPopOp, math::FloorOp, math::FmaOp,
           math::RoundEvenOp, math::RoundOp, math::RsqrtOp, math::SqrtOp,
           math::TruncOp>(op)))
    return std::string();
  Type type = op->getResult(0).getType();
  if (!isa<Float32Type, Float64Type>(type) ||
      !isa<arith::RemFOp, math::AcosOp, math::AcoshOp, math::AsinOp,
           math::AsinhOp, math::AtanOp, math::Atan2Op, math::AtanhOp,
           math::CbrtOp, math::CosOp, math::CoshOp, math::ErfOp, math::ErfcOp,
           math::ExpOp, math::ExpM1Op, math::Log1pOp, math::LogOp, math::PowFOp,
           math::SinOp, math::SinhOp, math::TanOp, math::TanhOp>(op))
    return op->emitOpError("is not supported on a GPU for ") << type;
  StringRef name = isa<arith::RemFOp>(op)  ? "fmod"
                   : isa<math::PowFOp>(op) ? "pow"
                                           : op->getName().stripDialect();
  return ("sl_" + name + (type.isF32() ? "f" : "")).str();
}

/// Fills in the globals from which a kernel reads its configuration.
static void defineConstants(llvm::Module &code,
                            const JointLaunch::Member &member) {
  for (const auto &[symbol, bytes] : member.code.constants)
    if (llvm::GlobalVariable *variable = code.getGlobalVariable(symbol)) {
      variable->replaceInitializer(llvm::ConstantDataArray::getString(
          code.getContext(), bytes, /*AddNull=*/false));
      variable->setConstant(true);
    }
  if (llvm::GlobalVariable *first = code.getGlobalVariable("sl_first_counter"))
    first->setInitializer(
        llvm::ConstantInt::get(first->getValueType(), member.firstCounter));
}

/// Makes every definition but `symbol` internal and always inlined.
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

/// A kernel's configuration folds only after inlining and unrolling. These
/// cheap passes do that first, or O3 would spend seconds on code that is about
/// to be deleted.
static constexpr StringLiteral kFoldingPasses =
    "function(sroa),always-inline,globaldce,"
    "function(sroa,early-cse,simplifycfg,sroa,early-cse,simplifycfg,"
    "loop(loop-rotate,loop-unroll-full),early-cse,simplifycfg,dce)";

static void runPasses(llvm::Module &code, llvm::TargetMachine &machine,
                      StringRef names) {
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
  llvm::ModulePassManager pipeline;
  llvm::cantFail(passes.parsePassPipeline(pipeline, names));
  pipeline.run(code, modules);
}

namespace {
/// Makes one kernel's module, in a context of its own, so that kernels can be
/// optimised at the same time.
class KernelBuilder {
public:
  KernelBuilder(const KernelLibrary::Entry &kernel, const Target &target,
                const llvm::TargetMachine &model)
      : kernel(kernel), target(target),
        machine(model.getTarget().createTargetMachine(
            model.getTargetTriple(), model.getTargetCPU(),
            model.getTargetFeatureString(), model.Options,
            model.getRelocationModel())) {}

  /// Does all the work that touches MLIR. Call it on the main thread, as the
  /// MLIR context is not shared with the pool that runs `build`.
  LogicalResult prepare() {
    entry = createModule();
    defineEntry(*entry, kernel.symbol, kernel.launch, target.device);
    for (const JointLaunch::Member &member : kernel.launch.members) {
      const Specialization &source = member.code;
      if (!source.element && source.scalarFunctions.empty()) {
        generated.emplace_back();
        continue;
      }
      OwningOpRef<ModuleOp> functions = buildDeviceFunctions(
          source, kernel.launch.geometry.grid.getContext());
      const bool isDot = source.element && !source.element->isLoop();
      const MathLibrary library = {/*approximates=*/true, getMathFunction,
                                   /*roundsToHalves=*/isDot &&
                                       target.device == DeviceKind::Cuda};
      generated.push_back(functions ? lowerToLLVM(*functions, library, context)
                                    : nullptr);
      if (!generated.back())
        return failure();
      setMachine(*generated.back());
    }
    return success();
  }

  /// Gives the optimised kernel as bitcode.
  SmallString<0> build() {
    if (kernel.launch.members.size() == 1)
      specialize(*entry, kernel.symbol, 0);
    else
      joinMembers(*entry);
    runPasses(*entry, *machine, "default<O3>");
    SmallString<0> bitcode;
    llvm::raw_svector_ostream os(bitcode);
    llvm::WriteBitcodeToFile(*entry, os, /*ShouldPreserveUseListOrder=*/true);
    return bitcode;
  }

private:
  void setMachine(llvm::Module &code) const {
    code.setTargetTriple(machine->getTargetTriple());
    code.setDataLayout(machine->createDataLayout());
  }

  std::unique_ptr<llvm::Module> createModule() {
    auto code = std::make_unique<llvm::Module>("kernel", context);
    setMachine(*code);
    return code;
  }

  /// Links member `index`'s kernel, generated code and configuration into
  /// `code`, and inlines them into `symbol`, which calls the member's entry.
  void specialize(llvm::Module &code, StringRef symbol, size_t index) {
    const JointLaunch::Member &member = kernel.launch.members[index];
    if (generated[index])
      llvm::Linker::linkModules(code, std::move(generated[index]));
    const llvm::MemoryBufferRef bitcode(member.code.bitcode, "kernels");
    llvm::Linker::linkModules(
        code, llvm::cantFail(llvm::getLazyBitcodeModule(bitcode, context)),
        llvm::Linker::LinkOnlyNeeded);
    defineConstants(code, member);
    inlineEverything(code, symbol, target.name);
    runPasses(code, *machine, kFoldingPasses);
  }

  /// Each member is specialised in a module of its own, as they all define the
  /// same symbols.
  void joinMembers(llvm::Module &code) {
    for (auto [index, member] : llvm::enumerate(kernel.launch.members)) {
      std::unique_ptr<llvm::Module> own = createModule();
      llvm::Function &function =
          defineMember(*own, index, member, target.device);
      specialize(*own, function.getName(), index);
      rebaseBlocks(function);
      llvm::Linker::linkModules(code, std::move(own));
    }
    inlineEverything(code, kernel.symbol, target.name);
    runPasses(code, *machine, kFoldingPasses);
  }

  const KernelLibrary::Entry &kernel;
  const Target &target;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> entry;
  /// Each member's epilogue, prologue or loop; null if it has none.
  SmallVector<std::unique_ptr<llvm::Module>> generated;
};
} // namespace

std::unique_ptr<llvm::Module> KernelLibrary::link(const Target &target,
                                                  llvm::TargetMachine &machine,
                                                  llvm::LLVMContext &context) {
  std::vector<SmallString<0>> built(kernels.size());
  llvm::DefaultThreadPool pool;
  for (auto [kernel, bitcode] : llvm::zip(kernels, built)) {
    auto builder = std::make_shared<KernelBuilder>(kernel, target, machine);
    if (failed(builder->prepare()))
      return nullptr;
    pool.async([builder, &result = bitcode]() mutable {
      result = builder->build();
      builder.reset();
    });
  }
  pool.wait();

  auto whole = std::make_unique<llvm::Module>("plan", context);
  whole->setTargetTriple(machine.getTargetTriple());
  whole->setDataLayout(machine.createDataLayout());
  for (StringRef bitcode : built)
    llvm::Linker::linkModules(*whole, llvm::cantFail(llvm::parseBitcodeFile(
                                          {bitcode, "kernel"}, context)));
  return whole;
}
