//===- Conventions.cpp - Grouping tensors into weights --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Conventions.h"
#include "support/Error.h"
#include "weights/Gptq.h"
#include "weights/Producers.h"

using namespace scaleloom;
using enum ElementType;

/// Parts that change what a layer computes, in ways that we do not follow.
static void refuseUnsupportedParts(WeightBuilder &builder,
                                   const std::string &layer) {
  static constexpr std::pair<const char *, const char *> parts[] = {
      {"pre_quant_scale",
       "it rescales the layer's input (AWQ, SmoothQuant or SVDQuant)"},
      {"input_quantizer._pre_quant_scale", "it rescales the layer's input"},
      {"svdquant_lora_a", "it adds a low-rank term"},
      {"weight.absmax", "bitsandbytes' formats are not read"},
      {"SCB", "bitsandbytes' formats are not read"}};
  for (auto [part, reason] : parts)
    if (builder.find(layer + part))
      fail("its part '", layer + part, "' is not supported: ", reason);
}

/// If the reader ignored a `g_idx`, columns would get the wrong scales.
static void refuseUnreadOrder(WeightBuilder &builder,
                              const std::string &layer) {
  for (const std::string &name :
       {layer + "g_idx", builder.weight.name + "_g_idx"})
    if (!builder.hasUsed(name) && builder.find(name))
      fail("its part '", name,
           "' is not supported: it reorders the groups of "
           "columns, which is read only for GPTQ and for compressed-tensors' "
           "integers");
}

Tensor scaleloom::readDense(const RawTensor &raw) {
  if (!raw.type)
    fail("its type '", raw.typeName, "' is not supported");
  if (getDeviceBits(*raw.type) >= 8)
    return {raw.shape, std::make_shared<DenseStorage>(*raw.type, raw.bytes)};
  return {raw.shape, std::make_shared<PlanarStorage>(
                         Format{*raw.type}, PlanarStorage::Codes{raw.bytes},
                         std::vector<PlanarStorage::Scales>())};
}

namespace {
/// A quantized weight that one raw tensor points to, and how to read it.
struct Lead {
  std::string name;
  /// What the names of the weight's parts start with.
  std::string prefix;
  void (*read)(WeightBuilder &, const std::string &prefix);
};
} // namespace

/// Removes the suffix `part`, if it is all of `name` or follows a separator.
static std::optional<std::string> strip(const std::string &name,
                                        std::string_view part,
                                        std::string_view separators = ".") {
  if (!name.ends_with(part))
    return std::nullopt;
  std::string prefix = name.substr(0, name.size() - part.size());
  if (!prefix.empty() &&
      separators.find(prefix.back()) == std::string_view::npos)
    return std::nullopt;
  return prefix;
}

/// A stack of experts may be a parameter of its own, with no `.weight`. Its
/// parts are then called `name_packed`, `name_scale` and so on.
static std::optional<Lead> findStackLead(const Container &container,
                                         const RawTensor &raw) {
  if (raw.shape.size() != 3 || strip(raw.name, "weight"))
    return std::nullopt;
  if (auto prefix = strip(raw.name, "packed", "_");
      prefix && !prefix->empty() && (isFp4(raw) || raw.type == I32))
    return Lead{prefix->substr(0, prefix->size() - 1), *prefix,
                readCompressedTensors};
  if ((isFp6Or8(raw) || raw.type == I8) &&
      (container.find(raw.name + "_scale") ||
       container.find(raw.name + "_scale_inv")))
    return Lead{raw.name, raw.name + "_", readScaledWeight};
  return std::nullopt;
}

static std::optional<Lead> findLead(const Container &container,
                                    const RawTensor &raw) {
  if (container.isGguf)
    return raw.type ? std::nullopt
                    : std::optional(Lead{
                          raw.name,
                          strip(raw.name, "weight").value_or(raw.name + "."),
                          readGgml});
  if (auto layer = strip(raw.name, "_weight_qdata"))
    return Lead{*layer + "weight", *layer + "_weight_", readTorchao};
  if (auto layer = strip(raw.name, "_weight_scale"))
    return Lead{*layer + "weight", *layer + "_weight_", readTorchao};
  if (auto prefix = strip(raw.name, "qdata", "._"))
    return Lead{prefix->empty() ? "weight"
                                : prefix->substr(0, prefix->size() - 1),
                *prefix, readTorchao};
  if (auto prefix = strip(raw.name, "blocks", "._");
      prefix && !prefix->empty() && raw.type == U8 && raw.shape.size() >= 3)
    return Lead{prefix->substr(0, prefix->size() - 1), *prefix, readGptOss};
  for (const char *part : {"weight_packed", "weight_global_scale"})
    if (auto layer = strip(raw.name, part))
      return Lead{*layer + "weight", *layer, readCompressedTensors};
  for (const char *part : {"qweight", "qzeros"})
    if (auto layer = strip(raw.name, part))
      return Lead{*layer + "weight", *layer, readGptqOrAwq};
  if (std::optional<Lead> lead = findStackLead(container, raw))
    return lead;

  // Codes without their scales, or scales without their codes, are a fault too.
  bool holdsCodes =
      raw.shape.size() >= 2 &&
      (isFp6Or8(raw) || isFp4(raw) || raw.type == I8 || raw.type == U32);
  for (const char *part : {"weight_scale", "weight_scale_inv", "weight_scale_2",
                           holdsCodes ? "weight" : "pre_quant_scale"})
    if (auto layer = strip(raw.name, part);
        layer && !container.find(*layer + "weight_packed"))
      return Lead{*layer + "weight", *layer, readScaledWeight};
  return std::nullopt;
}

/// If some weight's scales are evidently swizzled, it is unsafe to assume that
/// those whose shape fits either layout are row-major.
static void refuseAssumedLayouts(std::map<std::string, Weight> &weights) {
  auto swizzled = std::ranges::find_if(weights, [](const auto &entry) {
    return entry.second.tensor &&
           entry.second.evidence.layout.ends_with(kWholeTiles);
  });
  for (auto &[name, weight] : weights)
    if (swizzled != weights.end() && weight.tensor &&
        weight.convention != "torchao" &&
        weight.evidence.layout.starts_with(kAssumed)) {
      weight.tensor.reset();
      weight.fault = "its scales fit either layout, and those of '" +
                     swizzled->first +
                     "' are swizzled; state the layout with --scale-layout";
    }
}

std::map<std::string, Weight>
scaleloom::readWeights(const Container &container, const Json &config,
                       const ReadOptions &options) {
  std::map<std::string, Weight> weights;
  std::set<std::string> used;

  for (const auto &[name, raw] : container.tensors) {
    std::optional<Lead> lead = findLead(container, raw);
    if (!lead)
      continue;
    used.insert(name);
    if (!weights.contains(lead->name))
      addWeight(weights, lead->name, *raw.file, [&](Weight &weight) {
        weight.convention = "unknown";
        WeightBuilder builder(container, config, options, used, weight);
        const std::string layer =
            strip(lead->name, "weight").value_or(lead->prefix);
        refuseUnsupportedParts(builder, layer);
        lead->read(builder, lead->prefix);
        refuseUnreadOrder(builder, layer);
      });
  }
  for (const auto &[name, raw] : container.tensors)
    if (!used.contains(name) && !weights.contains(name))
      addWeight(weights, name, *raw.file, [&raw = raw](Weight &weight) {
        weight.tensor = readDense(raw);
        weight.evidence.format = weight.evidence.shape =
            "it is " + raw.describe() + ", with no scales";
      });
  refuseAssumedLayouts(weights);
  return weights;
}
