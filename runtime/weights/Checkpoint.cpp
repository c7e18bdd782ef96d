//===- Checkpoint.cpp - A checkpoint's weights, by logical name -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Checkpoint.h"
#include "support/Error.h"
#include "support/File.h"
#include "weights/Config.h"
#include "weights/Conventions.h"
#include "weights/PackedFile.h"

#include <bit>
#include <filesystem>

using namespace scaleloom;
namespace fs = std::filesystem;

void ReadOptions::setScaleLayout(std::string_view text) {
  std::string error;
  scaleLayout =
      Layout::parse(text == "swizzled" ? "swizzled_128x4" : text, error);
  if (!scaleLayout)
    fail("--scale-layout: ", error);
}

void ReadOptions::setNibbleOrder(std::string_view text) {
  if (text == "low_first" || text == "low-first" || text == "low")
    nibbleOrder = NibbleOrder::LowFirst;
  else if (text == "high_first" || text == "high-first" || text == "high")
    nibbleOrder = NibbleOrder::HighFirst;
  else
    fail("--nibble-order takes low_first or high_first, not '", text, "'");
}

const Tensor &Weight::get() const {
  if (!tensor)
    fail("'", file, "': '", name, "': ", fault);
  return *tensor;
}

static Json readConfig(const fs::path &folder) {
  auto isThere = [&](const char *name) {
    std::error_code error;
    return !folder.empty() &&
           fs::exists(fs::symlink_status(folder / name, error));
  };
  Json config = isThere("config.json") ? readJsonFile(folder / "config.json")
                                       : Json::object();
  if (isThere("hf_quant_config.json"))
    config["hf_quant_config"] = readJsonFile(folder / "hf_quant_config.json");
  return config;
}

/// A file that sl-weights wrote carries what stood beside its source.
static Json readEmbedded(const Container &container, const char *key) {
  try {
    const Json &text = lookup(container.metadata, key);
    return text.is_string() ? parseJsonObject(toText(text)) : Json();
  } catch (const Error &error) {
    fail("'", container.files[0], "': its metadata '", key, "' ", error.what());
  }
}

static Weight describeInputScale(const Weight &weight, float value) {
  Weight scale;
  scale.name =
      weight.name.substr(0, weight.name.rfind("weight")) + "input_scale";
  scale.file = weight.file;
  auto bytes = std::bit_cast<std::array<uint8_t, sizeof value>>(value);
  scale.tensor =
      Tensor({}, std::make_shared<DenseStorage>(
                     ElementType::F32,
                     Bytes(std::vector(bytes.begin(), bytes.end()))));
  return scale;
}

Checkpoint::Checkpoint(const std::string &path, const ReadOptions &options)
    : path(path) {
  Container container = Container::open(path);
  files = container.files;
  folder = container.folder;
  entry = container.entry;
  if (!container.adapter.empty()) {
    warnings.push_back(
        "'" + container.adapter +
        "' belongs to a LoRA or other adapter, which is not applied; merge it "
        "into a new folder with PEFT's merge_and_unload(), or name '" +
        entry + "' to use the weights without it");
    if (!options.allowsAdapter)
      fail(warnings.back());
  }
  config = readConfig(folder);
  if (Json embedded = readEmbedded(container, kConfigKey);
      config.empty() && !embedded.is_null())
    config = std::move(embedded);
  gguf = container.isGguf ? std::move(container.metadata)
                          : readEmbedded(container, kGgufKey);
  packing = readEmbedded(container, kPackingKey);

  if (options.rank && packing.is_null())
    fail("'", path, "' has no ranks; sl-weights pack --tp makes them");
  weights = packing.is_null() ? readWeights(container, config, options)
                              : readPacked(container, packing, options);
  for (auto &[name, weight] : weights) {
    if (std::optional<std::string> conflict =
            packing.is_null() ? findConflict(config, weight) : std::nullopt) {
      weight.tensor.reset();
      weight.fault = *conflict;
    }
    if (weight.inputScale && name.ends_with("weight")) {
      Weight scale = describeInputScale(weight, *weight.inputScale);
      inputScales.emplace(scale.name, scale);
    }
  }
}

const Weight *Checkpoint::find(const std::string &name) const {
  for (const auto *table : {&inputScales, &weights})
    if (auto found = table->find(name); found != table->end())
      return &found->second;
  return nullptr;
}

const Weight &Checkpoint::get(const std::string &name) const {
  if (const Weight *weight = find(name))
    return *weight;
  // The neighbour in sorted order that shares the longest start with it.
  auto next = weights.lower_bound(name);
  auto measure = [&](auto entry) {
    return std::ranges::mismatch(name, entry->first).in1 - name.begin();
  };
  if (next != weights.begin() &&
      (next == weights.end() || measure(std::prev(next)) > measure(next)))
    --next;
  fail("'", path, "' has no tensor '", name, "'",
       next == weights.end() ? "" : "; did you mean '" + next->first + "'?");
}

static std::vector<std::string> addCompanions(std::vector<std::string> files,
                                              const std::string &path,
                                              const std::string &entry,
                                              const fs::path &folder) {
  files.insert(files.end(), {path, entry});
  if (folder.empty())
    return files;
  for (const char *name :
       {"config.json", "hf_quant_config.json", "model.safetensors.index.json"})
    files.push_back(folder / name);
  for (const char *name : kCompanionFiles)
    if (std::error_code error; fs::exists(folder / name, error))
      files.push_back(folder / name);
  return files;
}

std::vector<std::string> Checkpoint::getAllFiles() const {
  return addCompanions(files, path, entry, folder);
}

std::vector<std::string>
scaleloom::listCheckpointFiles(const std::string &path) {
  try {
    const Container container = Container::open(path);
    return addCompanions(container.files, path, container.entry,
                         container.folder);
  } catch (const Error &) {
    return {path};
  }
}

void scaleloom::protectCheckpoint(const std::string &path,
                                  std::span<const std::string> outputs) {
  // Listing the files reads their headers again.
  if (!path.empty() &&
      std::ranges::any_of(outputs, [](const std::string &output) {
        std::error_code error;
        return fs::is_regular_file(output, error);
      }))
    checkDistinctFiles(listCheckpointFiles(path), outputs);
}
