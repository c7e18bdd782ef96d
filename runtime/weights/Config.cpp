//===- Config.cpp - What a config says of quantization --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Config.h"
#include "support/Error.h"
#include "weights/Regex.h"

#include <fnmatch.h>

using namespace scaleloom;
using enum ElementType;

std::string scaleloom::toLower(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return text;
}

static bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

static std::string getLayer(const std::string &name) {
  return name.ends_with(".weight")
             ? name.substr(0, name.size() - strlen(".weight"))
             : name;
}

const Json &scaleloom::getQuantization(const Json &config) {
  const Json &own = lookup(config, "quantization_config");
  return own.is_null() ? lookup(config, "text_config", "quantization_config")
                       : own;
}

static bool matchesPattern(const std::string &pattern,
                           const std::string &layer) {
  // A pattern may lack the model's prefix, or name a parent of the layer.
  return !pattern.empty() && (fnmatch(("*." + pattern + ".*").c_str(),
                                      ("." + layer + ".").c_str(), 0) == 0 ||
                              pattern.ends_with("." + layer));
}

/// A config may list q, k and v, or gate and up, under their fused name. We
/// match a regular expression only against the layer's own name, since it may
/// be written to exclude names.
static bool namesLayer(const std::string &pattern, const std::string &layer) {
  if (pattern.starts_with("re:"))
    return matchesRegex(pattern.substr(3), layer);
  for (auto [own, fused] : {std::pair("q_proj", "qkv_proj"),
                            {"k_proj", "qkv_proj"},
                            {"v_proj", "qkv_proj"},
                            {"gate_proj", "gate_up_proj"},
                            {".up_proj", ".gate_up_proj"}})
    if (layer.ends_with(own) &&
        matchesPattern(pattern,
                       layer.substr(0, layer.size() - strlen(own)) + fused))
      return true;
  return matchesPattern(pattern, layer);
}

static bool isListed(const Json &patterns, const std::string &layer) {
  return patterns.is_array() &&
         std::ranges::any_of(patterns, [&](const Json &pattern) {
           return namesLayer(toText(pattern), layer);
         });
}

/// compressed-tensors' schemes that name the layer, or else those for any
/// `Linear`. They are in its order: names before regular expressions, and each
/// kind sorted.
static std::vector<const Json *> findSchemes(const Json &config,
                                             const std::string &name) {
  std::multimap<std::pair<bool, std::string>, const Json *> named;
  std::vector<const Json *> schemes;
  const std::string layer = getLayer(name);
  for (const Json &scheme : lookup(getQuantization(config), "config_groups")) {
    const Json &targets = lookup(scheme, "targets");
    if (!targets.is_array() || std::ranges::count(targets, Json("Linear")))
      schemes.push_back(&scheme);
    for (const Json &target : targets)
      if (const std::string text = toText(target); namesLayer(text, layer))
        named.insert({{text.starts_with("re:"), text}, &scheme});
  }
  if (!named.empty())
    schemes.clear();
  for (const auto &[target, scheme] : named)
    schemes.push_back(scheme);
  return schemes;
}

/// Model Optimizer's algorithm for the layer, from each of the two configs.
static std::vector<std::string> findAlgorithms(const Json &config,
                                               const std::string &name) {
  std::vector<std::string> algorithms;
  for (const Json *section :
       {&lookup(config, "hf_quant_config", "quantization"),
        &getQuantization(config)}) {
    std::string algorithm = toText(lookup(*section, "quant_algo"));
    if (algorithm == "MIXED_PRECISION")
      algorithm = toText(
          lookup(*section, "quantized_layers", getLayer(name), "quant_algo"));
    if (!algorithm.empty())
      algorithms.push_back(algorithm);
  }
  return algorithms;
}

const Json &scaleloom::getMlxSettings(const Json &config,
                                      const std::string &name) {
  const Json &own = lookup(config, "quantization", getLayer(name));
  return own.is_object() ? own : lookup(config, "quantization");
}

std::pair<std::optional<int64_t>, std::optional<int64_t>>
scaleloom::getConfiguredBlock(const Json &config, const std::string &name,
                              std::span<const int64_t> scales,
                              std::span<const int64_t> codes) {
  std::vector<Json> blocks = {
      lookup(getQuantization(config), "weight_block_size")};
  for (const Json *scheme : findSchemes(config, name)) {
    blocks.push_back(lookup(*scheme, "weights", "block_structure"));
    blocks.push_back(
        Json::array({1, lookup(*scheme, "weights", "group_size")}));
  }
  for (const Json &block : blocks) {
    if (!block.is_array() || block.size() != 2 || scales.size() < 2)
      continue;
    int64_t rows = toInteger(block[0]).value_or(0),
            columns = toInteger(block[1]).value_or(0);
    if (std::min(rows, columns) > 0 && std::max(rows, columns) <= kMaxExtent &&
        divideCeil(codes.end()[-2], rows) == scales.end()[-2] &&
        divideCeil(codes.back(), columns) == scales.back())
      return {rows, columns};
  }
  return {};
}

/// The family that an algorithm or a format's name would mention.
static std::string getFamily(const Format &format) {
  bool isMx = format.levels[0].type == E8M0 && format.levels[0].columns == 32;
  if (format.element == E2M1)
    return format.levels[0].columns == 16 ? "nvfp4" : "mxfp4";
  if (isMx && getBitWidth(format.element) == 6)
    return "mxfp6";
  if (isFloat(format.element))
    return isMx ? "mxfp8" : "fp8";
  return getBitWidth(format.element) == 4 ? "int4" : "int8";
}

/// What weights the text asks for; empty if it names none that we know.
static std::string findFamily(const std::string &text) {
  std::string lower = toLower(text);
  for (const char *family : {"nvfp4", "mxfp4", "mxfp6", "mxfp8"})
    if (contains(lower, family))
      return family;
  if (lower.starts_with("w4") || contains(lower, "int4"))
    return "int4";
  return contains(lower, "int8") ? "int8" : contains(lower, "fp8") ? "fp8" : "";
}

/// The columns of a block in the file. If K is no multiple of that, the format
/// has smaller blocks that repeat a scale.
static int64_t getStoredBlock(const Tensor &tensor) {
  const auto *planar = tensor.getStorageAs<PlanarStorage>();
  return tensor.getFormat().levels[0].getBlockColumns(
             tensor.getShape().back()) *
         (planar ? planar->getScales()[0].repeat : 1);
}

static std::optional<std::string> checkGroupSize(const Json &size,
                                                 const Tensor &tensor) {
  int64_t stated = toInteger(size).value_or(0), k = tensor.getShape().back();
  if (stated < 1 || std::min(stated, k) == std::min(getStoredBlock(tensor), k))
    return std::nullopt;
  return "group_size " + std::to_string(stated);
}

static std::optional<std::string> checkScheme(const Json &weights,
                                              const Tensor &tensor) {
  const Format &format = tensor.getFormat();
  std::string type = toText(lookup(weights, "type"));
  // Unless they are packed, narrower integers take a byte each.
  if (auto bits = toInteger(lookup(weights, "num_bits"));
      bits && *bits != getBitWidth(format.element) &&
      !(format.element == I8 && *bits > 0 && *bits < 8))
    return "num_bits " + std::to_string(*bits);
  if (!type.empty() && (type == "float") != isFloat(format.element))
    return "the type '" + type + "'";
  if (lookup(weights, "symmetric") == false && !format.hasOffset())
    return "asymmetric weights, whose 'weight_zero_point' is missing";
  return checkGroupSize(lookup(weights, "group_size"), tensor);
}

/// The setting, if any, that contradicts the weight's tensors.
static std::optional<std::string> findStatement(const Json &config,
                                                const Weight &weight) {
  // Gptq.cpp has already checked these against the config.
  if (weight.convention == "gptq" || weight.convention == "awq")
    return std::nullopt;
  const Tensor &tensor = weight.get();
  const Json &quantization = getQuantization(config);
  const std::string family = getFamily(tensor.getFormat());

  std::string method = toText(lookup(quantization, "quant_method"));
  if ((method == "modelopt" && weight.convention == "compressed-tensors") ||
      (method == "compressed-tensors" && weight.convention == "modelopt"))
    return "quant_method '" + method + "'";
  std::vector<std::string> names = findAlgorithms(config, weight.name);
  names.push_back(toText(lookup(getMlxSettings(config, weight.name), "mode")));
  if (lookup(quantization, "config_groups").size() <= 1)
    names.push_back(toText(lookup(quantization, "format")));
  if (method == "mxfp4")
    names.push_back(method);
  for (const std::string &name : names)
    if (std::string stated = findFamily(name);
        !stated.empty() && stated != family)
      return "'" + name + "'";

  if (family != "fp8" && (family != "int8" || weight.convention == "mlx"))
    for (const Json *section :
         {&lookup(config, "hf_quant_config", "quantization"), &quantization,
          &getMlxSettings(config, weight.name)})
      if (section != &quantization || weight.convention != "mlx")
        if (auto statement =
                checkGroupSize(lookup(*section, "group_size"), tensor))
          return statement;
  if (const Json &block = lookup(quantization, "weight_block_size");
      weight.convention == "deepseek" && block.is_array() &&
      block.size() == 2 && checkGroupSize(block[1], tensor))
    return "weight_block_size " + dump(block);

  std::optional<std::string> statement;
  for (const Json *scheme : findSchemes(config, weight.name))
    if (!(statement = checkScheme(lookup(*scheme, "weights"), tensor)))
      break;
  return statement;
}

std::optional<std::string> scaleloom::findConflict(const Json &config,
                                                   const Weight &weight) {
  if (!weight.tensor || weight.tensor->getFormat().levels.empty())
    return std::nullopt;
  if (!lookup(getQuantization(config), "transform_config").empty())
    return "the config's 'transform_config' is not supported: it rotates "
           "activations";
  try {
    if (std::optional<std::string> statement = findStatement(config, weight))
      return "config mismatch: the tensors are " + weight.convention + " " +
             weight.tensor->getFormat().toString() + ", but the config says " +
             *statement;
  } catch (const Error &error) {
    return error.what();
  }
  return std::nullopt;
}

std::optional<std::string>
scaleloom::findExclusionMismatch(const Json &config, const Weight &weight) {
  const Json &quantization = getQuantization(config);
  const std::string layer = getLayer(weight.name);
  if (!weight.tensor || weight.tensor->getShape().size() < 2)
    return std::nullopt;
  bool isExcluded = isListed(
      lookup(config, "hf_quant_config", "quantization", "exclude_modules"),
      layer);
  for (const char *key :
       {"ignore", "exclude", "exclude_modules", "modules_to_not_convert"})
    isExcluded |= isListed(lookup(quantization, key), layer);

  if (!weight.tensor->getFormat().levels.empty())
    return isExcluded ? std::optional("config mismatch: it is quantized, but "
                                      "the config excludes it")
                      : std::optional<std::string>();
  bool isTargeted = lookup(quantization, "config_groups").empty()
                        ? !findAlgorithms(config, weight.name).empty()
                        : !findSchemes(config, weight.name).empty();
  // A stack of experts is no `Linear`.
  if (isTargeted && !isExcluded && layer.ends_with("_proj") &&
      weight.tensor->getShape().size() == 2)
    return "config mismatch: it is not quantized, but the config does not "
           "exclude it";
  return std::nullopt;
}

bool scaleloom::quantizesActivations(const Json &config, const Weight &weight) {
  if (const auto algorithms = findAlgorithms(config, weight.name);
      !algorithms.empty()) {
    // Weight-only algorithms have "A16" or "_WO" in their names.
    const std::string algorithm = toLower(algorithms.front());
    return !contains(algorithm, "a16") && !contains(algorithm, "_wo");
  }
  if (const auto schemes = findSchemes(config, weight.name); !schemes.empty())
    return lookup(*schemes.front(), "input_activations").is_object();
  return weight.inputScale.has_value();
}
