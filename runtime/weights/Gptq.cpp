//===- Gptq.cpp - GPTQ's and AWQ's packing --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Both store the transpose of a weight, which is worth (code - zero) * scale.
// With G groups of columns, and codes of B bits:
//
//             GPTQ                  AWQ (GEMM), where B is 4
//   qweight   I32 [K B / 32, N]     I32 [K, N / 8]
//   qzeros    I32 [G, N B / 32]     I32 [G, N / 8]
//   scales    [G, N]                [G, N]
//
// GPTQ's codes are a bit stream that fills each word from its low bits up. Each
// word of AWQ's holds eight rows: the even ones in its low half, and the odd
// ones in its high half.
//
//===----------------------------------------------------------------------===//

#include "weights/Gptq.h"
#include "support/Error.h"
#include "weights/Config.h"

using namespace scaleloom;
using enum ElementType;

namespace {
struct GptqLayer {
  /// Throws unless the three shapes agree.
  GptqLayer(const RawTensor &codes, const RawTensor &zeros,
            const RawTensor &scales);

  int getMiddle() const { return 1 << (bits - 1); }

  bool isAwq;
  int bits;
  int64_t rows, columns, groups;
};
} // namespace

GptqLayer::GptqLayer(const RawTensor &codes, const RawTensor &zeros,
                     const RawTensor &scales) {
  for (const RawTensor *raw : {&codes, &zeros, &scales})
    if (raw->shape.size() != 2 || raw->getNumElements() == 0 ||
        (raw == &scales ? !isWideFloat(*raw) : raw->type != I32))
      fail(quote(*raw), ", and not a matrix of ",
           raw == &scales ? "floats" : "I32");
  groups = scales.shape[0];
  rows = scales.shape[1];
  isAwq = codes.shape[1] * 8 == rows;
  if (!isAwq && codes.shape[1] != rows)
    fail(quote(codes), " and ", quote(scales),
         ", which is neither GPTQ's packing nor AWQ's for GEMM");
  const int64_t width = zeros.shape[1] * 32 / rows;
  if (zeros.shape[0] != groups || width * rows != zeros.shape[1] * 32 ||
      (width != 4 && (isAwq || (width != 2 && width != 3 && width != 8))))
    fail(quote(zeros), ", which is not a zero point of ",
         isAwq ? "4" : "2, 3, 4 or 8", " bits for each scale; ", quote(scales));
  bits = int(width);
  columns = isAwq ? codes.shape[0] : codes.shape[0] * 32 / bits;
  if (isAwq ? columns % 8 != 0 : codes.shape[0] * 32 % bits != 0)
    fail(quote(codes), ", which is not whole words of ", bits,
         "-bit codes along K");
}

/// The place of row `row % 8` among the nibbles of one of AWQ's words.
static int getAwqNibble(int64_t row) { return int(row % 2 * 4 + row % 8 / 2); }

static std::vector<uint8_t> convertAwqCodes(const GptqLayer &layer,
                                            const Bytes &stored) {
  constexpr int64_t band = 128;
  const int64_t words = layer.rows / 8;
  std::vector<uint8_t> result(stored.size());
  for (int64_t first = 0; first < layer.columns; first += band) {
    const int64_t count = std::min(band, layer.columns - first);
    const uint8_t *source = stored.read(first * words * 4, count * words * 4);
    for (int64_t word = 0; word < words; ++word) {
      std::array<uint32_t, band> column = {};
      for (int64_t k = 0; k < count; ++k)
        column[k] = uint32_t(loadCode(source, k * words + word, 4));
      for (int64_t row = word * 8; row < word * 8 + 8; ++row) {
        const int shift = 4 * getAwqNibble(row);
        uint8_t *target = &result[(row * layer.columns + first) / 2];
        for (int64_t k = 0; k < count / 2; ++k)
          target[k] = (column[2 * k] >> shift & 0xF) |
                      (column[2 * k + 1] >> shift & 0xF) << 4;
      }
    }
  }
  return result;
}

/// Gives I8 [N, G]: each zero point minus the middle code. The true zero point
/// is the stored one plus `shortfall`, modulo the number of codes.
static std::vector<uint8_t>
convertZeroPoints(const GptqLayer &layer, int shortfall, const Bytes &stored) {
  const int64_t size = stored.size() / layer.groups;
  std::vector<uint8_t> result(layer.rows * layer.groups), points(layer.rows);
  for (int64_t group = 0; group < layer.groups; ++group) {
    unpackBits(stored.read(group * size, size), layer.bits, points);
    for (int64_t row = 0; row < layer.rows; ++row) {
      const int point =
          points[layer.isAwq ? row / 8 * 8 + getAwqNibble(row) : row];
      result[row * layer.groups + group] =
          uint8_t((point + shortfall) % (1 << layer.bits) - layer.getMiddle());
    }
  }
  return result;
}

/// The value that all stored zero points have, if they have the same.
static std::optional<int> findCommonZeroPoint(const GptqLayer &layer,
                                              const RawTensor &zeros) {
  const Bytes stored = zeros.bytes.withBuffer();
  const int64_t size = stored.size() / layer.groups;
  const int first = *stored.read(0, 1) % (1 << layer.bits);
  std::vector<uint8_t> same(layer.rows, uint8_t(first));
  packBits(same, layer.bits, same.data());
  for (int64_t group = 0; group < layer.groups; ++group)
    if (std::memcmp(stored.read(group * size, size), same.data(), size) != 0)
      return std::nullopt;
  return first;
}

/// The first of a setting's names that the config has.
static const Json &lookupSetting(const Json &settings, const char *name,
                                 const char *otherName) {
  const Json &value = lookup(settings, name);
  return value.is_null() ? lookup(settings, otherName) : value;
}

/// The name of the packing, in lower case; empty if the config has none.
static std::string readPackingName(const Json &settings) {
  return toLower(
      toText(lookupSetting(settings, "checkpoint_format", "format")));
}

/// Whether GPTQModel or AutoRound gave some layers settings of their own. We do
/// not read those, since the tensors' shapes show them too.
static bool hasLayerSettings(const Json &settings) {
  return !lookupSetting(settings, "dynamic", "extra_config").empty();
}

static int64_t findGroupSize(const GptqLayer &layer, const Json &settings,
                             const RawTensor &scales) {
  std::optional<int64_t> stated =
      toInteger(lookupSetting(settings, "group_size", "q_group_size"));
  if (stated && (*stated < 1 || *stated > layer.columns))
    stated = layer.columns;
  if (stated && divideCeil(layer.columns, *stated) == layer.groups &&
      !(hasLayerSettings(settings) && layer.columns % layer.groups == 0))
    return *stated;
  if (stated && !hasLayerSettings(settings))
    fail("config mismatch: ", quote(scales), ", but the config says groups of ",
         *stated, " in K = ", layer.columns);
  if (layer.columns % layer.groups != 0)
    fail(quote(scales), ", which does not split K = ", layer.columns,
         " evenly, and the config gives no 'group_size' that fits");
  return layer.columns / layer.groups;
}

/// Other packings use the same names, and some of them the same shapes.
static void refuseOtherPackings(const Json &settings) {
  const std::string format = readPackingName(settings),
                    version = toLower(toText(lookup(settings, "version")));
  if (!format.empty() && format != "gptq" && format != "gptq_v2" &&
      format != "gemm")
    fail("the packing '", format,
         "' is not supported; use gptq, gptq_v2 or gemm");
  if (lookup(settings, "is_marlin_format") == true)
    fail("the packing 'marlin' is not supported; use gptq or gptq_v2");
  if ((lookup(settings, "quant_method") == "awq" ||
       settings.contains("w_bit")) &&
      !version.empty() && version != "gemm")
    fail("AWQ's version '", version, "' is not supported; use gemm");
}

/// What must be added to the stored zero points: 1 for GPTQ's first version,
/// and otherwise 0. Nothing if they are all the middle code, which a format
/// expresses without an offset.
static std::optional<int> findShortfall(const GptqLayer &layer,
                                        const Json &settings,
                                        const RawTensor &zeros) {
  const int shortfall = !layer.isAwq && readPackingName(settings) != "gptq_v2";
  const std::optional<int> common = findCommonZeroPoint(layer, zeros);
  // A symmetric layer that stores the middle code itself is of version 2,
  // whatever the config says.
  if (common == layer.getMiddle() - shortfall ||
      (common == layer.getMiddle() && lookup(settings, "sym") != false))
    return std::nullopt;
  if (const std::string method = toText(lookup(settings, "quant_method"));
      !layer.isAwq && !method.empty() && method != "gptq")
    fail("quant_method '", method, "' does not say whether '", zeros.name,
         "' holds zero points less one, as 'gptq' does");
  return shortfall;
}

void scaleloom::readGptqOrAwq(WeightBuilder &builder,
                              const std::string &layerName) {
  const RawTensor *indices = builder.find(layerName + "g_idx");
  // All are looked up first, so that none is left over as a dense tensor.
  for (const char *part : {"qzeros", "scales"})
    builder.find(layerName + part);
  const RawTensor &codes = builder.require(layerName + "qweight"),
                  &zeros = builder.require(layerName + "qzeros"),
                  &scales = builder.require(layerName + "scales");
  const Json &settings = getQuantization(builder.config);
  refuseOtherPackings(settings);
  const GptqLayer layer(codes, zeros, scales);
  if (auto bits = toInteger(lookupSetting(settings, "bits", "w_bit"));
      bits && *bits != layer.bits && !hasLayerSettings(settings))
    fail("config mismatch: the codes have ", layer.bits,
         " bits, but the config says ", *bits);
  if (!indices && layer.groups > 1 && lookup(settings, "desc_act") == true &&
      lookup(settings, "static_groups") != true && !layer.isAwq &&
      !hasLayerSettings(settings))
    fail("its part '", layerName,
         "g_idx' is missing, and the config says 'desc_act'");

  const int64_t words = layer.columns * layer.bits / 32;
  builder.setCodeStream(describeAs(codes, I32, {layer.rows, words}), layer.bits,
                        layer.getMiddle());
  if (layer.isAwq)
    builder.convert(codes, std::bind_front(convertAwqCodes, layer));
  else
    builder.convert(codes, transposeItems(words, layer.rows, 4));
  builder.addFloatScales(
      describeAs(scales, *scales.type, {layer.rows, layer.groups}),
      findGroupSize(layer, settings, scales));
  builder.convert(scales, transposeItems(layer.groups, layer.rows,
                                         getStorageBytes(*scales.type)));
  const std::optional<int> shortfall = findShortfall(layer, settings, zeros);
  if (shortfall) {
    builder.addZeroPoints(describeAs(zeros, I8, {layer.rows, layer.groups}));
    builder.convert(zeros,
                    std::bind_front(convertZeroPoints, layer, *shortfall));
  }
  if (indices)
    builder.sortColumnsByGroup(*indices);

  auto &evidence = builder.weight.evidence;
  evidence.format =
      quote(codes) + "; " + quote(scales) + "; " + quote(zeros) +
      (!shortfall        ? ", all the middle code"
       : *shortfall == 1 ? ", each less one as the config does not say gptq_v2"
                         : "");
  evidence.shape = quote(codes) + ", transposed, with codes of " +
                   std::to_string(layer.bits) + " bits";
  evidence.layout =
      "the shapes of '" + codes.name + "' and '" + scales.name + "'";
  builder.finish(layer.isAwq ? "awq" : "gptq", layer.isAwq      ? "awq_gemm"
                                               : shortfall == 1 ? "gptq_v1"
                                                                : "gptq");
}
