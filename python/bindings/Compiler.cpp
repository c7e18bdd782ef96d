//===- Compiler.cpp - scaleloom._compiler ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Compiles IR or a checkpoint to a plan. It is separate from scaleloom._core,
// so that running a plan neither needs LLVM nor waits for it to load.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Models/Stages.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Pipelines/Tuning.h"
#include "scaleloom/Serializer/Serializer.h"
#include "scaleloom/Target/Kernels.h"
#include "support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
namespace nb = nanobind;

template <typename T> static T unwrap(llvm::Expected<T> value) {
  if (!value)
    scaleloom::fail(toString(value.takeError()));
  return std::move(*value);
}

static std::string listTrials(const std::string &problem,
                              const std::string &target, bool roundsResult) {
  const sl::Target chip = unwrap(sl::lookupTarget(target, ""));
  const sl::Trials trials = unwrap(
      sl::listTrials(unwrap(llvm::json::parse<sl::DotProblem>(problem, "dot")),
                     chip, roundsResult));
  llvm::json::Array list;
  for (const sl::Trial &trial : trials.all)
    list.push_back(llvm::json::Object{
        {"kernel", trial.choice.kernel},
        {"tile", trial.choice.tile},
        {"splits", trial.choice.splits},
        {"is_default", trial.isDefault},
        {"is_library",
         sl::lookupKernel(trial.choice.kernel, chip)->launch.empty()},
        {"predicted_us", trial.microseconds},
        {"fingerprint", trials.fingerprint},
        {"source", trial.source}});
  return llvm::formatv("{0}", llvm::json::Value(std::move(list)));
}

/// Splits a model into stages for calibration (see Models/Stages.h). Returns
/// the size of its context, and each stage's IR, arguments, results and taps.
static auto listStages(const std::string &path) {
  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  sl::Driver driver(stream);
  if (failed(driver.open(path, {.kvCache = "f32"})))
    scaleloom::fail(
        StringRef(diagnostics).rsplit("error: ").second.trim().str());

  using Numbers = std::vector<int64_t>;
  using Tap =
      std::tuple<std::vector<std::string>, int64_t, std::optional<int64_t>>;
  std::vector<std::tuple<std::string, Numbers, Numbers, std::vector<Tap>>>
      stages;
  for (const sl::Stage &stage : sl::splitIntoStages(driver.getModule())) {
    auto &[text, arguments, results, taps] = stages.emplace_back();
    llvm::raw_string_ostream(text) << *stage.module;
    llvm::append_range(arguments, stage.arguments);
    llvm::append_range(results, stage.results);
    for (const auto &tap : stage.taps)
      taps.emplace_back(std::vector(tap.weights.begin(), tap.weights.end()),
                        tap.input, tap.ids);
  }
  return std::tuple(nn::getContextSize(&driver.getModule().front()), stages);
}

namespace {
/// Records the dots that can be tuned, just before routing rewrites them.
struct DotLister final : PassInstrumentation {
  explicit DotLister(llvm::json::Array &dots) : dots(dots) {}

  void runBeforePass(Pass *pass, Operation *op) override {
    if (pass->getArgument() != "sl-route-dots")
      return;
    for (const sl::TunableDot &dot :
         sl::findTunableDots(cast<func::FuncOp>(op)))
      dots.push_back(
          llvm::json::Array{dot.problem, dot.isDynamic, dot.leastRows});
  }

  llvm::json::Array &dots;
};

/// A module that has been through the pipelines.
class Compilation {
public:
  Compilation(const std::string &source, bool isText,
              const sl::PipelineOptions &options)
      : stream(diagnostics), driver(stream),
        target(unwrap(sl::lookupTarget(options.target, options.backend,
                                       options.cudnnVersion))) {
    driver.instrument = [&](PassManager &passes) {
      passes.addInstrumentation(std::make_unique<DotLister>(tunableDots));
      return success();
    };
    check(isText ? driver.parse(
                       llvm::MemoryBuffer::getMemBufferCopy(source, "<text>"))
                 : driver.open(source, options));
    check(driver.runPipeline(options));
    check(driver.lowerToKernels(target));
    check(driver.lowerToPlan());
  }

  std::vector<uint8_t> emit(const std::string &folder) {
    auto plan = sl::serializePlan(driver.getLoweredModule(), target, folder);
    check(plan);
    return std::move(*plan);
  }

  sl::Report getReport() const {
    sl::Report report(driver.getModule(), target);
    report.addLaunches(driver.getLoweredModule());
    report.addRanks(driver.getLoweredModule());
    return report;
  }
  std::string getTunableDots() const {
    return llvm::formatv("{0}",
                         llvm::json::Value(llvm::json::Array(tunableDots)));
  }
  std::vector<std::string> getWeightFiles() { return driver.getWeightFiles(); }
  std::string takeDiagnostics() {
    return llvm::json::fixUTF8(
        StringRef(std::exchange(diagnostics, "")).trim());
  }

private:
  void check(LogicalResult result) {
    if (succeeded(result))
      return;
    std::string text = takeDiagnostics();
    StringRef message = text;
    message.consume_front("error: ");
    scaleloom::fail(message.str());
  }

  std::string diagnostics;
  llvm::raw_string_ostream stream;
  sl::Driver driver;
  sl::Target target;
  llvm::json::Array tunableDots;
};
} // namespace

// NOLINTNEXTLINE(readability-identifier-naming,performance-unnecessary-value-param)
NB_MODULE(_compiler, module) {
  // _core registers the Python exception that scaleloom::Error becomes.
  nb::module_::import_("scaleloom._core");
  using Text = const std::string &;
  using namespace nb::literals;
  nb::class_<Compilation>(module, "Compilation")
      .def(
          "__init__",
          [](Compilation *self, Text source, bool isText, Text target,
             Text backend, Text kernel, Text activations,
             const std::vector<unsigned> &weightArgs, Text weights,
             Text scaleLayout, Text nibbleOrder, int64_t maxM,
             int64_t maxContext, Text kvCache, Text tuning,
             const std::vector<std::string> &bounds, int64_t maxSequences,
             int64_t cacheTokens, int64_t ranks) {
            nb::gil_scoped_release release;
            new (self)
                Compilation(source, isText,
                            {.kernel = kernel,
                             .activations = activations,
                             .weightArgs = llvm::to_vector(weightArgs),
                             .maxM = maxM,
                             .target = target,
                             .backend = backend,
                             .weights = {weights, scaleLayout, nibbleOrder},
                             .maxContext = maxContext,
                             .kvCache = kvCache,
                             .tuning = tuning,
                             .bounds = llvm::to_vector_of<std::string>(bounds),
                             .maxSequences = maxSequences,
                             .cacheTokens = cacheTokens,
                             .ranks = ranks});
          },
          "source"_a, "is_text"_a, "target"_a, "backend"_a, "kernel"_a,
          "activations"_a, "weight_args"_a, "weights"_a, "scale_layout"_a,
          "nibble_order"_a, "max_m"_a, "max_context"_a, "kv_cache"_a,
          "tuning"_a, "bounds"_a = std::vector<std::string>(),
          "max_sequences"_a = 0, "cache_tokens"_a = 0, "tp"_a = 0)
      .def("emit",
           [](Compilation &self, Text folder) {
             std::vector<uint8_t> plan = self.emit(folder);
             return nb::bytes(plan.data(), plan.size());
           })
      .def("report",
           [](const Compilation &self) { return self.getReport().toJSON(); })
      .def("explain",
           [](const Compilation &self) { return self.getReport().explain(); })
      .def("tunable_dots", &Compilation::getTunableDots)
      .def("weight_files", &Compilation::getWeightFiles)
      .def("take_diagnostics", &Compilation::takeDiagnostics);
  module.def("list_stages", listStages);
  module.def("list_trials", listTrials);
  module.def("get_bytes_per_microsecond", [](Text target) {
    return unwrap(sl::lookupTarget(target, "")).bytesPerMicrosecond;
  });
}
