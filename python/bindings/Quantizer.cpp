//===- Quantizer.cpp - The steps of quantizing a model --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "support/Error.h"
#include "weight_tools/CompressedWriter.h"
#include "weights/Load.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/set.h>

using namespace scaleloom;
using weights::RoundedWeight;
namespace nb = nanobind;

using Floats = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

namespace {
/// Reads and rounds the weights of a float checkpoint. After `begin`, it also
/// writes them as safetensors.
class Quantization {
public:
  /// If `untied` names a tied embedding, the output layer gets a copy of it,
  /// which can then be quantized on its own.
  Quantization(const std::string &path, weights::QuantizeOptions given,
               const std::string &untied, int threads)
      : checkpoint(open(path, untied)), options(std::move(given)),
        pool(threads), rounder(checkpoint, options, pool) {}

  /// Each weight's name and shape, and any reason not to quantize it.
  auto list() const {
    std::vector<std::tuple<std::string, std::vector<int64_t>,
                           std::optional<std::string>>>
        all;
    all.reserve(checkpoint.weights.size());
    for (const auto &[name, weight] : checkpoint.weights)
      all.emplace_back(name, rounder.getShape(weight),
                       rounder.findReasonToKeep(weight));
    return all;
  }

  void read(const std::string &name, const Floats &values) {
    const Tensor tensor = rounder.orient(checkpoint.get(name));
    const MatrixShape shape = tensor.getMatrixShape();
    if (int64_t(values.size()) != shape.getTotalRows() * shape.columns)
      fail("'", name, "' has another size");
    forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int) {
      reader.read(row).widenRow(0, values.data() + row * shape.columns);
    });
  }

  RoundedWeight round(const std::string &name, const Floats &importance) {
    return rounder.round(checkpoint.get(name),
                         {importance.data(), importance.size()});
  }

  /// The value of each code, before scaling.
  std::vector<float> getValues() const {
    const Format &format = rounder.format;
    std::vector<float> values(size_t(1) << getBitWidth(format.element));
    for (size_t code = 0; code < values.size(); ++code)
      values[code] = float(decode(format.element, code) - format.zero);
    return values;
  }

  static Checkpoint open(const std::string &path, const std::string &untied) {
    Checkpoint opened(path);
    if (!untied.empty()) {
      Weight output = opened.get(untied);
      output.name = "lm_head.weight";
      opened.weights.emplace(output.name, output);
      opened.config["tie_word_embeddings"] = false;
    }
    return opened;
  }

  Checkpoint checkpoint;
  weights::QuantizeOptions options;
  ThreadPool pool;
  weights::Rounder rounder;
  std::optional<weights::CompressedWriter> writer;
};
} // namespace

template <typename Item> static auto viewItems(std::vector<Item> &items) {
  return nb::ndarray<nb::numpy, Item>(items.data(), {items.size()});
}

void python::bindQuantizer(nb::module_ &module) {
  using Text = const std::string &;
  using Texts = const std::vector<std::string> &;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<RoundedWeight>(module, "RoundedWeight")
      .def_prop_ro("codes",
                   [](RoundedWeight &self) { return viewItems(self.codes); })
      .def_prop_ro("scales",
                   [](RoundedWeight &self) { return viewItems(self.scales); })
      .def_prop_ro("divisors", [](RoundedWeight &self) {
        return viewItems(self.divisors);
      });
  nb::class_<Quantization>(module, "Quantization")
      .def("__init__",
           [](Quantization *self, Text path, Text format, Text rule,
              Texts include, Texts exclude, int64_t columnMultiple, Text untied,
              int threads) {
             new (self) Quantization(
                 path, {format, rule, include, exclude, columnMultiple}, untied,
                 threads);
           })
      .def("list", &Quantization::list)
      .def("read", &Quantization::read, unlocked)
      .def("round", &Quantization::round, unlocked)
      .def("code_values", &Quantization::getValues)
      .def("scale_type",
           [](const Quantization &self) {
             return std::string(getName(self.rounder.format.levels[0].type));
           })
      .def("begin",
           [](Quantization &self, Text path,
              const std::set<std::string> &calibrated, bool quantizesInputs) {
             self.writer.emplace(self.rounder, path,
                                 weights::CompressedWriter::Inputs{
                                     calibrated, quantizesInputs});
           })
      .def(
          "write",
          [](Quantization &self, Text name, const RoundedWeight &rounded) {
            self.writer.value().write(self.checkpoint.get(name), rounded);
          },
          unlocked)
      .def("write_input_scale",
           [](Quantization &self, Text name, float amax) {
             self.writer.value().writeInputScale(self.checkpoint.get(name),
                                                 amax);
           })
      .def(
          "write_dense",
          [](Quantization &self, Text name) {
            self.writer.value().writeDense(self.checkpoint.get(name));
          },
          unlocked)
      .def("commit", [](Quantization &self) { self.writer.value().commit(); })
      .def("abandon", [](Quantization &self) { self.writer.reset(); });
}
