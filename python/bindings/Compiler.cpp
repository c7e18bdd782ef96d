//===- Compiler.cpp - From IR or a checkpoint to a plan -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Serializer/Serializer.h"
#include "support/Error.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
namespace nb = nanobind;

namespace {
/// A module that has been through the pipelines.
class Compilation {
public:
  Compilation(const std::string &source, bool isText,
              const sl::PipelineOptions &options)
      : stream(diagnostics), driver(stream), target(lookUp(options)) {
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
    return report;
  }
  std::vector<std::string> getWeightFiles() { return driver.getWeightFiles(); }
  std::string takeDiagnostics() {
    return llvm::json::fixUTF8(
        StringRef(std::exchange(diagnostics, "")).trim());
  }

private:
  static sl::Target lookUp(const sl::PipelineOptions &options) {
    auto found =
        sl::lookupTarget(options.target, options.backend, options.cudnnVersion);
    if (!found)
      scaleloom::fail(toString(found.takeError()));
    return *found;
  }

  void check(LogicalResult result) {
    if (succeeded(result))
      return;
    std::string text = takeDiagnostics();
    StringRef message = text;
    message.consume_front("<unknown>:0: error: ");
    scaleloom::fail(message.str());
  }

  std::string diagnostics;
  llvm::raw_string_ostream stream;
  sl::Driver driver;
  sl::Target target;
};
} // namespace

void scaleloom::python::bindCompiler(nb::module_ &module) {
  using Text = const std::string &;
  using namespace nb::literals;
  nb::class_<Compilation>(module, "Compilation")
      .def(
          "__init__",
          [](Compilation *self, Text source, bool isText, Text target,
             Text backend, Text kernel, Text activations,
             const std::vector<unsigned> &weightArgs, Text weights,
             Text scaleLayout, Text nibbleOrder, int64_t maxM,
             int64_t maxContext) {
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
                             .maxContext = maxContext});
          },
          "source"_a, "is_text"_a, "target"_a, "backend"_a, "kernel"_a,
          "activations"_a, "weight_args"_a, "weights"_a, "scale_layout"_a,
          "nibble_order"_a, "max_m"_a, "max_context"_a)
      .def("emit",
           [](Compilation &self, Text folder) {
             std::vector<uint8_t> plan = self.emit(folder);
             return nb::bytes(plan.data(), plan.size());
           })
      .def("report",
           [](const Compilation &self) { return self.getReport().toJSON(); })
      .def("explain",
           [](const Compilation &self) { return self.getReport().explain(); })
      .def("weight_files", &Compilation::getWeightFiles)
      .def("take_diagnostics", &Compilation::takeDiagnostics);
}
