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
#include "weights/Views.h"

#include <filesystem>
#include <utility>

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

/// `layer.part` for `layer.weight`, and `name_part` for any other name. A view
/// gets the name that its source has.
static std::string nameSibling(const Weight &weight, const char *part) {
  const std::string name = weight.sources.empty()
                               ? weight.name
                               : weight.name.substr(0, weight.name.find('['));
  return name.ends_with("weight") ? name.substr(0, name.rfind("weight")) + part
                                  : name + "_" + part;
}

std::string Weight::getInputScaleName() const {
  return nameSibling(*this, "input_scale");
}

std::string Weight::getInputOrderName() const {
  return nameSibling(*this, "input_order");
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
  // AutoGPTQ and AutoAWQ have also kept their settings in a file of their own.
  for (const char *name : {"quantize_config.json", "quant_config.json"})
    if (isThere(name) && !config.contains("quantization_config"))
      config["quantization_config"] = readJsonFile(folder / name);
  return config;
}

/// sl-weights keeps JSON, such as its source's config, in a file's metadata.
static Json readEmbedded(const Container &container, const char *key) {
  try {
    const Json &text = lookup(container.metadata, key);
    return text.is_string() ? parseJsonObject(toText(text)) : Json();
  } catch (const Error &error) {
    fail("'", container.files[0], "': its metadata '", key, "' ", error.what());
  }
}

static Tensor copyToTensor(std::vector<int64_t> shape, ElementType type,
                           const void *values, int64_t count) {
  const auto *bytes = static_cast<const uint8_t *>(values);
  return {std::move(shape),
          std::make_shared<DenseStorage>(
              type, Bytes(std::vector(bytes,
                                      bytes + count * getStorageBytes(type))))};
}

Checkpoint::Checkpoint(const std::string &path, const ReadOptions &options)
    : path(path), sharingRank(options.sharingRank) {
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
    deriveInputs(weight);
  }
}

void Checkpoint::deriveInputs(const Weight &weight) const {
  auto derive = [&](const std::string &name, Tensor tensor) {
    Weight &added = derived[name];
    added.name = name;
    added.file = weight.file;
    added.tensor = std::move(tensor);
  };
  if (weight.inputScale)
    derive(weight.getInputScaleName(),
           copyToTensor({}, ElementType::F32, &*weight.inputScale, 1));
  if (const int64_t count = std::ssize(weight.inputOrder)) {
    std::vector<int64_t> shape = {count};
    if (const int64_t matrices = std::ssize(weight.sources))
      shape = {matrices, count / matrices};
    derive(
        weight.getInputOrderName(),
        copyToTensor(shape, ElementType::I32, weight.inputOrder.data(), count));
  }
}

/// The stack takes its members' largest input scale, so that no input
/// saturates.
std::optional<Weight> Checkpoint::makeStack(const std::string &name) const {
  const size_t star = name.find('*');
  std::vector<const Weight *> members;
  while (true) {
    auto member = weights.find(
        std::string(name).replace(star, 1, std::to_string(members.size())));
    if (member == weights.end())
      break;
    members.push_back(&member->second);
  }
  if (members.empty())
    return std::nullopt;

  Weight stack = *members[0];
  stack.name = name;
  stack.sources = members;
  stack.inputOrder.clear();
  const bool hasOrder = std::ranges::any_of(members, [](const Weight *member) {
    return !member->inputOrder.empty();
  });
  std::vector<Tensor> tensors;
  auto describe = [](const Weight &weight) {
    return "'" + weight.name + "' is " + weight.get().getFormat().toString() +
           " " + formatShape(weight.get().getShape());
  };
  for (const Weight *member : members) {
    const Tensor &tensor = tensors.emplace_back(member->get());
    if (tensor.getFormat() != tensors[0].getFormat() ||
        !std::ranges::equal(tensor.getShape(), tensors[0].getShape()))
      fail("the members of a stack must be alike, but ", describe(*members[0]),
           " and ", describe(*member));
    stack.inputScale = std::max(stack.inputScale, member->inputScale);
    for (int32_t column = 0;
         hasOrder && column < tensor.getMatrixShape().columns; ++column)
      stack.inputOrder.push_back(
          member->inputOrder.empty() ? column : member->inputOrder[column]);
  }
  stack.tensor = stackTensors(tensors);
  deriveInputs(stack);
  return stack;
}

std::optional<Weight> Checkpoint::makeView(const std::string &name) const {
  std::string_view stem = name;
  auto consume = [&](std::string_view suffix) {
    const bool isThere = stem.ends_with(suffix);
    stem.remove_suffix(isThere ? suffix.size() : 0);
    return isThere;
  };
  std::function<Tensor(const Tensor &)> transform;
  if (std::optional<RowSlice> slice = RowSlice::consume(stem))
    transform = [=](const Tensor &tensor) { return sliceRows(tensor, *slice); };
  else if (auto share = Share::consume(stem))
    transform = [this, share](const Tensor &tensor) {
      return takeShare(tensor, share->first, share->second, sharingRank);
    };
  else if (consume("[T]"))
    transform = transposeMatrices;
  else if (consume("[joined]"))
    transform = joinMatrices;
  else
    return name.find('*') == std::string::npos ? std::nullopt : makeStack(name);

  const Weight *source = find(std::string(stem));
  if (!source)
    return std::nullopt;
  Weight view = *source;
  view.name = name;
  if (view.sources.empty())
    view.sources = {source};
  if (name.ends_with("[T]") && !view.inputOrder.empty())
    fail("a weight with an activation order cannot be transposed");
  view.tensor = transform(source->get());
  return view;
}

const Weight *Checkpoint::find(const std::string &name) const {
  const std::scoped_lock lock(*mutex);
  // A stack's input scale and order exist only once the stack has been made.
  for (std::string_view part : {".input_scale", ".input_order"})
    if (name.ends_with(part) && name.find('*') != std::string::npos)
      find(name.substr(0, name.size() - part.size()) + ".weight");
  for (const auto *table : {&std::as_const(derived), &weights})
    if (auto found = table->find(name); found != table->end())
      return &found->second;

  std::optional<Weight> view;
  try {
    view = makeView(name);
  } catch (const Error &error) {
    view.emplace().name = name;
    view->file = path;
    view->fault = error.what();
  }
  return view ? &(derived[name] = std::move(*view)) : nullptr;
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

std::optional<std::string>
Checkpoint::findIgnoredOrder(std::span<const std::string> names) const {
  for (const std::string &name : names)
    if (const Weight *weight = find(name);
        weight && !weight->inputOrder.empty() &&
        std::ranges::find(names, weight->getInputOrderName()) == names.end())
      return "'" + name +
             "' has an activation order (g_idx), so its columns "
             "are sorted by group, but the graph never reads '" +
             weight->getInputOrderName() +
             "'; gather the layer's input by "
             "that, a tensor<" +
             std::to_string(weight->get().getShape().back()) + "xi32>";
  return std::nullopt;
}

static std::vector<std::string> addCompanions(std::vector<std::string> files,
                                              const std::string &path,
                                              const std::string &entry,
                                              const fs::path &folder) {
  files.insert(files.end(), {path, entry});
  if (folder.empty())
    return files;
  for (const char *name :
       {"config.json", "hf_quant_config.json", "quantize_config.json",
        "quant_config.json", "model.safetensors.index.json"})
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
  // Listing the files reads their headers again, so skip it if no output
  // exists.
  if (!path.empty() &&
      std::ranges::any_of(outputs, [](const std::string &output) {
        std::error_code error;
        return fs::is_regular_file(output, error);
      }))
    checkDistinctFiles(listCheckpointFiles(path), outputs);
}
