//===- Inspect.cpp - What each weight is, and how we know -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/Tools.h"

#include <utility>

using namespace scaleloom;

static Json toJson(const Weight &weight) {
  Json entry = {{"name", weight.name}, {"file", weight.file}};
  if (!weight.tensor) {
    entry["error"] = weight.fault;
    return entry;
  }
  const Tensor &tensor = *weight.tensor;
  entry["format"] = tensor.getFormat().toString();
  entry["shape"] = tensor.getShape();
  entry["layout"] = tensor.getStorage().getLayoutName();
  entry["convention"] = weight.convention;
  entry["global"] = weight.global;
  entry["bytes"] = tensor.getStoredBytes();
  if (weight.inputScale)
    entry["input_scale"] = *weight.inputScale;
  if (!weight.inputOrder.empty())
    entry["input_order"] = weight.getInputOrderName();
  entry["inferred_from"] = {{"format", weight.evidence.format},
                            {"shape", weight.evidence.shape},
                            {"layout", weight.evidence.layout},
                            {"global", weight.evidence.global}};
  return entry;
}

static void print(const Weight &weight, std::ostream &out) {
  out << weight.name << ": ";
  if (!weight.tensor) {
    out << "cannot be read\n";
    return;
  }
  const Tensor &tensor = *weight.tensor;
  out << tensor.getFormat().toString() << " " << formatShape(tensor.getShape());
  if (weight.convention == "dense") {
    out << "\n";
    return;
  }
  out << ", " << weight.convention << "\n  format from "
      << weight.evidence.format << "\n  shape from " << weight.evidence.shape
      << "\n  layout " << tensor.getStorage().getLayoutName() << ": "
      << weight.evidence.layout << "\n";
  if (!weight.evidence.global.empty())
    out << "  global scale is a " << weight.global << ", from "
        << weight.evidence.global << "\n";
  if (!weight.inputOrder.empty())
    out << "  columns are sorted by group, in the order of '"
        << weight.getInputOrderName() << "'\n";
}

std::vector<std::string> weights::inspect(const Checkpoint &checkpoint,
                                          bool asJson, std::ostream &out) {
  std::vector<std::string> faults;
  std::map<std::string, int64_t> counts;
  int64_t bytes = 0;
  // Entries are printed one by one, as there can be a great many.
  const char *separator = "\n  ";
  out << (asJson ? "{\"tensors\": [" : "");
  for (const auto &[name, weight] : checkpoint.weights) {
    if (asJson)
      out << std::exchange(separator, ",\n  ") << dump(toJson(weight));
    else
      print(weight, out);
    if (weight.tensor) {
      ++counts[weight.tensor->getFormat().toString()];
      bytes += weight.tensor->getStoredBytes();
    } else {
      faults.push_back("'" + weight.file + "': '" + name +
                       "': " + weight.fault);
    }
  }

  Json packing = checkpoint.packing;
  if (packing.is_object())
    packing.erase("weights");
  if (asJson) {
    out << "],\n \"files\": " << dump(checkpoint.files)
        << ",\n \"bytes\": " << bytes << ",\n \"packing\": " << dump(packing)
        << ",\n \"config\": " << dump(checkpoint.config) << "}\n";
    return faults;
  }
  out << "\n" << checkpoint.weights.size() << " tensors, " << bytes << " bytes";
  for (const auto &[format, count] : counts)
    out << "; " << count << " " << format;
  if (packing.is_object())
    out << "\npacked for " << toText(packing["target"]) << ", "
        << dump(packing["ranks"]) << " ranks";
  out << "\n";
  return faults;
}
