//===- Diagnose.cpp - Which mistake gives a wrong output ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Recomputes the layer under each combination of known mistakes, and names the
// smallest combination that reproduces the output.
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Npy.h"
#include "support/Error.h"
#include "weight_tools/LayerNames.h"
#include "weight_tools/Progress.h"
#include "weight_tools/Tools.h"
#include "weights/Load.h"

#include <cmath>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::weights;

namespace {
/// One known mistake. Each list of them starts with a nameless entry, which
/// stands for making no mistake.
template <typename Effect> struct Mistake {
  std::string name;
  Effect effect;
};

/// From the index that is wanted to the index that is read; -1 reads a zero
/// byte.
using Misread = std::function<int64_t(int64_t)>;

struct Layer {
  Layer(const Tensor &tensor, ThreadPool &pool)
      : format(tensor.getFormat()), rows(tensor.getShape()[0]),
        columns(tensor.getShape()[1]) {
    cpu::ScaledMatrix matrix = {&format, &rowMajor, 1, rows, columns, nullptr};
    matrix.codes =
        parts.emplace_back(rows * columns * getStorageBytes(format.element))
            .data();
    for (size_t level = 0; level < format.levels.size(); ++level)
      matrix.scales[level] =
          parts.emplace_back(matrix.getScaleBytes(level)).data();
    loadUnpacked(tensor, matrix, pool);
  }

  /// `x` times the transpose of the weight as it is misread.
  std::vector<double> apply(std::span<const double> x, const Misread &scaleAt,
                            const Misread &codeAt, ThreadPool &pool) const {
    std::vector<std::vector<uint8_t>> misread = parts;
    for (size_t part = 0; part < std::min<size_t>(parts.size(), 2); ++part)
      if (const Misread &source = part == 0 ? codeAt : scaleAt)
        for (int64_t at = 0; at < std::ssize(parts[part]); ++at)
          misread[part][at] = source(at) < 0 ? 0 : parts[part][source(at)];
    cpu::ScaledMatrix matrix = {&format, &rowMajor, 1,
                                rows,    columns,   misread[0].data()};
    for (size_t level = 0; level < format.levels.size(); ++level)
      matrix.scales[level] = misread[level + 1].data();

    const int64_t m = std::ssize(x) / columns;
    std::vector<double> y(m * rows), values(pool.getNumThreads() * columns);
    pool.forEach(rows, [&](int64_t row, int thread) {
      std::span<double> w =
          std::span(values).subspan(thread * columns, columns);
      matrix.decodeRow(row, 0, w);
      for (int64_t index = 0; index < m; ++index)
        y[index * rows + row] =
            std::inner_product(w.begin(), w.end(), &x[index * columns], 0.0);
    });
    return y;
  }

  Format format;
  Layout rowMajor;
  int64_t rows, columns;
  std::vector<std::vector<uint8_t>> parts;
};
} // namespace

/// In each group of `size`, reads the even indices first and then the odd ones.
static Misread readEvensThenOdds(int64_t size) {
  return [=](int64_t at) {
    return at / size * size + at % (size / 2) * 2 + at % size / (size / 2);
  };
}

/// The inverse: reads from the two halves of each group in turn.
static Misread readHalvesInTurn(int64_t size) {
  return [=](int64_t at) {
    return at / size * size + at % 2 * (size / 2) + at % size / 2;
  };
}

static std::vector<Mistake<Misread>> listScaleMistakes(const Layer &layer) {
  std::vector<Mistake<Misread>> mistakes(1);
  const std::vector<ScaleLevel> &levels = layer.format.levels;
  if (levels.empty() || levels[0].rows != 1 ||
      getStorageBytes(levels[0].type) != 1)
    return mistakes;
  static const Layout swizzled = Layout::getSwizzled128x4();
  const int64_t rows = layer.rows,
                columns = levels[0].getScaleColumns(layer.columns);
  const Addressing addressing(swizzled, rows, columns);
  auto inverse = std::make_shared<std::vector<int64_t>>(
      swizzled.getSize(rows, columns), -1);
  for (int64_t at = 0; at < rows * columns; ++at)
    (*inverse)[addressing.getOffset(at / columns, at % columns)] = at;

  // An engine pads row-major scales either at their end, or to whole tiles.
  for (int64_t stride : {columns, roundUp(columns, 4)}) {
    mistakes.push_back(
        {"missing swizzle: row-major scales were read as if they were swizzled",
         [=](int64_t at) {
           int64_t offset = addressing.getOffset(at / columns, at % columns);
           return offset / stride < rows && offset % stride < columns
                      ? offset / stride * columns + offset % stride
                      : -1;
         }});
    mistakes.push_back({"doubled swizzle: swizzled scales were swizzled again, "
                        "or read as row-major",
                        [=](int64_t at) {
                          return (
                              *inverse)[at / columns * stride + at % columns];
                        }});
    if (columns % 4 == 0)
      break;
  }
  return mistakes;
}

static std::vector<Mistake<Misread>> listCodeMistakes(const Layer &layer) {
  std::vector<Mistake<Misread>> mistakes(1);
  if (getBitWidth(layer.format.element) != 4 || layer.columns % 2 != 0)
    return mistakes;
  mistakes.push_back(
      {"swapped nibbles: the two codes in each byte changed places",
       [](int64_t at) { return at ^ 1; }});
  for (int64_t size : {32, 16}) {
    if (layer.columns % size != 0)
      continue;
    mistakes.push_back(
        {"nibble order: neighbouring nibbles were read in ggml's order",
         readEvensThenOdds(size)});
    mistakes.push_back({"nibble order: ggml's nibbles were read as neighbours",
                        readHalvesInTurn(size)});
  }
  return mistakes;
}

static std::vector<Mistake<double>>
listGlobalMistakes(const Checkpoint &checkpoint, const Weight &weight) {
  std::vector<Mistake<double>> mistakes = {{"", 1}};
  std::optional<double> own = getGlobalScale(weight);
  if (!own)
    return mistakes;
  mistakes.push_back({"inverted global scale: a divisor was used as a "
                      "multiplier, or the reverse",
                      1 / *own / *own});
  mistakes.push_back({"ignored global scale", 1 / *own});
  for (const Weight *sibling : getSiblings(checkpoint, weight))
    if (std::optional<double> other = getGlobalScale(*sibling);
        other && other != own)
      mistakes.push_back(
          {"merged global scale: that of '" + sibling->name + "' was used",
           *other / *own});
  return mistakes;
}

static std::vector<Mistake<Misread>> listRowMistakes(int64_t rows) {
  std::vector<Mistake<Misread>> mistakes = {
      {"", [](int64_t row) { return row; }}};
  for (int64_t size = 4; size <= std::min<int64_t>(rows, 512); size += 2) {
    if (rows % size != 0)
      continue;
    std::string name =
        "Q/K permutation for heads of " + std::to_string(size) + ": ";
    mistakes.push_back({name + "rows went from Hugging Face's order to GGUF's",
                        readHalvesInTurn(size)});
    mistakes.push_back({name + "rows went from GGUF's order to Hugging Face's",
                        readEvensThenOdds(size)});
  }
  return mistakes;
}

/// The norm of the difference, over that of the observed output. A value that
/// overflowed there matches any that f16 cannot hold.
static double compare(std::span<const double> y, double factor,
                      const Misread &rowAt, int64_t rows,
                      std::span<const double> observed) {
  double errors = 0, norm = 0;
  for (int64_t at = 0; at < std::ssize(y); ++at) {
    double value = factor * y[at / rows * rows + rowAt(at % rows)],
           seen = observed[at];
    if (std::isinf(seen)
            ? value * seen > 0 && std::abs(value) > getMax(ElementType::F16)
            : std::isnan(seen) && std::isnan(value))
      continue;
    errors += (value - seen) * (value - seen);
    norm += seen * seen;
  }
  double error = errors == 0 ? 0 : std::sqrt(errors / norm);
  return std::isnan(error) ? HUGE_VAL : error;
}

void weights::diagnose(const Checkpoint &checkpoint,
                       const DiagnoseOptions &options, ThreadPool &pool,
                       std::ostream &out) {
  constexpr int64_t maxRows = 16;
  const Weight &weight = checkpoint.get(options.tensor);
  if (weight.get().getShape().size() != 2 || weight.get().getStoredBytes() == 0)
    fail("'", weight.name, "' has the shape ",
         formatShape(weight.get().getShape()), ", and is no matrix");
  const Layer layer(weight.get(), pool);
  std::vector<int64_t> inputShape, outputShape;
  std::vector<double> x = readFloats(options.input, inputShape),
                      observed = readFloats(options.observed, outputShape);
  if (x.empty() || inputShape.empty() || inputShape.back() != layer.columns)
    fail("'", options.input, "' has shape ", formatShape(inputShape),
         ", but the layer takes [.., ", layer.columns, "]");
  const int64_t m = std::ssize(x) / layer.columns;
  if (std::ssize(observed) != m * layer.rows || outputShape.empty() ||
      outputShape.back() != layer.rows)
    fail("'", options.observed, "' has shape ", formatShape(outputShape),
         ", but the layer gives [", m, ", ", layer.rows, "]");
  x.resize(std::min(m, maxRows) * layer.columns);
  if (!weight.inputOrder.empty()) {
    if (std::ssize(weight.inputOrder) != layer.columns)
      fail("'", weight.name,
           "' cuts across an activation order (g_idx); diagnose one whole "
           "weight");
    const std::vector<double> given = x;
    for (int64_t at = 0; at < std::ssize(x); ++at)
      x[at] = given[at - at % layer.columns +
                    weight.inputOrder[at % layer.columns]];
  }

  struct Match {
    std::vector<std::string> names;
    double error;
  };
  std::vector<Match> matches;
  const auto scaleMistakes = listScaleMistakes(layer),
             codeMistakes = listCodeMistakes(layer),
             rowMistakes = listRowMistakes(layer.rows);
  const auto globalMistakes = listGlobalMistakes(checkpoint, weight);
  Progress progress("diagnosing",
                    std::ssize(scaleMistakes) * std::ssize(codeMistakes));
  for (const auto &scale : scaleMistakes)
    for (const auto &code : codeMistakes) {
      std::vector<double> y = layer.apply(x, scale.effect, code.effect, pool);
      for (const auto &global : globalMistakes)
        for (const auto &row : rowMistakes) {
          Match &match = matches.emplace_back(Match{
              {scale.name, code.name, global.name, row.name},
              compare(y, global.effect, row.effect, layer.rows, observed)});
          std::erase(match.names, "");
        }
      progress.advance(1);
    }
  progress.clear();

  // Prefer fewer mistakes: each further one must halve the error.
  const double correct = matches[0].error;
  const Match &best =
      *std::ranges::min_element(matches, {}, [](const Match &match) {
        return std::ldexp(match.error + 1e-6, int(match.names.size()));
      });
  if (best.error > options.tolerance)
    out << "no known mistake reproduces this output; its relative error is "
        << correct << "\n";
  else if (best.names.empty())
    out << "no mistake: the output is correct, to a relative error of "
        << correct << "\n";
  if (best.error > options.tolerance || best.names.empty())
    return;
  for (const std::string &name : best.names)
    out << name << "\n";
  out << "That reproduces the output to a relative error of " << best.error
      << ".\n";
}
