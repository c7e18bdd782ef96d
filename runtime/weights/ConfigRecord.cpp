//===- ConfigRecord.cpp - What a graph took from a config -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/ConfigRecord.h"
#include "support/Error.h"
#include "weights/ModelConfig.h"

#include <charconv>

using namespace scaleloom;

/// The shortest text that gives the number back.
template <typename Number> static std::string spellNumber(Number number) {
  std::array<char, 32> text = {};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

/// As in "0 x 2, 4096 x 26", or "0" if all are alike.
static std::string spellRuns(std::span<const std::string> items) {
  std::string text;
  for (auto run = items.begin(); run != items.end();) {
    auto end = std::find_if(run, items.end(), [&](const std::string &item) {
      return item != *run;
    });
    if (end - run == std::ssize(items))
      return *run;
    text += (text.empty() ? "" : ", ") + *run + " x " + spellNumber(end - run);
    run = end;
  }
  return text;
}

/// Some, such as GGUF's biases, change the graph just by being there.
static ConfigRecord countWeights(const Checkpoint &checkpoint) {
  return {{"weights", spellNumber(std::ranges::count_if(
                          checkpoint.weights, [](const auto &entry) {
                            return !isAuxiliary(entry.first);
                          }))}};
}

ConfigRecord scaleloom::recordConfig(const Checkpoint &checkpoint) {
  const ModelConfig model = ModelConfig::read(checkpoint);
  ConfigRecord record = {{"head_dim", spellNumber(model.headSize)},
                         {"hidden_size", spellNumber(model.hiddenSize)},
                         {"intermediate_size", spellNumber(model.mlpSize)},
                         {kContextSetting, spellNumber(model.context)},
                         {"model_type", model.family},
                         {"num_attention_heads", spellNumber(model.heads)},
                         {"num_hidden_layers", spellNumber(model.layers)},
                         {"num_key_value_heads", spellNumber(model.keyHeads)},
                         {"rms_norm_eps", spellNumber(model.epsilon)},
                         {"rope_theta", spellNumber(model.ropeBase)}};
  record.merge(countWeights(checkpoint));

  std::string &scaling = record["rope_scaling"];
  for (const auto &[key, value] : model.ropeScaling.items())
    scaling +=
        (scaling.empty() ? "" : ", ") + key + " " +
        (value.is_string() ? toText(value) : spellNumber(value.get<double>()));
  if (scaling.empty())
    scaling = "none";

  const auto [embedding, output] = model.findEnds(checkpoint);
  record["tie_word_embeddings"] = embedding == output ? "true" : "false";
  if (model.vocabulary)
    record["vocab_size"] = spellNumber(*model.vocabulary);
  for (auto [key, has] : {std::pair("attention_bias", model.hasOutputBias),
                          std::pair("mlp_bias", model.hasMlpBias)})
    if (has)
      record[key] = *has ? "true" : "false";

  std::vector<std::string> windows, activations;
  windows.reserve(model.windows.size());
  for (int64_t window : model.windows)
    windows.push_back(window ? spellNumber(window) : "none");
  record["sliding_window"] = spellRuns(windows);
  for (const auto &[name, weight] : checkpoint.weights)
    if (weight.tensor && weight.tensor->getFormat().isQuantized())
      activations.emplace_back(getImpliedActivations(checkpoint, weight));
  if (!activations.empty())
    record[kActivationsSetting] = spellRuns(activations);
  return record;
}

void scaleloom::checkConfig(const Checkpoint &checkpoint,
                            const ConfigRecord &record) {
  if (record.empty())
    return;
  ConfigRecord found;
  try {
    found = ModelConfig::isIn(checkpoint) ? recordConfig(checkpoint)
                                          : countWeights(checkpoint);
  } catch (const Error &error) {
    fail("the config is not the one that the graph was compiled from: ",
         error.what());
  }
  std::string differences;
  for (const auto &[key, value] : found)
    if (auto before = record.find(key);
        before != record.end() && before->second != value)
      differences +=
          "'" + key + "' is " + value + ", and was " + before->second + "; ";
  if (!differences.empty())
    fail("'", checkpoint.path,
         "' does not have the config that the graph was compiled from: ",
         differences, "compile the model again");
}
