//===- sl-compile.cpp - Compiles StableHLO or sl IR to a plan -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../MLIRTool.h"
#include "abi/PlanFile.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Pipelines/WeightFlags.h"
#include "scaleloom/Serializer/Serializer.h"
#include "scaleloom/Target/ModuleTarget.h"
#include "support/Error.h"
#include "support/File.h"
#include "weights/Checkpoint.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Support/Timing.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/CommandLine.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {
enum class Product : uint8_t {
  Source,
  Graph,
  KernelIR,
  PlanIR,
  Assembly,
  Plan
};

struct Flags {
  using Text = cl::opt<std::string>;
  cl::OptionCategory category{"sl-compile options"};
  cl::cat ours{category};
  sl::WeightFlags weights{ours};

  Text source{cl::Positional, cl::Required,
              cl::desc("<IN.mlir, a Hugging Face folder or a GGUF file>"),
              ours};
  Text output{"o", cl::value_desc("FILE"), ours, cl::desc("The plan to write")};
  cl::opt<bool> printPlan{
      "print-plan", ours,
      cl::desc("Compile nothing: the input is a plan, so print what it holds")};
  Text target{
      "target", cl::init("host"), ours,
      cl::desc("The chip: host (default), x86-64, sm_90a, sm_100a, "
               "sm_120a, gfx906, ...; or several GPUs, as in sm_90a,sm_100a")};
  Text backend{"backend", ours,
               cl::desc("The only back end that scaled dots may use: cpu, "
                        "cudnn, nvvm or rocdl")};
  Text cudnnVersion{"cudnn-version", cl::value_desc("9.13"), ours,
                    cl::desc("The oldest cuDNN that the plan must run with")};
  Text ptxas{"ptxas", cl::value_desc("PATH"), ours,
             cl::desc("What assembles the plan's cubin, or none. By default, "
                      "the installed ptxas if there is one")};
  Text kernel{"kernel", ours,
              cl::desc("The only kernel that scaled dots may use")};
  Text activations{"activations", ours,
                   cl::desc("What a plain operand beside a scaled one becomes: "
                            "exact, bf16, int8, mxfp8 or nvfp4. By default "
                            "exact, or what a checkpoint implies")};
  Text weightArgs{"weight-args", cl::value_desc("1,3"), ours,
                  cl::desc("The arguments that are fixed at load")};
  cl::opt<int64_t> maxM{
      "max-m", ours,
      cl::desc("The bound on each dynamic extent that has no other; for a "
               "language model, the tokens that run at one time")};
  cl::list<std::string> bounds{"bounds", cl::value_desc("b=8,t=512"), ours,
                               cl::CommaSeparated,
                               cl::desc("The bounds on named extents")};
  cl::opt<int64_t> maxContext{
      "max-context", ours,
      cl::desc("The tokens that a language model's context holds")};
  Text kvCache{"kv-cache", ours,
               cl::desc("The type of a language model's keys and values: f32 "
                        "(default), f16, bf16, fp8 or int8")};
  cl::opt<int64_t> maxSequences{
      "max-sequences", ours,
      cl::desc("Let a language model run this many sequences at once, on a "
               "paged cache")};
  cl::opt<int64_t> cacheTokens{
      "cache-tokens", ours,
      cl::desc("The tokens that those sequences hold in all; by default a "
               "context for each")};
  cl::opt<int64_t> ranks{
      "tp", cl::value_desc("N"), ours,
      cl::desc(
          "Share a language model among N ranks, for 'mpirun -n N sl-run'")};
  Text tuning{"tuning", cl::value_desc("FILE"), ours,
              cl::desc("Use the variants that 'scaleloom tune' found fastest")};
  Text report{"report", cl::value_desc("FILE"), ours,
              cl::desc("Write the kernels, relayouts and launches as JSON")};
  cl::opt<bool> explain{"explain", ours,
                        cl::desc("Print why each kernel was chosen, each "
                                 "launch, and what each rank holds and sends")};
  cl::opt<bool> requireNoRelayout{
      "require-no-relayout", ours,
      cl::desc("Fail if scales move on every call")};
  cl::opt<bool> keepRelayouts{
      "keep-relayouts", ours,
      cl::desc(
          "Neither absorb nor fold scale relayouts, to see what that saves")};
  cl::opt<Product, /*ExternalStorage=*/false, scaleloom::ChoiceParser<Product>>
      emit{"emit", ours, cl::init(Product::Plan), cl::desc("What to write"),
           cl::values(
               clEnumValN(Product::Plan, "plan", "A plan (default)"),
               clEnumValN(Product::Assembly, "asm", "The generated code"),
               clEnumValN(Product::Source, "mlir",
                          "The IR before any pass, as for sl-opt"),
               clEnumValN(
                   Product::Graph, "dot",
                   "The routed graph with its relayouts marked, for Graphviz"),
               clEnumValN(Product::KernelIR, "kernel-ir",
                          "What each back end will run"),
               clEnumValN(Product::PlanIR, "plan-ir",
                          "The buffers and commands"))};
};
} // namespace

static SmallVector<unsigned> parseIndices(StringRef text) {
  SmallVector<StringRef> items;
  text.split(items, ',', -1, /*KeepEmpty=*/false);
  SmallVector<unsigned> indices;
  for (StringRef item : items)
    if (item.trim().getAsInteger(10, indices.emplace_back()))
      scaleloom::fail("--weight-args takes argument numbers such as 1,3, not '",
                      text.str(), "'");
  return indices;
}

static std::vector<sl::Target> lookUpTargets(const Flags &flags) {
  // Without --target, lowered IR may name its own, so --backend cannot be
  // checked yet. Routing checks it then.
  const std::string backend =
      flags.target.getNumOccurrences() ? flags.backend.getValue() : "";
  std::vector<sl::Target> targets;
  for (StringRef name : llvm::split(flags.target, ',')) {
    auto target = sl::lookupTarget(name.trim(), backend, flags.cudnnVersion);
    if (!target)
      scaleloom::fail(toString(target.takeError()));
    target->ptxas = flags.ptxas;
    if (llvm::none_of(targets, [&](const sl::Target &other) {
          return other.name == target->name;
        }))
      targets.push_back(*target);
  }
  if (targets.size() == 1)
    return targets;
  for (const sl::Target &target : targets)
    if (target.device == sl::DeviceKind::Cpu ||
        target.device != targets[0].device)
      scaleloom::fail("one plan can have several targets only if they are GPUs "
                      "of one maker");
  if (flags.emit != Product::Plan || flags.source == "-")
    scaleloom::fail(
        "several targets need a source that is a file, and --emit=plan");
  return targets;
}

using Bytes = std::vector<uint8_t>;

static Bytes toBytes(const std::string &text) {
  return {text.begin(), text.end()};
}

/// Elides nothing, whatever MLIR's printing flags say, since the text may be
/// compiled later.
static Bytes printModule(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(
      os,
      OpPrintingFlags().elideLargeElementsAttrs(INT64_MAX).skipRegions(false));
  return toBytes(text + "\n");
}

static void explain(const Flags &flags, const std::string &text) {
  if (!flags.explain)
    return;
  // Keep the explanation out of the output. If the user has joined the two
  // streams, that is an error for a plan, but harmless for text.
  FILE *stream = flags.emit == Product::Plan
                     ? scaleloom::getPrintStream({&flags.output.getValue(), 1})
                 : scaleloom::isSameOutput(flags.output, "-") ? stderr
                                                              : stdout;
  std::fputs(text.c_str(), stream);
  scaleloom::flushStandardOutput();
}

/// Lowers routed IR as far as --emit asks. Returns the bytes of the output, and
/// appends to `reports`.
static FailureOr<Bytes> lower(const Flags &flags, sl::Driver &driver,
                              const sl::Target &target,
                              llvm::json::Array &reports, TimingScope &timing) {
  if (flags.emit == Product::KernelIR &&
      !driver.getModule().getOps<sl::plan::ProgramOp>().empty())
    scaleloom::fail("this is plan IR, which comes after kernel IR");
  if (flags.emit == Product::Graph && sl::hasModuleTarget(driver.getModule()))
    scaleloom::fail("this IR is lowered already; draw its source");
  sl::Report report(driver.getModule(), target);
  explain(flags, flags.explain ? report.explain() : "");
  if ((flags.requireNoRelayout && failed(report.requireNoRelayout())) ||
      failed(driver.lowerToKernels(target)))
    return failure();
  const ModuleOp module = driver.getLoweredModule();
  report.addLaunches(module);
  explain(flags, report.explainLaunches());

  if (flags.emit != Product::KernelIR && failed(driver.lowerToPlan()))
    return failure();
  report.addRanks(module);
  reports.push_back(report.toObject());
  explain(flags, report.explainRanks());
  if (flags.emit == Product::Graph)
    return toBytes(report.draw());
  if (flags.emit == Product::KernelIR || flags.emit == Product::PlanIR)
    return printModule(module);
  const TimingScope generating = timing.nest("Code generation");
  if (flags.emit == Product::Plan)
    return sl::serializePlan(module, target,
                             scaleloom::getFolder(flags.output));
  FailureOr<std::string> text = sl::serializeAssembly(module, target);
  if (failed(text))
    return failure();
  return toBytes(*text);
}

static FailureOr<Bytes> compile(const Flags &flags, sl::Target target,
                                std::span<const std::string> outputs,
                                llvm::json::Array &reports,
                                TimingScope &timing) {
  sl::PipelineOptions options = {
      flags.kernel,       flags.activations,   parseIndices(flags.weightArgs),
      flags.maxM,         target.name.str(),   flags.backend,
      flags.cudnnVersion, flags.keepRelayouts, flags.weights.get(),
      flags.maxContext,   flags.kvCache,       flags.tuning};
  options.bounds.assign(flags.bounds.begin(), flags.bounds.end());
  options.maxSequences = flags.maxSequences;
  options.cacheTokens = flags.cacheTokens;
  options.ranks = flags.ranks;
  if (flags.ranks.getNumOccurrences() && flags.ranks < 1)
    scaleloom::fail("--tp takes a positive number of ranks");
  sl::Driver driver;
  driver.toolName = "sl-compile";
  driver.instrument = applyPassManagerCLOptions;
  driver.timing = &timing;
  if (const TimingScope reading = timing.nest("Reading");
      failed(driver.open(flags.source, options)))
    return failure();
  scaleloom::checkDistinctFiles(driver.getWeightFiles(), outputs);
  scaleloom::protectCheckpoint(options.weights.path, outputs);
  const bool isLowered = sl::hasModuleTarget(driver.getModule());
  if (isLowered && flags.target.getNumOccurrences() == 0)
    options.target.clear();
  if (flags.emit == Product::Source) {
    if (flags.explain || flags.requireNoRelayout || !flags.report.empty())
      emitWarning(UnknownLoc::get(driver.getModule().getContext()),
                  "--emit=mlir runs no pass, so --explain, --report and "
                  "--require-no-relayout do nothing");
    return printModule(driver.getModule());
  }
  if (failed(driver.runPipeline(options)))
    return failure();

  if (isLowered) {
    target = *sl::getModuleTarget(driver.getModule());
    target.ptxas = flags.ptxas;
  }
  return lower(flags, driver, target, reports, timing);
}

static LogicalResult printPlan(const Flags &flags) {
  const Bytes bytes = scaleloom::readFile(flags.source);
  llvm::Expected<std::string> text = sl::describePlanFile(bytes);
  if (!text)
    scaleloom::fail("'", flags.source.getValue(),
                    "': ", toString(text.takeError()));
  if (!flags.output.empty()) {
    const std::span outputs(&flags.output.getValue(), 1);
    scaleloom::checkDistinctFiles({&flags.source.getValue(), 1}, outputs);
    scaleloom::protectCheckpoint(
        scaleloom::plan::getWeightsPath(*scaleloom::plan::deserialize(bytes),
                                        scaleloom::getFolder(flags.source)),
        outputs);
  }
  scaleloom::OutputFiles files;
  files.add(flags.output.empty() ? "-" : flags.output.getValue(), *text);
  files.commit();
  return success();
}

static LogicalResult run(Flags &flags) {
  if (flags.printPlan)
    return printPlan(flags);
  if (flags.output.getNumOccurrences() == 0)
    scaleloom::fail("name the output with -o");
  const std::vector<sl::Target> targets = lookUpTargets(flags);
  std::vector<std::string> outputs = {flags.output};
  if (!flags.report.empty())
    outputs.push_back(flags.report);
  scaleloom::checkDistinctFiles({&flags.source.getValue(), 1}, outputs);
  if (!flags.tuning.empty())
    scaleloom::checkDistinctFiles({&flags.tuning.getValue(), 1}, outputs);
  if (scaleloom::isSameOutput(flags.output, flags.report))
    scaleloom::fail("'", flags.report.getValue(),
                    "' is given as two outputs; -o and --report need one each");

  std::vector<Bytes> products;
  llvm::json::Array reports;
  DefaultTimingManager timer;
  applyDefaultTimingManagerCLOptions(timer);
  TimingScope whole = timer.getRootScope();
  for (const sl::Target &target : targets) {
    TimingScope timing = whole.nest(target.name);
    FailureOr<Bytes> product = compile(flags, target, outputs, reports, timing);
    if (failed(product))
      return failure();
    products.push_back(std::move(*product));
  }
  scaleloom::OutputFiles files;
  files.add(flags.output, products.size() == 1
                              ? std::move(products[0])
                              : scaleloom::plan::combine(products));
  if (!flags.report.empty() && !reports.empty())
    files.add(flags.report, sl::Report::toJSON(std::move(reports)));
  files.commit();
  return success();
}

/// Registers MLIR's own flags for printing IR and timing passes.
static void registerMLIRFlags(cl::OptionCategory &shown) {
  // --mlir-print-ir-after names a pass.
  sl::registerPasses();
  registerTransformsPasses();
  registerAsmPrinterCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  for (auto &[name, option] : cl::getRegisteredOptions())
    if (name.starts_with("mlir-print-ir") || name.starts_with("mlir-timing"))
      option->addCategory(shown);
}

int main(int argc, char **argv) {
  return scaleloom::runMLIRTool("sl-compile", [&] {
    Flags flags;
    registerMLIRFlags(flags.category);
    scaleloom::parseFlags(argc, argv, "Compiles a graph or a model to a plan\n",
                          flags.category);
    return failed(run(flags)) ? 1 : 0;
  });
}
