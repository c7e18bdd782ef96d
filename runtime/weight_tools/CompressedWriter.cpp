//===- CompressedWriter.cpp - Writes compressed-tensors' formats ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/CompressedWriter.h"
#include "scaleloom/Layout/Quantize.h"

using namespace scaleloom;
using namespace scaleloom::weights;
using enum ElementType;

static std::string getInputDivisorName(const Weight &weight) {
  std::string name = weight.getInputScaleName();
  return name.insert(name.rfind("scale"), "global_");
}

CompressedWriter::CompressedWriter(const Rounder &rounder,
                                   const std::string &path, Inputs inputs)
    : rounder(rounder), scheme(rounder.scheme), format(rounder.format),
      inputs(std::move(inputs)), writer(path, rounder.checkpoint, getConfig()) {
  for (const auto &[name, weight] : rounder.checkpoint.weights) {
    if (rounder.findReasonToKeep(weight))
      writer.declareDense(weight);
    else
      declare(weight);
  }
  writer.begin(Json::object());
}

Json CompressedWriter::getConfig() const {
  const Checkpoint &checkpoint = rounder.checkpoint;
  Json config = checkpoint.config, ignored = Json::array();
  for (const auto &[name, weight] : checkpoint.weights)
    if (name.ends_with(".weight") && isMatrix(weight.get()) &&
        rounder.findReasonToKeep(weight))
      ignored.push_back(name.substr(0, name.rfind('.')));
  // A tied output layer has no tensor of its own.
  if (!checkpoint.find("lm_head.weight"))
    ignored.push_back("lm_head");
  const ScaleLevel &level = format.levels[0];
  Json weights = {{"num_bits", getBitWidth(format.element)},
                  {"type", isFloat(format.element) ? "float" : "int"},
                  {"symmetric", true},
                  {"dynamic", false},
                  {"strategy", format.levels.size() > 1 ? "tensor_group"
                               : level.variesAlongK()   ? "group"
                                                        : "channel"}};
  if (level.variesAlongK())
    weights["group_size"] = level.columns;
  if (isFloat(format.element))
    weights["scale_dtype"] =
        scheme.scales == U8 ? "torch.uint8" : "torch.float8_e4m3fn";
  config.erase("hf_quant_config");
  config["quantization_config"] = {{"quant_method", "compressed-tensors"},
                                   {"format", scheme.compression},
                                   {"quantization_status", "compressed"},
                                   {"ignore", ignored},
                                   {"config_groups",
                                    {{"group_0",
                                      {{"targets", {"Linear"}},
                                       {"format", scheme.compression},
                                       {"weights", weights}}}}}};
  if (inputs.areQuantized) {
    // "local" means that block scales are chosen at run time, under the
    // calibrated global scale.
    weights["dynamic"] = "local";
    config["quantization_config"]["config_groups"]["group_0"]
          ["input_activations"] = weights;
  }
  return config;
}

void CompressedWriter::declare(const Weight &weight) {
  std::vector<int64_t> shape = rounder.getShape(weight);
  const MatrixShape matrix(shape, 0);
  shape.back() =
      matrix.columns * getBitWidth(format.element) / getBitWidth(scheme.codes);
  writer.declare(getCodesName(weight), scheme.codes, shape);
  shape.back() = format.levels[0].getScaleColumns(matrix.columns);
  writer.declare(weight.name + "_scale", scheme.scales, shape);
  if (format.levels.size() > 1)
    writer.declare(weight.name + "_global_scale", F32, {matrix.batch});
  if (scheme.codes == I32)
    writer.declare(weight.name + "_shape", I64, {std::ssize(shape)});
  if (inputs.calibrated.contains(weight.name))
    writer.declare(getInputDivisorName(weight), F32, {1});
}

template <typename Item>
static std::span<const uint8_t> viewBytes(const std::vector<Item> &items) {
  return {reinterpret_cast<const uint8_t *>(items.data()),
          items.size() * sizeof(Item)};
}

void CompressedWriter::write(const Weight &weight,
                             const RoundedWeight &rounded) {
  const int bits = getBitWidth(format.element);
  std::vector<uint8_t> packed(rounded.codes.size() * bits / 8);
  packBits(rounded.codes, bits, packed.data());
  writer.write(getCodesName(weight), packed);
  writer.write(weight.name + "_scale", rounded.scales);
  if (format.levels.size() > 1)
    writer.write(weight.name + "_global_scale", viewBytes(rounded.divisors));
  if (scheme.codes == I32)
    writer.write(weight.name + "_shape", viewBytes(rounder.getShape(weight)));
}

void CompressedWriter::writeInputScale(const Weight &weight, float amax) {
  const float scale = Quantizer(format, scheme.rule).chooseGlobalScale(amax);
  writer.write(getInputDivisorName(weight), viewBytes(std::vector{1 / scale}));
}
