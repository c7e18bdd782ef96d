//===- Rounder.cpp - Float weights to codes and scales --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/Rounder.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"
#include "support/Spelling.h"
#include "weight_tools/LayerNames.h"
#include "weight_tools/ScaleSearch.h"
#include "weights/Load.h"

#include <cfloat>
#include <cmath>
#include <fnmatch.h>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::weights;
using enum ElementType;

static Scheme findScheme(const QuantizeOptions &options) {
  using enum QuantizeRule;
  static constexpr Scheme schemes[] = {
      {"nvfp4", "nvfp4", Nearest, "nvfp4-pack-quantized", U8, E4M3},
      {"mxfp4", "mxfp4", RoundUp, "mxfp4-pack-quantized", U8, U8},
      {"mxfp6_e2m3", "mxfp6_e2m3", RoundUp, "mxfp6-quantized", E2M3, U8},
      {"mxfp6_e3m2", "mxfp6_e3m2", RoundUp, "mxfp6-quantized", E3M2, U8},
      {"mxfp8", "mxfp8", RoundUp, "mxfp8-quantized", E4M3, U8},
      {"q4_0", "q4_0", Ggml, "pack-quantized", I32, F16},
      {"q8_0", "q8_0", Ggml, "int-quantized", I8, F16},
      {"int8", "int8_channel", Nearest, "int-quantized", I8, F32}};
  std::string name = options.format;
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  const Scheme *found = std::ranges::find(schemes, name, &Scheme::name);
  std::vector<std::string> names;
  for (const Scheme &known : schemes)
    names.emplace_back(known.name);
  if (found == std::end(schemes))
    fail("--format takes nvfp4, mxfp4, mxfp6_e2m3, mxfp6_e3m2, mxfp8, q4_0, "
         "q8_0 or int8, not '",
         options.format, "'", suggest(name, names));
  Scheme scheme = *found;
  if (!options.rule.empty() && options.rule != "search" &&
      (scheme.rule != RoundUp ||
       (options.rule != "floor" && options.rule != "round_up")))
    fail("--rule takes search; or floor or round_up, for the MX formats");
  if (options.rule == "floor")
    scheme.rule = Floor;
  return scheme;
}

Rounder::Rounder(const Checkpoint &checkpoint, const QuantizeOptions &options,
                 ThreadPool &pool)
    : checkpoint(checkpoint), options(options), scheme(findScheme(options)),
      format(lookupFormat(scheme.format).value_or(Format())), pool(pool) {
  for (const auto &[name, weight] : checkpoint.weights)
    if (const Format &stored = weight.get().getFormat(); !stored.levels.empty())
      fail("'", weight.file, "': '", name, "' is already quantized, as ",
           stored.toString(), "; start from float weights");
}

bool weights::isMatrix(const Tensor &tensor) {
  return tensor.getShape().size() >= 2 && tensor.getStoredBytes() > 0;
}

static bool matchesAny(std::span<const std::string> patterns,
                       const std::string &name) {
  return std::ranges::any_of(patterns, [&](const std::string &pattern) {
    return fnmatch(("*" + pattern + "*").c_str(), name.c_str(), 0) == 0;
  });
}

std::optional<std::string>
Rounder::findReasonToKeep(const Weight &weight) const {
  // Quantizing embeddings, the output layer and routers costs the most
  // accuracy.
  static const std::string delicate[] = {
      "embed", "token_embd", "lm_head", ".output.weight", "wte.",
      "wpe.",  ".gate.",     "router",  "ffn_gate_inp",   "expert_gate."};
  const Tensor &tensor = weight.get();
  ElementType type = tensor.getFormat().element;
  if (!isMatrix(tensor))
    return "norms, biases and other vectors are not quantized";
  if (type != F32 && type != F16 && type != BF16)
    return "only f32, f16 and bf16 are quantized";
  if (!isExpertStack(weight)) {
    if (!("." + weight.name).ends_with(".weight"))
      return "its name does not end with .weight";
    if (isNormOrConvolution(weight.name))
      return "norms and convolutions are not quantized";
    if (tensor.getShape().size() > 2)
      return "it has more than two dimensions, and is no stack of experts";
  }
  if (matchesAny(options.exclude, weight.name))
    return "it is excluded";
  if (matchesAny(delicate, "." + weight.name) &&
      !matchesAny(options.include, weight.name))
    return "embeddings, output layers and routers need --include";
  if (isInTower(weight.name) && !matchesAny(options.include, weight.name))
    return "vision and audio towers need --include";
  if (int64_t block =
          std::lcm(format.levels[0].getBlockColumns(1), options.columnMultiple),
      k = getShape(weight).back();
      k % block != 0)
    return "K = " + std::to_string(k) + " is no multiple of " +
           std::to_string(block);
  return std::nullopt;
}

std::vector<int64_t> Rounder::getShape(const Weight &weight) const {
  std::vector<int64_t> shape(weight.get().getShape().begin(),
                             weight.get().getShape().end());
  if (isTransposedStack(checkpoint, weight))
    std::swap(shape[1], shape[2]);
  return shape;
}

const std::vector<float> &Rounder::findAmaxes(const Weight &weight) {
  if (amaxes.contains(&weight))
    return amaxes[&weight];
  const MatrixShape shape = weight.get().getMatrixShape();
  std::vector<float> values(pool.getNumThreads() * shape.columns),
      ofRows(shape.getTotalRows());
  forEachRow(
      weight.get(), pool, [&](RowReader &reader, int64_t row, int thread) {
        std::span<float> own =
            std::span(values).subspan(thread * shape.columns, shape.columns);
        reader.read(row).widenRow(0, own.data());
        float largest = 0;
        for (float value : own)
          largest = std::isfinite(value) ? std::max(largest, std::abs(value))
                                         : HUGE_VALF;
        ofRows[row] = largest;
      });
  if (std::isinf(std::ranges::max(ofRows)))
    fail("'", weight.file, "': '", weight.name,
         "' holds a NaN or an infinity, and cannot be quantized");
  std::vector<float> &largest = amaxes[&weight];
  for (int64_t matrix = 0; matrix < shape.batch; ++matrix)
    largest.push_back(std::ranges::max(
        std::span(ofRows).subspan(matrix * shape.rows, shape.rows)));
  return largest;
}

std::vector<float> Rounder::chooseDivisors(const Weight &weight) {
  std::vector<float> scales = findAmaxes(weight);
  if (format.levels.size() == 1)
    return std::vector<float>(scales.size(), 1);
  // Engines that fuse siblings keep one global scale for all of them.
  for (const Weight *sibling : getSiblings(checkpoint, weight))
    if (!findReasonToKeep(*sibling) &&
        findAmaxes(*sibling).size() == scales.size())
      std::ranges::transform(scales, findAmaxes(*sibling), scales.begin(),
                             [](float a, float b) { return std::max(a, b); });
  const Quantizer quantizer(format, scheme.rule);
  for (float &scale : scales)
    scale =
        1 / quantizer.chooseGlobalScale(
                searches() ? std::min(scale * ScaleSearch::kHeadroom, FLT_MAX)
                           : scale);
  return scales;
}

/// From [E, K, N] to [E, N, K].
static Tensor transposeStack(const Tensor &stack, ThreadPool &pool) {
  const MatrixShape shape = stack.getMatrixShape();
  const ElementType type = stack.getFormat().element;
  const int size = getStorageBytes(type);
  std::vector<uint8_t> bytes(shape.getTotalRows() * shape.columns * size);
  forEachRow(stack, pool, [&](RowReader &reader, int64_t row, int) {
    const uint8_t *source = reader.read(row).codes;
    const int64_t start =
        row / shape.rows * shape.rows * shape.columns + row % shape.rows;
    for (int64_t column = 0; column < shape.columns; ++column)
      storeCode(bytes.data(), start + column * shape.rows, size,
                loadCode(source, column, size));
  });
  return {{shape.batch, shape.columns, shape.rows},
          std::make_shared<DenseStorage>(type, Bytes(std::move(bytes)))};
}

Tensor Rounder::orient(const Weight &weight) const {
  return isTransposedStack(checkpoint, weight)
             ? transposeStack(weight.get(), pool)
             : weight.get();
}

/// `scale` may be negative.
static void roundBlock(const Format &format, std::span<const float> values,
                       double scale, uint8_t *codes) {
  for (float value : values) {
    const double ratio = scale == 0 ? 0 : value / scale;
    *codes++ = encode(
        format.element,
        isFloat(format.element) ? ratio : std::nearbyint(ratio) + format.zero,
        Overflow::Saturate);
  }
}

RoundedWeight Rounder::round(const Weight &weight,
                             std::span<const float> importance) {
  FloatEnvironment environment;
  const float amax = std::ranges::max(findAmaxes(weight));
  const Tensor tensor = orient(weight);
  const MatrixShape shape = tensor.getMatrixShape();
  const int64_t rows = shape.getTotalRows(), columns = shape.columns,
                block = format.levels[0].getBlockColumns(columns),
                blocks = columns / block;
  if (!importance.empty() && std::ssize(importance) != shape.batch * columns)
    fail("'", weight.name,
         "' needs an importance for each column of each matrix");
  const Quantizer quantizer(format, scheme.rule);
  const ScaleSearch search(format);
  const int scaleBytes = getStorageBytes(scheme.scales);
  const std::span<const float, 256> table = getDecodeTable(format.element);

  RoundedWeight result = {std::vector<uint8_t>(rows * columns),
                          std::vector<uint8_t>(rows * blocks * scaleBytes),
                          chooseDivisors(weight)};
  std::vector<float> allValues(pool.getNumThreads() * columns);
  std::vector<std::array<double, 2>> squares(rows);
  forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int thread) {
    float *values = &allValues[thread * columns];
    uint8_t *codes = &result.codes[row * columns];
    reader.read(row).widenRow(0, values);
    // A file may hold the reciprocal, so use what a reader will get back.
    const int64_t matrix = row / shape.rows;
    const float global = 1 / result.divisors[matrix];
    double errors = 0, norm = 0;
    for (int64_t begin = 0; begin < columns; begin += block) {
      const std::span<const float> own(values + begin, block);
      const uint64_t code =
          searches()
              ? search.chooseScale(
                    own,
                    importance.empty()
                        ? importance
                        : importance.subspan(matrix * columns + begin, block),
                    global)
              : quantizer.quantizeBlock(own, global, codes + begin);
      storeCode(result.scales.data(), row * blocks + begin / block, scaleBytes,
                code);
      const double scale = decode(format.levels[0].type, code) * global;
      if (searches())
        roundBlock(format, own, scale, codes + begin);
      for (int64_t k = begin; k < begin + block; ++k) {
        double error =
            (table[codes[k]] - double(format.zero)) * scale - values[k];
        errors += error * error;
        norm += double(values[k]) * values[k];
      }
    }
    squares[row] = {errors, norm};
  });

  double errors = 0, norm = 0;
  for (auto [rowErrors, rowNorm] : squares) {
    errors += rowErrors;
    norm += rowNorm;
  }
  if (!std::isfinite(errors))
    fail("'", weight.file, "': '", weight.name, "' reaches ", amax, ", which ",
         scheme.name, "'s scales cannot hold");
  result.error = norm > 0 ? std::sqrt(errors / norm) : 0;
  return result;
}
