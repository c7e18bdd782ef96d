//===- Lint.cpp - Faults, and what breaks other engines -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/LayerNames.h"
#include "weight_tools/Progress.h"
#include "weight_tools/Tools.h"
#include "weights/Config.h"
#include "weights/Load.h"

#include <cmath>
#include <sstream>

using namespace scaleloom;
using namespace scaleloom::weights;

namespace {
/// How often something occurs, and where first.
struct Sightings {
  void add(int64_t row, int64_t column, int64_t number = 1) {
    count += number;
    first = std::min(first, {row, column});
  }

  int64_t count = 0;
  std::pair<int64_t, int64_t> first = {INT64_MAX, 0};
};

/// Keyed by what was seen.
using Census = std::map<std::string_view, Sightings>;
} // namespace

/// ggml's scales, MLX's affine ones and AutoRound's in GPTQ's packing carry the
/// sign of a block's largest element.
static bool mayBeNegative(const Weight &weight, const ScaleLevel &level) {
  const Tensor &tensor = weight.get();
  return level.isOffset ||
         (weight.convention == "mlx" && tensor.getFormat().hasOffset()) ||
         tensor.getFormat().toString().starts_with('q') ||
         tensor.getFormat().element == ElementType::IQ4 ||
         weight.convention == "gptq" ||
         (weight.convention == "scaleloom" &&
          (tensor.getFormat().hasOffset() || tensor.getFormat().zero != 0));
}

static void scanRow(const Tensor &tensor, std::span<const bool> isSigned,
                    RowReader &reader, int64_t row, Census &census) {
  const cpu::ScaledMatrix &matrix = reader.read(row);
  const Format &format = *matrix.format;
  for (size_t index = 0; index < format.levels.size(); ++index) {
    const bool isGlobal = isGlobalLevel(tensor, index);
    // The rows that share a global scale report it once.
    if (isGlobal && (format.levels[index].isGlobal()
                         ? row
                         : row % tensor.getMatrixShape().rows) != 0)
      continue;
    cpu::ScaleRow scales = matrix.getScales(index, 0);
    for (int64_t block = 0; block < scales.size(); ++block) {
      float scale = scales.getValue(block);
      if (std::isnan(scale))
        census[isGlobal ? "NaN global scale" : "NaN scale"].add(row, block);
      else if (std::isinf(scale) || (isGlobal && scale == 0))
        census[isGlobal ? "zero or infinite global scale" : "infinite scale"]
            .add(row, block);
      else if (scale < 0 && !isSigned[index])
        census[isGlobal ? "negative global scale" : "negative scale"].add(
            row, block);
    }
  }
  const ElementInfo &info = getInfo(format.element);
  const int bytes = getStorageBytes(format.element);
  for (int64_t k = 0; info.nanCode && format.element != ElementType::E8M0 &&
                      k < matrix.columns;
       ++k)
    if (const uint64_t code = loadCode(matrix.codes, k, bytes);
        code == info.nanCode || (code & ~(uint64_t(1) << (info.bits - 1))) >
                                    info.maxCode + info.hasInfinity)
      census["NaN element"].add(row, k);
}

static void checkValues(const Weight &weight, ThreadPool &pool,
                        std::vector<std::string> &faults) {
  const Tensor &tensor = weight.get();
  std::array<bool, Format::kMaxLevels> isSigned = {};
  for (size_t index = 0; index < tensor.getFormat().levels.size(); ++index)
    isSigned[index] = mayBeNegative(weight, tensor.getFormat().levels[index]);
  std::vector<Census> censuses(pool.getNumThreads());
  forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int thread) {
    scanRow(tensor, isSigned, reader, row, censuses[thread]);
  });
  Census total;
  for (const Census &census : censuses)
    for (const auto &[what, seen] : census)
      total[what].add(seen.first.first, seen.first.second, seen.count);
  const MatrixShape shape = tensor.getMatrixShape();
  for (const auto &[what, seen] : total)
    faults.push_back(
        std::string(what) + " at index " +
        formatShape(
            std::array{seen.first.first % shape.rows, seen.first.second}) +
        (shape.batch > 1
             ? " of matrix " + std::to_string(seen.first.first / shape.rows)
             : "") +
        (seen.count > 1 ? ", and " + std::to_string(seen.count - 1) + " more"
                        : ""));
}

static int64_t countDirtyPadding(const Tensor &tensor) {
  const auto *planar = tensor.getStorageAs<PlanarStorage>();
  if (!planar || planar->getScales().empty() ||
      planar->getScales()[0].layout.isRowMajor())
    return 0;
  const PlanarStorage::Scales &scales = planar->getScales()[0];
  const MatrixShape shape = tensor.getMatrixShape();
  const int64_t columns =
      tensor.getFormat().levels[0].getScaleColumns(shape.columns);
  const Addressing addressing(scales.layout, shape.rows, columns);
  const Bytes copy = scales.bytes.copyTo(nullptr);
  const uint8_t *data = copy.data();
  int64_t dirty =
      scales.bytes.size() - std::count(data, data + scales.bytes.size(), 0);
  for (int64_t row = 0; row < shape.getTotalRows(); ++row)
    for (int64_t column = 0; column < columns; ++column)
      dirty -=
          data[row / shape.rows * scales.layout.getSize(shape.rows, columns) +
               addressing.getOffset(row % shape.rows, column)] != 0;
  return dirty;
}

static std::optional<std::string> compareGlobals(const Checkpoint &checkpoint,
                                                 const Weight &weight) {
  std::vector<const Weight *> siblings = getSiblings(checkpoint, weight);
  std::erase_if(siblings, [](const Weight *sibling) {
    return !getGlobalScale(*sibling);
  });
  if (siblings.empty() || siblings[0] != &weight)
    return std::nullopt;
  std::vector<std::vector<double>> scales(siblings.size());
  std::ranges::transform(siblings, scales.begin(), [](const Weight *sibling) {
    return getGlobalScales(*sibling);
  });
  for (size_t matrix = 0;
       matrix < std::ranges::min(scales, {}, std::ranges::size).size();
       ++matrix) {
    if (std::ranges::all_of(scales, [&](const std::vector<double> &own) {
          return own[matrix] == scales[0][matrix] || std::isnan(own[matrix]);
        }))
      continue;
    std::ostringstream text;
    text << "unequal global scales among layers that engines fuse, which is "
            "wrong in any that keeps only the largest:";
    for (size_t index = 0; index < siblings.size(); ++index)
      text << " '" << siblings[index]->name << "' " << scales[index][matrix];
    if (scales[0].size() > 1)
      text << " in expert " << matrix;
    return text.str();
  }
  return std::nullopt;
}

static void checkSplit(const Checkpoint &checkpoint, const Weight &weight,
                       int64_t ranks, Findings &findings) {
  const Tensor &tensor = weight.get();
  if (tensor.getShape().size() < 2 ||
      (tensor.getFormat().levels.empty() && !isExpertStack(weight)))
    return;
  std::optional<Split> split = getSplit(checkpoint, weight);
  auto fault =
      findSplitFault(weight, split.value_or(Split{Axis::Column}), ranks);
  if (fault && split)
    findings.faults.push_back("--tp=" + std::to_string(ranks) + ": " + *fault);
  else if (fault && ranks > 1)
    findings.warnings.push_back(
        "its name does not say how it is split; if along K: " + *fault);
}

Findings weights::lint(const Checkpoint &checkpoint, int64_t ranks,
                       ThreadPool &pool) {
  int64_t total = 0;
  for (const auto &[name, weight] : checkpoint.weights)
    total += weight.tensor ? weight.tensor->getStoredBytes() : 0;
  Progress progress("checking", total);

  Findings all;
  for (const auto &[name, weight] : checkpoint.weights) {
    Findings own;
    if (weight.tensor) {
      checkValues(weight, pool, own.faults);
      if (weight.inputScale &&
          !(*weight.inputScale > 0 && std::isfinite(*weight.inputScale)))
        own.faults.emplace_back(
            "its input scale is NaN, negative, zero or infinite");
      if (auto mismatch = findExclusionMismatch(checkpoint.config, weight))
        own.faults.push_back(*mismatch);
      checkSplit(checkpoint, weight, ranks, own);
      if (int64_t dirty = countDirtyPadding(*weight.tensor))
        own.warnings.push_back("dirty padding: " + std::to_string(dirty) +
                               " bytes around its scales are not zero, and "
                               "cuBLAS and cuDNN read them");
      if (auto difference = compareGlobals(checkpoint, weight))
        own.warnings.push_back(*difference);
      weight.tensor->evict();
      progress.advance(weight.tensor->getStoredBytes());
    } else {
      own.faults.push_back(weight.fault);
    }
    for (const std::string &fault : own.faults)
      all.faults.push_back("'" + weight.file + "': '" + name + "': " + fault);
    for (const std::string &warning : own.warnings)
      all.warnings.push_back("'" + weight.file + "': '" + name +
                             "': " + warning);
  }
  return all;
}
