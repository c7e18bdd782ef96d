//===- Pack.cpp - Weights in the layout that a chip reads -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Chip.h"
#include "support/Error.h"
#include "weight_tools/LayerNames.h"
#include "weight_tools/Progress.h"
#include "weight_tools/SafetensorsWriter.h"
#include "weight_tools/Tools.h"
#include "weights/Load.h"
#include "weights/PackedFile.h"
#include "weights/PackedStorage.h"

using namespace scaleloom;
using namespace scaleloom::weights;
using enum ElementType;

namespace {
/// One rank's part of another tensor.
class ShardView final : public Storage {
public:
  ShardView(Tensor whole, const PackedEntry &entry, int64_t rank)
      : whole(std::move(whole)), entry(entry), rank(rank) {}

  const Format &getFormat() const override { return entry.format; }
  std::string getLayoutName() const override { return "a shard"; }
  std::vector<Bytes> getParts() const override {
    return whole.getStorage().getParts();
  }
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override {
    return std::make_shared<ShardView>(
        Tensor({whole.getShape().begin(), whole.getShape().end()},
               whole.getStorage().withParts(parts)),
        entry, rank);
  }
  std::vector<int64_t> getPartSizes(MatrixShape) const override {
    return whole.getStorage().getPartSizes(whole.getMatrixShape());
  }

  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override {
    const MatrixShape full = whole.getMatrixShape();
    const int64_t sections = entry.sections;
    if (entry.split == Axis::Row) {
      const int64_t rows = shape.rows / sections;
      return whole.getStorage().readRow(
          full, row / rows * (full.rows / sections) + rank * rows + row % rows,
          out);
    }
    RowReader reader(whole);
    const cpu::ScaledMatrix &source = reader.read(row);
    const int codeBytes = getStorageBytes(getFormat().element);
    int64_t bytes = shape.columns / sections * codeBytes;
    for (int64_t section = 0; section < sections; ++section)
      std::copy_n(source.codes +
                      section * (full.columns / sections) * codeBytes +
                      rank * bytes,
                  bytes, out.codes + section * bytes);
    for (size_t index = 0; index < getFormat().levels.size(); ++index) {
      const ScaleLevel &level = getFormat().levels[index];
      bytes =
          level.getScaleColumns(shape.columns) * getStorageBytes(level.type);
      std::copy_n(source.scales[index] +
                      (level.variesAlongK() ? rank * bytes : 0),
                  bytes, out.scales[index]);
    }
  }

private:
  Tensor whole;
  const PackedEntry &entry;
  int64_t rank;
};
} // namespace

static std::optional<Layout> chooseLayout(const Format &format,
                                          const Chip &chip) {
  if (chip.device == DeviceKind::Cpu)
    return std::nullopt;
  bool takesSwizzled =
      std::ranges::count(chip.features, feature::kTcgen05) ||
      std::ranges::count(chip.features, feature::kBlockScaledWarpMma);
  bool isMicroscaled =
      !format.levels.empty() && (format.levels[0] == ScaleLevel{E4M3, 1, 16} ||
                                 format.levels[0] == ScaleLevel{E8M0, 1, 32});
  return takesSwizzled && isMicroscaled ? Layout::getSwizzled128x4() : Layout();
}

/// Nothing for a weight that is copied as it is.
static std::optional<PackedEntry> planEntry(const Checkpoint &checkpoint,
                                            const Weight &weight,
                                            const Chip &chip, int64_t ranks) {
  const Tensor &tensor = weight.get();
  const Format &format = tensor.getFormat();
  std::optional<Split> split =
      ranks > 1 ? getSplit(checkpoint, weight) : std::nullopt;
  if (split && fusesAttention(weight.name))
    fail("'", weight.name,
         "' fuses several projections, and its name does not say where each "
         "starts; "
         "--tp needs them apart");
  const size_t rank = tensor.getShape().size();
  bool isMatrix = (rank == 2 || (split && rank > 2)) && !format.isQuantized() &&
                  !format.findFault() && tensor.getStoredBytes() > 0;
  if (format.levels.empty() &&
      !(isMatrix && (split || (chip.device == DeviceKind::Cpu &&
                               tensor.getShape()[0] >= PanelLayout::kRows))))
    return std::nullopt;
  PackedEntry entry = {
      .format = format,
      .shape = {tensor.getShape().begin(), tensor.getShape().end()},
      .layout = chooseLayout(format, chip),
      .split = std::nullopt,
      .inputScale = weight.inputScale,
      .hasInputOrder = !weight.inputOrder.empty()};
  if (!split)
    return entry;
  if (auto fault = findSplitFault(weight, *split, ranks))
    fail("'", weight.file, "': '", weight.name, "': --tp=", ranks, ": ",
         *fault);
  entry.format = getSplitFormat(tensor, *split, ranks);
  entry.split = split->axis;
  entry.sections = split->sections;
  return entry;
}

static Tensor getShard(const Weight &weight, const PackedEntry &entry,
                       int64_t rank, int64_t ranks) {
  if (!entry.split)
    return weight.get();
  std::vector<int64_t> shape = entry.shape;
  shape.end()[entry.split == Axis::Row ? -2 : -1] /= ranks;
  return {shape, std::make_shared<ShardView>(weight.get(), entry, rank)};
}

static std::vector<int64_t> getPartSizes(const PackedEntry &entry,
                                         const Tensor &shard) {
  return entry.createStorage([](size_t) { return Bytes(); })
      ->getPartSizes(shard.getMatrixShape());
}

static std::vector<std::vector<uint8_t>>
packShard(const PackedEntry &entry, const Tensor &shard, ThreadPool &pool) {
  std::vector<std::vector<uint8_t>> parts;
  for (int64_t size : getPartSizes(entry, shard))
    parts.emplace_back(size);
  if (!entry.layout) {
    loadPanels(shard, parts[0].data(), pool);
    return parts;
  }
  refuseNegativeScales(shard, pool);
  const MatrixShape shape = shard.getMatrixShape();
  cpu::ScaledMatrix scales = {&entry.format, &*entry.layout, shape.batch,
                              shape.rows,    shape.columns,  nullptr};
  for (size_t level = 0; level < entry.format.levels.size(); ++level)
    scales.scales[level] = parts[level + 1].data();
  const int64_t rowBytes = getDeviceBytes(entry.format.element, shape.columns);
  forEachRow(shard, pool, [&](RowReader &reader, int64_t row, int) {
    const cpu::ScaledMatrix &source = reader.read(row);
    source.copyScales(0, scales, row);
    uint8_t *codes = &parts[0][row * rowBytes];
    if (const int bits = getDeviceBits(entry.format.element); bits < 8)
      packBits({source.codes, size_t(shape.columns)}, bits, codes);
    else
      std::copy_n(source.codes, rowBytes, codes);
  });
  return parts;
}

void weights::pack(const Checkpoint &checkpoint, const std::string &target,
                   int64_t ranks, const std::string &path, ThreadPool &pool,
                   std::ostream &out) {
  // Every CPU reads the same panels.
  const Chip *chip = lookupChip(target == "host" ? "x86-64" : target);
  if (!chip)
    fail(describeUnknownChip(target));
  SafetensorsWriter writer(path, checkpoint, checkpoint.config);
  Json packing = {
      {"version", 1},
      {"ranks", ranks},
      {"weights", Json::object()},
      {"target", chip->device == DeviceKind::Cpu ? "cpu" : chip->name}};
  int64_t total = 0;
  for (const auto &[name, weight] : checkpoint.weights) {
    total += weight.get().getStoredBytes();
    std::optional<PackedEntry> entry =
        planEntry(checkpoint, weight, *chip, ranks);
    if (!entry) {
      writer.declareDense(weight);
      continue;
    }
    packing["weights"][name] = entry->toJson();
    if (entry->getVersion() > packing["version"].get<int>())
      packing["version"] = entry->getVersion();
    if (entry->hasInputOrder)
      writer.declare(getOrderPartName(name), I32, {entry->shape.back()});
    for (int64_t rank = 0; rank < (entry->split ? ranks : 1); ++rank)
      for (size_t part = 0; int64_t size : getPartSizes(
                                *entry, getShard(weight, *entry, rank, ranks)))
        writer.declareBytes(getPartName(name, rank, part++), size);
  }
  writer.begin({{kPackingKey, dump(packing)}});

  Progress progress("packing", total);
  for (const auto &[name, weight] : checkpoint.weights) {
    std::optional<PackedEntry> entry =
        planEntry(checkpoint, weight, *chip, ranks);
    if (!entry)
      writer.writeDense(weight);
    else if (entry->hasInputOrder)
      writer.write(getOrderPartName(name),
                   {reinterpret_cast<const uint8_t *>(weight.inputOrder.data()),
                    weight.inputOrder.size() * sizeof(int32_t)});
    for (int64_t rank = 0; entry && rank < (entry->split ? ranks : 1); ++rank) {
      std::vector<std::vector<uint8_t>> parts;
      try {
        parts = packShard(*entry, getShard(weight, *entry, rank, ranks), pool);
      } catch (const Error &error) {
        fail("'", weight.file, "': '", name, "': ", error.what());
      }
      for (size_t part = 0; part < parts.size(); ++part)
        writer.write(getPartName(name, rank, part), parts[part]);
    }
    progress.advance(weight.get().getStoredBytes());
  }
  writer.commit();
  progress.clear();
  out << "packed " << packing["weights"].size() << " of "
      << checkpoint.weights.size() << " tensors for "
      << toText(packing["target"]) << "\n";
}
