//===- PackedFile.cpp - Checkpoints that sl-weights pack wrote ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/PackedFile.h"
#include "support/Error.h"
#include "weights/Conventions.h"
#include "weights/PackedStorage.h"

#include <set>

using namespace scaleloom;

static ElementType readType(const Json &name) {
  for (int index = 0; index < kNumElementTypes; ++index)
    if (getName(ElementType(index)) == toText(name))
      return ElementType(index);
  fail("its record names the unknown type ", dump(name));
}

static int64_t readSize(const Json &number) {
  int64_t size = toInteger(number).value_or(-1);
  if (size < 0 || size > kMaxExtent)
    fail("its record has the invalid size ", dump(number));
  return size;
}

PackedEntry PackedEntry::fromJson(const Json &json) {
  PackedEntry entry = {};
  entry.format = {readType(lookup(json, "element")),
                  {},
                  int32_t(readSize(lookup(json, "zero")))};
  for (const Json &level : lookup(json, "levels"))
    entry.format.levels.push_back(
        {readType(lookup(level, "type")), readSize(lookup(level, "rows")),
         readSize(lookup(level, "columns")), lookup(level, "offset") == true});
  if (std::optional<std::string> fault = entry.format.findFault())
    fail("its record has an invalid format: ", *fault);
  for (const Json &size : lookup(json, "shape"))
    entry.shape.push_back(readSize(size));
  if (entry.shape.size() < 2 || std::ranges::count(entry.shape, 0))
    fail("its record has no matrix's shape");
  std::string error, layout = toText(lookup(json, "layout")),
                     split = toText(lookup(json, "split"));
  if (layout != "panels" && (!(entry.layout = Layout::parse(layout, error)) ||
                             !entry.layout->getName()))
    fail("its record has the unknown layout '", layout, "'");
  if (!split.empty())
    entry.split = split == "K" ? Axis::Column : Axis::Row;
  if (const Json &scale = lookup(json, "input_scale"); scale.is_number())
    entry.inputScale = scale.get<float>();
  if (const Json &sections = lookup(json, "sections"); !sections.is_null())
    entry.sections = std::max<int64_t>(readSize(sections), 1);
  entry.hasInputOrder = lookup(json, "input_order") == true;
  return entry;
}

Json PackedEntry::toJson() const {
  Json json = {{"element", getName(format.element)},
               {"zero", format.zero},
               {"shape", shape},
               {"levels", Json::array()},
               {"layout", layout ? *layout->getName() : "panels"}};
  for (const ScaleLevel &level : format.levels)
    json["levels"].push_back({{"type", getName(level.type)},
                              {"rows", level.rows},
                              {"columns", level.columns},
                              {"offset", level.isOffset}});
  if (split)
    json["split"] = split == Axis::Column ? "K" : "N";
  if (inputScale)
    json["input_scale"] = *inputScale;
  if (sections > 1)
    json["sections"] = sections;
  if (hasInputOrder)
    json["input_order"] = true;
  return json;
}

std::shared_ptr<const Storage>
PackedEntry::createStorage(const std::function<Bytes(size_t)> &parts) const {
  if (!layout)
    return std::make_shared<PanelStorage>(format, parts(0));
  std::vector<PlanarStorage::Scales> scales;
  scales.reserve(format.levels.size());
  for (size_t level = 0; level < format.levels.size(); ++level)
    scales.push_back({parts(level + 1), level == 0 ? *layout : Layout()});
  return std::make_shared<PlanarStorage>(format, PlanarStorage::Codes{parts(0)},
                                         scales);
}

std::string scaleloom::getPartName(const std::string &weight, int64_t rank,
                                   size_t part) {
  return weight + ".rank" + std::to_string(rank) + ".part" +
         std::to_string(part);
}

std::string scaleloom::getOrderPartName(const std::string &weight) {
  return weight + ".input_order";
}

static const RawTensor &requirePart(const Container &container,
                                    const std::string &name) {
  const RawTensor *raw = container.find(name);
  if (!raw)
    fail("its part '", name, "' is missing");
  return *raw;
}

static std::vector<int32_t> readInputOrder(const Container &container,
                                           const std::string &name,
                                           int64_t columns) {
  const RawTensor &raw = requirePart(container, name);
  if (raw.type != ElementType::I32 || raw.shape != std::vector{columns})
    fail("'", name, "' is ", raw.describe(), ", and not I32 [", columns, "]");
  std::vector<int32_t> order(columns);
  raw.bytes.copyInto(reinterpret_cast<uint8_t *>(order.data()));
  std::vector<bool> isTaken(columns);
  for (int32_t column : order) {
    if (column < 0 || column >= columns || isTaken[column])
      fail("'", name, "' does not name each column once");
    isTaken[column] = true;
  }
  return order;
}

static void readEntry(const Container &container, const PackedEntry &entry,
                      int64_t ranks, const ReadOptions &options,
                      std::set<std::string> &used, Weight &weight) {
  std::vector<std::shared_ptr<const Storage>> shards;
  shards.reserve(entry.split ? ranks : 1);
  for (int64_t rank = 0; rank < (entry.split ? ranks : 1); ++rank)
    shards.push_back(entry.createStorage([&](size_t part) {
      std::string name = getPartName(weight.name, rank, part);
      const RawTensor &raw = requirePart(container, name);
      used.insert(name);
      return raw.bytes;
    }));
  weight.tensor = Tensor(entry.shape,
                         entry.split ? std::make_shared<ShardedStorage>(
                                           *entry.split, shards, entry.sections)
                                     : shards[0]);
  if (entry.split && options.rank) {
    std::vector<int64_t> shape = entry.shape;
    shape.end()[entry.split == Axis::Row ? -2 : -1] /= ranks;
    weight.tensor = Tensor(shape, shards[*options.rank]);
  }
  if (entry.hasInputOrder) {
    if (entry.split == Axis::Column)
      fail("its record splits K, and has an activation order");
    used.insert(getOrderPartName(weight.name));
    weight.inputOrder = readInputOrder(container, getOrderPartName(weight.name),
                                       entry.shape.back());
  }
  weight.convention = "scaleloom";
  weight.inputScale = entry.inputScale;
  weight.evidence.format = weight.evidence.shape = weight.evidence.layout =
      "the file's record of its packing";
  if (std::ranges::any_of(entry.format.levels, &ScaleLevel::isGlobal)) {
    weight.global = "multiplier";
    weight.evidence.global = weight.evidence.format;
  }
}

std::map<std::string, Weight>
scaleloom::readPacked(const Container &container, const Json &packing,
                      const ReadOptions &options) {
  const std::string &file = container.files[0];
  int64_t version = toInteger(lookup(packing, "version")).value_or(0);
  int64_t ranks = toInteger(lookup(packing, "ranks")).value_or(0);
  if (version > kPackingVersion)
    fail("'", file, "' has packing version ", version,
         ", newer than the version ", kPackingVersion,
         " that this runtime reads");
  if (version < 1 || ranks < 1 || ranks > kMaxTensors ||
      !lookup(packing, "weights").is_object())
    fail("'", file, "' has a damaged record of its packing");
  if (options.scaleLayout || options.nibbleOrder != NibbleOrder::LowFirst)
    fail("'", file,
         "' records its own layout; leave out --scale-layout and "
         "--nibble-order");
  if (options.rank && (*options.rank < 0 || *options.rank >= ranks))
    fail("'", file, "' has ", ranks, " ranks, numbered from 0, and no rank ",
         *options.rank);

  std::map<std::string, Weight> weights;
  std::set<std::string> used;
  for (const auto &item : lookup(packing, "weights").items())
    addWeight(weights, item.key(), file, [&](Weight &weight) {
      readEntry(container, PackedEntry::fromJson(item.value()), ranks, options,
                used, weight);
    });
  for (const auto &entry : container.tensors)
    if (!used.contains(entry.first) && !weights.contains(entry.first))
      addWeight(weights, entry.first, file, [&](Weight &weight) {
        weight.tensor = readDense(entry.second);
      });
  return weights;
}
