//===- Producers.cpp - What each producer's tensors mean ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Producers.h"
#include "support/Error.h"
#include "weights/Config.h"
#include "weights/GgmlStorage.h"
#include "weights/TorchaoIntegers.h"

using namespace scaleloom;
using enum ElementType;

using Encoding = PlanarStorage::Encoding;

bool scaleloom::isFp6Or8(const RawTensor &raw) {
  return raw.type && isFloat(*raw.type) && raw.type != E8M0 &&
         (getBitWidth(*raw.type) == 6 || getBitWidth(*raw.type) == 8);
}
bool scaleloom::isFp4(const RawTensor &raw) {
  return raw.type == U8 || raw.type == E2M1;
}
static bool isE8M0(const RawTensor &raw) {
  return raw.type == U8 || raw.type == E8M0;
}

[[noreturn]] static void refusePair(const RawTensor &codes,
                                    const RawTensor &scales) {
  fail("'", codes.name, "' of ", codes.describe(), " with '", scales.name,
       "' of ", scales.describe(), " is no convention that is supported");
}

/// Symmetric float codes may be saved with zero points that are all zero.
static const RawTensor *findZeroPoints(WeightBuilder &builder,
                                       const std::string &name) {
  const RawTensor *points = builder.find(name + "_zero_point");
  if (!points || !points->type || !isFloat(*points->type))
    return points;
  return isAllZeros(*points) ? nullptr : points;
}

static void addIntegerScales(WeightBuilder &builder, const std::string &name,
                             RawTensor scales) {
  // Model Optimizer keeps the axes within a tile: [N / 128, 1, K / 128, 1].
  std::vector<int64_t> &grid = scales.shape;
  const bool hasTileAxes = grid.size() == builder.shape.size() + 2 &&
                           grid.back() == 1 && grid.end()[-3] == 1 &&
                           scales.getNumElements() > 0;
  if (hasTileAxes) {
    grid.pop_back();
    grid.erase(grid.end() - 2);
  }
  auto [rows, columns] =
      getConfiguredBlock(builder.config, name, grid, builder.shape);
  if (hasTileAxes && !rows) {
    const int64_t n = builder.getRows(), k = builder.getColumns();
    rows = columns = 128;
    if ((divideCeil(n, 128) != grid.end()[-2] ||
         divideCeil(k, 128) != grid.back()) &&
        n % grid.end()[-2] == 0 && k % grid.back() == 0) {
      rows = n / grid.end()[-2];
      columns = k / grid.back();
    }
  }
  builder.addFloatScales(scales, columns, rows);
  if (const RawTensor *points = findZeroPoints(builder, name))
    builder.addZeroPoints(*points);
  if (const RawTensor *indices = builder.find(name + "_g_idx"))
    builder.sortColumnsByGroup(*indices);
}

static void readPackedIntegers(WeightBuilder &builder, const std::string &name,
                               const RawTensor &codes) {
  const RawTensor &sizes = builder.require(name + "_shape");
  if ((sizes.type != I64 && sizes.type != I32) ||
      sizes.getNumElements() != std::ssize(codes.shape) || codes.shape.empty())
    fail("'", sizes.name, "' is ", sizes.describe(),
         ", and not one integer for each dimension");
  auto columns =
      int64_t(std::clamp<double>(readNumbers(sizes).back(), 0, kMaxExtent));
  bool hasNibbles = divideCeil(columns, 8) == codes.shape.back();
  if (!hasNibbles && divideCeil(columns, 4) != codes.shape.back())
    fail("'", sizes.name, "' says K = ", columns, ", but '", codes.name,
         "' is ", codes.describe(), "; codes of 4 and 8 bits are supported");
  builder.setCodes(codes, hasNibbles ? U4 : U8, hasNibbles ? 8 : 128, columns);
  builder.weight.evidence.shape = "'" + sizes.name + "'";
  addIntegerScales(builder, name, builder.require(name + "_scale"));
}

void scaleloom::readCompressedTensors(WeightBuilder &builder,
                                      const std::string &layer) {
  const std::string &name = builder.weight.name;
  const RawTensor &codes = builder.require(name + "_packed");
  const RawTensor &scales = builder.require(name + "_scale");
  if (codes.type == I32) {
    readPackedIntegers(builder, name, codes);
  } else if (isFp4(codes) && (scales.type == E4M3 || isE8M0(scales))) {
    builder.setCodes(codes, E2M1);
    builder.find(name + "_shape");
    if (const RawTensor *points = findZeroPoints(builder, name))
      fail("its part '", points->name,
           "' is not supported: FP4 codes have no zero points");
    bool isNvfp4 = scales.type == E4M3 || builder.find(name + "_global_scale");
    builder.addBlockScales(scales, isNvfp4 ? E4M3 : E8M0, isNvfp4 ? 16 : 32);
    if (isNvfp4)
      builder.addGlobal(builder.require(name + "_global_scale"),
                        Encoding::Reciprocal);
    builder.setInputScale(builder.find(layer + "input_global_scale"),
                          Encoding::Reciprocal);
  } else {
    refusePair(codes, scales);
  }
  builder.finish("compressed-tensors");
}

static void readMlx(WeightBuilder &builder, const std::string &layer,
                    const RawTensor &codes) {
  const RawTensor &scales = builder.require(layer + "scales");
  if (codes.type != U32 || codes.shape.empty() || scales.shape.empty() ||
      scales.shape.back() == 0)
    refusePair(codes, scales);
  const int64_t wordsPerScale = codes.shape.back() / scales.shape.back();
  if (scales.type == U8 &&
      (wordsPerScale == 2 || wordsPerScale == 4 || wordsPerScale == 8)) {
    builder.setCodes(codes, wordsPerScale == 8 ? E4M3 : E2M1);
    builder.addBlockScales(scales, wordsPerScale == 2 ? E4M3 : E8M0,
                           wordsPerScale == 2 ? 16 : 32);
    if (const RawTensor *amax = builder.find(layer + "global_scale"))
      builder.addGlobal(*amax, Encoding::Amax);
    return builder.finish("mlx");
  }
  // Shapes cannot tell 4 bits in groups of 64 from 8 bits in groups of 32.
  std::optional<int64_t> bits = toInteger(
      lookup(getMlxSettings(builder.config, layer + "weight"), "bits"));
  if (!bits || *bits < 2 || *bits > 8 || *bits == 7)
    fail("MLX's affine codes need 'quantization.bits' of 2, 3, 4, 5, 6 or 8 in "
         "config.json");
  builder.setCodeStream(codes, int(*bits));
  builder.addFloatScales(scales);
  builder.addBiases(builder.require(layer + "biases"));
  builder.finish("mlx");
}

void scaleloom::readScaledWeight(WeightBuilder &builder,
                                 const std::string &layer) {
  const std::string &name = builder.weight.name;
  const RawTensor &codes = builder.require(name);
  if (codes.type == U32 || builder.find(layer + "scales"))
    return readMlx(builder, layer, codes);
  // Despite its name, this one multiplies.
  const RawTensor *inverse = builder.find(name + "_scale_inv");
  const RawTensor &scales =
      inverse ? *inverse : builder.require(name + "_scale");
  const RawTensor *global = builder.find(name + "_scale_2");

  if (isFp4(codes) && (scales.type == E4M3 || (scales.type == U8 && global))) {
    builder.setCodes(codes, E2M1);
    builder.addBlockScales(scales, E4M3, 16);
    builder.addGlobal(builder.require(name + "_scale_2"), Encoding::Itself);
    builder.setInputScale(builder.find(layer + "input_scale"),
                          Encoding::Itself);
    return builder.finish("modelopt");
  }
  if (isFp4(codes) && !global) {
    builder.setCodes(codes, E2M1);
    if (isE8M0(scales))
      builder.addBlockScales(scales, E8M0, 32);
    else if (scales.getNumElements() * 32 == codes.bytes.size() * 2 &&
             scales.shape[0] == codes.shape[0])
      builder.addFloatScales(scales, 32);
    else
      refusePair(codes, scales);
    return builder.finish("weight_scale");
  }
  if ((!isFp6Or8(codes) && codes.type != I8) || global)
    refusePair(codes, scales);
  builder.setCodes(codes, *codes.type);
  if (isE8M0(scales) && isFp6Or8(codes) && (!inverse || scales.type == U8) &&
      scales.shape.size() != codes.shape.size() + 2)
    builder.addBlockScales(scales, E8M0, 32);
  else
    addIntegerScales(builder, name, scales);
  builder.finish(inverse ? "deepseek" : "weight_scale");
}

void scaleloom::readGptOss(WeightBuilder &builder, const std::string &prefix) {
  RawTensor blocks = builder.require(prefix + "blocks");
  const RawTensor &scales = builder.require(prefix + "scales");
  if (blocks.type != U8 || !isE8M0(scales) || blocks.shape.size() < 3 ||
      blocks.shape.back() != 16)
    refusePair(blocks, scales);
  std::string stored = "'" + blocks.name + "' is " + blocks.describe();
  blocks.shape.pop_back();
  blocks.shape.back() *= 16;
  builder.setCodes(blocks, E2M1);
  builder.weight.evidence.format = stored;
  builder.weight.evidence.shape = stored + ", with 32 codes in each block";
  builder.addBlockScales(scales, E8M0, 32);
  builder.finish("gpt-oss");
}

void scaleloom::readTorchao(WeightBuilder &builder, const std::string &prefix) {
  const RawTensor &codes = builder.require(prefix + "qdata");
  Json facts = Json::parse(
      toText(lookup(builder.container.metadata, builder.weight.name)), nullptr,
      /*allow_exceptions=*/false);
  if (const RawTensor *factors = builder.find(prefix + "act_pre_scale"))
    fail("its part '", factors->name,
         "' is not supported: it rescales the layer's input");
  if (readTorchaoIntegers(builder, prefix, facts))
    return;
  const RawTensor &scales = builder.require(prefix + "scale");
  std::string kind = toText(lookup(facts, "_type"));
  std::string element = toText(lookup(facts, "_data", "elem_dtype"));
  if (!kind.empty() && kind != "NVFP4Tensor" && kind != "MXTensor" &&
      kind != "Float8Tensor")
    fail("torchao's ", kind, element.empty() ? "" : " of " + element,
         " is not supported");
  std::optional<bool> isSwizzled;
  if (const Json &flag = lookup(facts, "_data", "is_swizzled_scales");
      flag.is_boolean())
    isSwizzled = flag.get<bool>();

  if (!isFp6Or8(codes) &&
      !(isFp4(codes) && (scales.type == E4M3 || isE8M0(scales))))
    refusePair(codes, scales);
  if (!element.starts_with("fp6"))
    builder.setCodes(codes, isFp6Or8(codes) ? *codes.type : E2M1);
  else if (codes.type != U8 || !isE8M0(scales) ||
           (element != "fp6_e2m3" && element != "fp6_e3m2"))
    refusePair(codes, scales);
  else if (lookup(facts, "_data", "pack_fp6") == true)
    fail("torchao's 'pack_fp6' is not supported; save a byte for each code");
  else
    builder.setCodes(codes, element == "fp6_e2m3" ? E2M3 : E3M2);
  if (isE8M0(scales))
    builder.addBlockScales(scales, E8M0, 32, isSwizzled);
  else if (isFp4(codes))
    builder.addBlockScales(scales, E4M3, 16, isSwizzled);
  else
    builder.addFloatScales(scales);
  if (const RawTensor *global = builder.find(prefix + "per_tensor_scale"))
    builder.addGlobal(*global, Encoding::Itself);
  builder.setInputScale(builder.find(prefix + "act_per_tensor_scale"),
                        Encoding::Itself);
  builder.finish("torchao");
}

void scaleloom::readGgml(WeightBuilder &builder, const std::string &layer) {
  Weight &weight = builder.weight;
  const RawTensor &raw = builder.require(weight.name);
  const GgmlType *type = GgmlType::lookup(*raw.ggmlType);
  if (!type)
    fail("the GGUF type ", raw.typeName,
         " is not supported; use F32, F16, BF16, Q4_0, Q4_1, Q5_0, "
         "Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4 or "
         "NVFP4");
  const RawTensor *global = builder.find(layer + "scale");
  if (global && global->type != F32)
    refusePair(raw, *global);
  weight.tensor = Tensor(
      raw.shape, std::make_shared<GgmlStorage>(
                     *type, raw.bytes, global ? global->bytes : Bytes()));
  weight.convention = "gguf";
  weight.evidence.format = weight.evidence.layout =
      "the GGUF type " + raw.typeName;
  weight.evidence.shape = "the GGUF dimensions, reversed";
  if (global) {
    weight.global = "multiplier";
    weight.evidence.global = "the name '" + global->name + "'";
  }
  builder.shape = raw.shape;
  builder.setInputScale(builder.find(layer + "input_scale"), Encoding::Itself);
}
