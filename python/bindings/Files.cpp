//===- Files.cpp - Inspects checkpoints, and writes files -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "support/File.h"
#include "weights/Checkpoint.h"
#include "weights/Layers.h"

using namespace scaleloom;
namespace nb = nanobind;

/// For a checkpoint that quantizes only its weights, returns the bit width of
/// its narrowest codes, and whether those can be multiplied as integers.
/// Returns nothing if it quantizes any activations too, or no weights.
static std::optional<std::pair<int, bool>>
describeWeightOnly(const std::string &path, const std::string &scaleLayout) {
  ReadOptions options;
  if (!scaleLayout.empty())
    options.setScaleLayout(scaleLayout);
  const Checkpoint checkpoint(path, options);
  std::optional<std::pair<int, bool>> narrowest;
  for (const auto &[name, weight] : checkpoint.weights) {
    if (!weight.tensor || !weight.get().getFormat().isQuantized() ||
        weight.get().getFormat().levels.empty())
      continue;
    if (getImpliedActivations(checkpoint, weight) != "exact")
      return std::nullopt;
    const Format &format = weight.get().getFormat();
    const std::pair own(getBitWidth(format.element),
                        format.getIntegerRange().has_value());
    narrowest = std::min(own, narrowest.value_or(own));
  }
  return narrowest;
}

void python::bindFiles(nb::module_ &module) {
  module.def("write_file", [](const std::string &path, const nb::bytes &bytes,
                              const std::vector<std::string> &inputs) {
    checkDistinctFiles(inputs, {&path, 1});
    OutputFiles files;
    files.add(path, std::string_view(bytes.c_str(), bytes.size()));
    files.commit();
  });
  module.def("list_checkpoint_files", [](const std::string &path) {
    return Checkpoint(path).getAllFiles();
  });
  module.def("describe_weight_only", describeWeightOnly);
  module.def("read_metadata", [](const std::string &path) {
    return dump({{"gguf", Checkpoint(path).gguf}});
  });
}
