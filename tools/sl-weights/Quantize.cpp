//===- Quantize.cpp - Float weights to compressed-tensors' formats --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LayerNames.h"
#include "Progress.h"
#include "SafetensorsWriter.h"
#include "Tools.h"
#include "cpu/Conversions.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"
#include "weights/Load.h"

#include <cmath>
#include <fnmatch.h>
#include <iomanip>

using namespace scaleloom;
using namespace scaleloom::weights;
using enum ElementType;

namespace {
/// One of our formats, and how compressed-tensors stores it.
struct Scheme {
  std::string_view name, format;
  QuantizeRule rule;
  const char *compression;
  ElementType codes, scales;
};

class Quantization {
public:
  Quantization(const Checkpoint &checkpoint, const QuantizeOptions &options,
               ThreadPool &pool);

  /// Nothing if the weight is quantized; else why not.
  std::optional<std::string> findReasonToKeep(const Weight &weight) const;
  Json getConfig() const;
  void declare(SafetensorsWriter &writer, const Weight &weight) const;
  /// Returns the error's norm over the weight's.
  double write(SafetensorsWriter &writer, const Weight &weight);

private:
  std::string getCodesName(const Weight &weight) const {
    return weight.name + (getBitWidth(format.element) == 4 ? "_packed" : "");
  }
  float findAmax(const Weight &weight);

  const Checkpoint &checkpoint;
  const QuantizeOptions &options;
  ThreadPool &pool;
  Scheme scheme;
  Format format;
  std::map<const Weight *, float> amaxes;
};
} // namespace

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
  if (found == std::end(schemes))
    fail("--format takes nvfp4, mxfp4, mxfp6_e2m3, mxfp6_e3m2, mxfp8, q4_0, "
         "q8_0 or int8, not '",
         options.format, "'");
  Scheme scheme = *found;
  if (!options.rule.empty() &&
      (scheme.rule != RoundUp ||
       (options.rule != "floor" && options.rule != "round_up")))
    fail("--rule takes floor or round_up, and is for the MX formats");
  if (options.rule == "floor")
    scheme.rule = Floor;
  return scheme;
}

Quantization::Quantization(const Checkpoint &checkpoint,
                           const QuantizeOptions &options, ThreadPool &pool)
    : checkpoint(checkpoint), options(options), pool(pool),
      scheme(findScheme(options)),
      format(lookupFormat(scheme.format).value_or(Format())) {}

/// Or a stack of them.
static bool isMatrix(const Tensor &tensor) {
  return tensor.getShape().size() >= 2 && tensor.getStoredBytes() > 0;
}

static bool matchesAny(std::span<const std::string> patterns,
                       const std::string &name) {
  return std::ranges::any_of(patterns, [&](const std::string &pattern) {
    return fnmatch(("*" + pattern + "*").c_str(), name.c_str(), 0) == 0;
  });
}

std::optional<std::string>
Quantization::findReasonToKeep(const Weight &weight) const {
  // Embeddings, the output layer and routers lose the most.
  static const std::string delicate[] = {
      "embed", "token_embd",   "lm_head", ".output.weight", "wte.",
      "wpe.",  ".gate.weight", "router",  "ffn_gate_inp"};
  const Tensor &tensor = weight.get();
  ElementType type = tensor.getFormat().element;
  if (!isMatrix(tensor))
    return "norms, biases and other vectors are not quantized";
  if (type != F32 && type != F16 && type != BF16)
    return "only f32, f16 and bf16 are quantized";
  if (tensor.getShape().size() > 2)
    return "stacked experts, and other tensors of more than two dimensions, "
           "are not quantized";
  if (!("." + weight.name).ends_with(".weight"))
    return "its name does not end with .weight";
  if (matchesAny(options.exclude, weight.name))
    return "it is excluded";
  if (matchesAny(delicate, "." + weight.name) &&
      !matchesAny(options.include, weight.name))
    return "embeddings, output layers and routers need --include";
  if (int64_t block = format.levels[0].getBlockColumns(1);
      tensor.getShape()[1] % block != 0)
    return "K = " + std::to_string(tensor.getShape()[1]) +
           " is no multiple of " + std::to_string(block);
  return std::nullopt;
}

Json Quantization::getConfig() const {
  Json config = checkpoint.config, ignored = Json::array();
  for (const auto &[name, weight] : checkpoint.weights)
    if (name.ends_with(".weight") && isMatrix(weight.get()) &&
        findReasonToKeep(weight))
      ignored.push_back(name.substr(0, name.rfind('.')));
  // A tied output layer has no tensor of its own.
  if (!checkpoint.find("lm_head.weight"))
    ignored.push_back("lm_head");
  const ScaleLevel &level = format.levels[0];
  Json weights = {{"num_bits", getBitWidth(format.element)},
                  {"type", isFloat(format.element) ? "float" : "int"},
                  {"symmetric", true},
                  {"dynamic", false},
                  {"strategy", format.levels.size() > 1 ? "tensor_group"
                               : level.variesAlongK()   ? "group"
                                                        : "channel"}};
  if (level.variesAlongK())
    weights["group_size"] = level.columns;
  if (isFloat(format.element))
    weights["scale_dtype"] =
        scheme.scales == U8 ? "torch.uint8" : "torch.float8_e4m3fn";
  config.erase("hf_quant_config");
  config["quantization_config"] = {{"quant_method", "compressed-tensors"},
                                   {"format", scheme.compression},
                                   {"quantization_status", "compressed"},
                                   {"ignore", ignored},
                                   {"config_groups",
                                    {{"group_0",
                                      {{"targets", {"Linear"}},
                                       {"format", scheme.compression},
                                       {"weights", weights}}}}}};
  return config;
}

void Quantization::declare(SafetensorsWriter &writer,
                           const Weight &weight) const {
  int64_t rows = weight.get().getShape()[0],
          columns = weight.get().getShape()[1];
  writer.declare(getCodesName(weight), scheme.codes,
                 {rows, columns * getBitWidth(format.element) /
                            getBitWidth(scheme.codes)});
  writer.declare(weight.name + "_scale", scheme.scales,
                 {rows, format.levels[0].getScaleColumns(columns)});
  if (format.levels.size() > 1)
    writer.declare(weight.name + "_global_scale", F32, {1});
  if (scheme.codes == I32)
    writer.declare(weight.name + "_shape", I64, {2});
}

float Quantization::findAmax(const Weight &weight) {
  if (amaxes.contains(&weight))
    return amaxes[&weight];
  const int64_t columns = weight.get().getShape()[1];
  std::vector<float> values(pool.getNumThreads() * columns),
      largest(pool.getNumThreads());
  forEachRow(
      weight.get(), pool, [&](RowReader &reader, int64_t row, int thread) {
        std::span<float> own =
            std::span(values).subspan(thread * columns, columns);
        reader.read(row).widenRow(0, own.data());
        for (float value : own)
          largest[thread] = std::isfinite(value)
                                ? std::max(largest[thread], std::abs(value))
                                : HUGE_VALF;
      });
  if (std::isinf(std::ranges::max(largest)))
    fail("'", weight.file, "': '", weight.name,
         "' holds a NaN or an infinity, and cannot be quantized");
  return amaxes[&weight] = std::ranges::max(largest);
}

double Quantization::write(SafetensorsWriter &writer, const Weight &weight) {
  const Tensor &tensor = weight.get();
  const int64_t rows = tensor.getShape()[0], columns = tensor.getShape()[1];
  const Quantizer quantizer(format, scheme.rule);
  float amax = findAmax(weight), global = 1;
  if (format.levels.size() > 1) {
    // Engines that fuse siblings keep one global scale for all of them.
    for (const Weight *sibling : getSiblings(checkpoint, weight))
      amax = findReasonToKeep(*sibling) ? amax
                                        : std::max(amax, findAmax(*sibling));
    // The file holds a reciprocal, so use what a reader will get back from it.
    auto stored = std::bit_cast<std::array<uint8_t, 4>>(
        1 / quantizer.chooseGlobalScale(amax));
    writer.write(weight.name + "_global_scale", stored);
    global = 1 / std::bit_cast<float>(stored);
  }

  const int64_t block = format.levels[0].getBlockColumns(columns),
                blocks = columns / block;
  const int scaleBytes = getStorageBytes(scheme.scales),
            bits = getBitWidth(format.element);
  const std::span<const float, 256> table = getDecodeTable(format.element);
  std::vector<uint8_t> packed(rows * columns * bits / 8),
      scales(rows * blocks * scaleBytes);
  std::vector<uint8_t> allCodes(pool.getNumThreads() * columns);
  std::vector<float> allValues(pool.getNumThreads() * columns);
  std::vector<std::array<double, 2>> squares(rows);
  forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int thread) {
    float *values = &allValues[thread * columns];
    uint8_t *codes = &allCodes[thread * columns];
    reader.read(row).widenRow(0, values);
    double errors = 0, norm = 0;
    for (int64_t begin = 0; begin < columns; begin += block) {
      uint64_t code = quantizer.quantizeBlock({values + begin, size_t(block)},
                                              global, codes + begin);
      storeCode(scales.data(), row * blocks + begin / block, scaleBytes, code);
      double scale = decode(format.levels[0].type, code) * global;
      for (int64_t k = begin; k < begin + block; ++k) {
        double error =
            (table[codes[k]] - double(format.zero)) * scale - values[k];
        errors += error * error;
        norm += double(values[k]) * values[k];
      }
    }
    squares[row] = {errors, norm};
    packBits({codes, size_t(columns)}, bits, &packed[row * columns * bits / 8]);
  });

  double errors = 0, norm = 0;
  for (auto [rowErrors, rowNorm] : squares) {
    errors += rowErrors;
    norm += rowNorm;
  }
  if (!std::isfinite(errors))
    fail("'", weight.file, "': '", weight.name, "' reaches ", amax, ", which ",
         scheme.name, "'s scales cannot hold");
  writer.write(getCodesName(weight), packed);
  writer.write(weight.name + "_scale", scales);
  if (scheme.codes == I32)
    writer.write(weight.name + "_shape", std::bit_cast<std::array<uint8_t, 16>>(
                                             std::array{rows, columns}));
  return norm > 0 ? std::sqrt(errors / norm) : 0;
}

namespace {
struct Tally {
  int64_t tensors = 0, bytes = 0;
};
} // namespace

static std::string formatSize(int64_t bytes) {
  static constexpr const char *units[] = {"bytes", "kB", "MB", "GB", "TB"};
  auto size = double(bytes);
  size_t unit = 0;
  for (; size >= 1000 && unit + 1 < std::size(units); ++unit)
    size /= 1000;
  std::ostringstream text;
  text << std::fixed << std::setprecision(unit ? 1 : 0) << size << ' '
       << units[unit];
  return text.str();
}

/// A line for each reason, the one that keeps the most bytes first.
static std::string describeKept(const std::map<std::string, Tally> &kept,
                                int64_t total) {
  std::vector<std::pair<std::string, Tally>> sorted(kept.begin(), kept.end());
  std::ranges::sort(sorted, std::greater(),
                    [](const auto &entry) { return entry.second.bytes; });
  std::ostringstream text;
  for (const auto &[reason, tally] : sorted)
    text << "\n  left out " << tally.tensors
         << (tally.tensors == 1 ? " tensor, " : " tensors, ")
         << formatSize(tally.bytes) << " (" << std::fixed
         << std::setprecision(1)
         << 100.0 * double(tally.bytes) / double(std::max<int64_t>(total, 1))
         << "% of the input): " << reason;
  return text.str();
}

void weights::quantize(const Checkpoint &checkpoint,
                       const QuantizeOptions &options, const std::string &path,
                       ThreadPool &pool, std::ostream &out) {
  FloatEnvironment environment;
  Quantization quantization(checkpoint, options, pool);
  int64_t total = 0, count = 0;
  std::map<std::string, Tally> kept;
  for (const auto &[name, weight] : checkpoint.weights) {
    if (const Format &format = weight.get().getFormat(); !format.levels.empty())
      fail("'", weight.file, "': '", name, "' is already quantized, as ",
           format.toString(), "; start from float weights");
    total += weight.get().getStoredBytes();
    if (auto reason = quantization.findReasonToKeep(weight)) {
      ++kept[*reason].tensors;
      kept[*reason].bytes += weight.get().getStoredBytes();
    } else {
      ++count;
    }
  }
  if (count == 0)
    fail("'", checkpoint.path,
         "' has no float matrix called *.weight that can be quantized to ",
         options.format, describeKept(kept, total));

  SafetensorsWriter writer(path, checkpoint, quantization.getConfig());
  for (const auto &[name, weight] : checkpoint.weights) {
    if (quantization.findReasonToKeep(weight))
      writer.declareDense(weight);
    else
      quantization.declare(writer, weight);
  }
  writer.begin(Json::object());

  Progress progress("quantizing", total);
  for (const auto &[name, weight] : checkpoint.weights) {
    std::optional<std::string> reason = quantization.findReasonToKeep(weight);
    double error = reason ? 0 : quantization.write(writer, weight);
    if (reason)
      writer.writeDense(weight);
    progress.clear();
    if (!reason)
      out << name << ": relative RMS error " << std::setprecision(4) << error
          << '\n';
    else if (isMatrix(weight.get()))
      out << name << ": kept, as " << *reason << '\n';
    out.flush();
    progress.advance(weight.get().getStoredBytes());
  }
  writer.commit();
  progress.clear();
  out << "total: quantized " << count << " of " << checkpoint.weights.size()
      << " tensors to " << options.format << "; " << formatSize(total)
      << " became " << formatSize(writer.getDataBytes())
      << describeKept(kept, total) << '\n';
}
