//===- ConfigRecord.cpp - What a graph took from a config -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/ConfigRecord.h"
#include "support/Error.h"
#include "weights/Layers.h"
#include "weights/Setting.h"

using namespace scaleloom;

static constexpr const char *kWeightsSetting = "weights";

/// As in "exact x 2, nvfp4 x 26", or "exact" if all are alike.
static std::string spellRuns(std::span<const std::string> items) {
  std::string text;
  for (auto run = items.begin(); run != items.end();) {
    auto end = std::find_if(run, items.end(), [&](const std::string &item) {
      return item != *run;
    });
    if (end - run == std::ssize(items))
      return *run;
    text +=
        (text.empty() ? "" : ", ") + *run + " x " + std::to_string(end - run);
    run = end;
  }
  return text;
}

/// Whether it has a config at all, beyond a quantizer's.
static bool hasConfig(const Checkpoint &checkpoint) {
  return !checkpoint.gguf.is_null() ||
         checkpoint.config.size() >
             checkpoint.config.count("hf_quant_config") +
                 checkpoint.config.count("quantization_config");
}

ConfigRecord scaleloom::recordWeights(const Checkpoint &checkpoint) {
  // We count the weights because some, such as GGUF's biases, change the graph
  // just by being there.
  ConfigRecord record = {
      {kWeightsSetting, std::to_string(std::ranges::count_if(
                            checkpoint.weights, [](const auto &entry) {
                              return !isAuxiliary(entry.first);
                            }))}};
  std::vector<std::string> activations;
  for (const auto &[name, weight] : checkpoint.weights)
    if (weight.tensor && weight.tensor->getFormat().isQuantized())
      activations.emplace_back(getImpliedActivations(checkpoint, weight));
  if (!activations.empty() && hasConfig(checkpoint))
    record[kActivationsSetting] = spellRuns(activations);
  return record;
}

void scaleloom::checkConfig(const Checkpoint &checkpoint,
                            const ConfigRecord &record) {
  if (record.empty())
    return;
  std::string differences;
  auto compare = [&](const std::string &name, const std::string &value,
                     const std::string &before) {
    if (value != before)
      differences += "'" + name + "' is " + value.substr(0, 200) +
                     ", and was " + before.substr(0, 200) + "; ";
  };
  for (const auto &[key, value] : recordWeights(checkpoint))
    if (auto before = record.find(key); before != record.end())
      compare(key, value, before->second);
  for (const auto &[key, before] : record)
    if (hasConfig(checkpoint) && key != kWeightsSetting &&
        key != kActivationsSetting) {
      const Setting setting = Setting::parse(key);
      compare(setting.findPath(checkpoint), setting.spell(checkpoint), before);
    }
  if (!differences.empty())
    fail("'", checkpoint.path,
         "' does not have the config that the graph was compiled from: ",
         differences, "compile the model again");
}
