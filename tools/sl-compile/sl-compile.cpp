//===- sl-compile.cpp - Compiles StableHLO or sl IR to a plan -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../MLIRTool.h"
#include "abi/PlanFile.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Pipelines/WeightFlags.h"
#include "scaleloom/Target/PlanEmitter.h"
#include "support/Error.h"
#include "support/File.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {
enum class Product : uint8_t { Plan, Assembly, Source };

struct Flags {
  using Text = cl::opt<std::string>;
  cl::OptionCategory category{"sl-compile options"};
  cl::cat ours{category};
  sl::WeightFlags weights{ours};

  Text source{cl::Positional, cl::Required,
              cl::desc("<IN.mlir, a Hugging Face folder or a GGUF file>"),
              ours};
  Text output{"o", cl::Required, cl::value_desc("FILE"), ours,
              cl::desc("The plan to write")};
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
      cl::desc("The bound on a dynamic dimension; for a language model, the "
               "tokens that run at one time")};
  cl::opt<int64_t> maxContext{
      "max-context", ours,
      cl::desc("The tokens that a language model's context holds")};
  Text report{"report", cl::value_desc("FILE"), ours,
              cl::desc("Write the kernels and relayouts as JSON")};
  cl::opt<bool> explain{"explain", ours,
                        cl::desc("Print why each kernel was chosen")};
  cl::opt<bool> requireNoRelayout{
      "require-no-relayout", ours,
      cl::desc("Fail if scales move on every call")};
  cl::opt<bool> keepRelayouts{
      "keep-relayouts", ours,
      cl::desc(
          "Neither absorb nor fold scale relayouts, to see what that saves")};
  cl::opt<Product> emit{
      "emit", ours, cl::desc("What to write"),
      cl::values(clEnumValN(Product::Plan, "plan", "A plan (default)"),
                 clEnumValN(Product::Assembly, "asm", "The generated code"),
                 clEnumValN(Product::Source, "mlir",
                            "The IR before any pass, as for sl-opt"))};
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
  std::vector<sl::Target> targets;
  for (StringRef name : llvm::split(flags.target, ',')) {
    auto target =
        sl::lookupTarget(name.trim(), flags.backend, flags.cudnnVersion);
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

/// Gives the bytes of the output, and appends to `reports`.
static FailureOr<std::vector<uint8_t>>
compile(Flags &flags, const sl::Target &target,
        std::span<const std::string> outputs, llvm::json::Array &reports) {
  const sl::PipelineOptions options = {
      flags.kernel,       flags.activations,   parseIndices(flags.weightArgs),
      flags.maxM,         target.name.str(),   flags.backend,
      flags.cudnnVersion, flags.keepRelayouts, flags.weights.get(),
      flags.maxContext};
  sl::Driver driver;
  if (failed(driver.open(flags.source, options)) ||
      (flags.emit != Product::Source && failed(driver.runPipeline(options))))
    return failure();
  scaleloom::checkDistinctFiles(driver.getWeightFiles(), outputs);
  auto toBytes = [](const std::string &text) {
    return std::vector<uint8_t>(text.begin(), text.end());
  };
  if (flags.emit == Product::Source)
    return toBytes(llvm::to_string(*driver.getModule().getOperation()) + "\n");

  sl::Report report(driver.getModule(), target);
  reports.push_back(report.toObject());
  if (flags.explain)
    std::fputs(report.explain().c_str(), stdout);
  std::fflush(stdout);
  if (flags.requireNoRelayout && failed(report.requireNoRelayout()))
    return failure();
  if (flags.emit == Product::Plan)
    return sl::emitPlan(driver.getModule(), target,
                        scaleloom::getFolder(flags.output));
  FailureOr<std::string> text = sl::emitAssembly(driver.getModule(), target);
  if (failed(text))
    return failure();
  return toBytes(*text);
}

static LogicalResult run(Flags &flags) {
  const std::vector<sl::Target> targets = lookUpTargets(flags);
  std::vector<std::string> outputs = {flags.output};
  if (!flags.report.empty())
    outputs.push_back(flags.report);
  scaleloom::checkDistinctFiles({&flags.source.getValue(), 1}, outputs);

  std::vector<std::vector<uint8_t>> products;
  llvm::json::Array reports;
  for (const sl::Target &target : targets) {
    FailureOr<std::vector<uint8_t>> product =
        compile(flags, target, outputs, reports);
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

int main(int argc, char **argv) {
  return scaleloom::runMLIRTool("sl-compile", [&] {
    Flags flags;
    cl::HideUnrelatedOptions(flags.category);
    cl::ParseCommandLineOptions(argc, argv, "Compiles a graph to a plan\n");
    return failed(run(flags)) ? 1 : 0;
  });
}
