//===- TorchaoIntegers.cpp - torchao's integer tensors --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/TorchaoIntegers.h"
#include "support/Error.h"

using namespace scaleloom;
using enum ElementType;

/// An attribute that lists sizes, such as `block_size`.
static std::vector<int64_t> readSizes(const Json &facts, const char *name,
                                      size_t rank) {
  const Json &list = lookup(facts, "_data", name);
  std::vector<int64_t> sizes;
  for (const Json &item : list)
    if (const int64_t size = toInteger(item).value_or(0);
        size > 0 && size <= kMaxExtent)
      sizes.push_back(size);
  if (rank < 2 || sizes.size() != rank || list.size() != rank)
    fail("its '", name, "' is ", dump(list),
         ", and not the sizes of a matrix of rank ", rank);
  return sizes;
}

/// Int8Tensor and IntxUnpackedToInt8Tensor: (code - zero) * scale.
static void readByteCodes(WeightBuilder &builder, const std::string &prefix,
                          const Json &facts) {
  const RawTensor &codes = builder.require(prefix + "qdata");
  if (codes.type != I8)
    fail(quote(codes), ", and not I8");
  const std::string target =
      toText(lookup(facts, "_data", "target_dtype", "_data"));
  const std::vector<int64_t> block =
      readSizes(facts, "block_size", codes.shape.size());
  if ((target == "int4" || target == "int3" || target == "int2" ||
       target == "int1") &&
      codes.shape.back() % 2 == 0) {
    std::vector<int64_t> packed = codes.shape;
    packed.back() /= 2;
    builder.setCodes(describeAs(codes, U8, packed), I4);
    builder.weight.evidence.format = quote(codes) + ", of " + target;
    builder.weight.evidence.shape = quote(codes);
    builder.convert(codes, [name = codes.name](const Bytes &stored) {
      std::vector<uint8_t> bytes(stored.size());
      stored.copyInto(bytes.data());
      if (std::ranges::any_of(
              bytes, [](uint8_t code) { return uint8_t(code + 8) > 15; }))
        fail("'", name, "' has a code outside its 'target_dtype'");
      packBits(bytes, 4, bytes.data());
      bytes.resize(bytes.size() / 2);
      return bytes;
    });
  } else {
    builder.setCodes(codes, I8);
  }
  builder.addFloatScales(builder.require(prefix + "scale"), block.back(),
                         block.end()[-2]);
  if (const RawTensor *points = builder.find(prefix + "zero_point");
      points && !isAllZeros(*points)) {
    if (points->type != I8)
      fail(quote(*points), ", and not I8");
    builder.addZeroPoints(*points);
  }
  builder.finish("torchao", "a_byte_each");
}

/// Has `raw`, which is stored as [groups, rows], read as [rows, groups].
static RawTensor transposeGroups(WeightBuilder &builder, const RawTensor &raw,
                                 int64_t group) {
  std::vector<int64_t> shape = builder.shape;
  shape.end()[-2] = divideCeil(builder.getColumns(), group);
  shape.back() = builder.getRows();
  if (!raw.type || getDeviceBits(*raw.type) < 8 || raw.shape != shape)
    fail(quote(raw), ", but groups of ", group, " need the shape ",
         formatShape(shape));
  builder.convert(raw, transposeItems(shape.end()[-2], shape.back(),
                                      getStorageBytes(*raw.type)));
  std::swap(shape.end()[-2], shape.back());
  return describeAs(raw, *raw.type, shape);
}

/// Int4Tensor is code * scale + zero with signed codes, and
/// Int4PlainInt32Tensor is (code - zero) * scale with unsigned ones.
static void readNibbleRows(WeightBuilder &builder, const std::string &prefix,
                           const Json &facts, bool hasWords) {
  const RawTensor &codes = builder.require(prefix + "qdata"),
                  &scales = builder.require(prefix + "scale"),
                  &points = builder.require(prefix + "zero_point");
  if (hasWords ? codes.type != I32 : codes.type != I8 && codes.type != U8)
    fail(quote(codes), ", and not ", hasWords ? "I32" : "I8");
  if (hasWords && points.type != I8)
    fail(quote(points),
         ", and not I8; the packing for Ascend NPUs is not supported");
  builder.setCodes(codes, hasWords ? U4 : I4);
  if (readSizes(facts, "shape", codes.shape.size()) != builder.shape)
    fail(quote(codes), ", which does not hold its 'shape' of ",
         dump(lookup(facts, "_data", "shape")));
  const int64_t group =
      readSizes(facts, "block_size", codes.shape.size()).back();
  builder.addFloatScales(transposeGroups(builder, scales, group), group);
  if (hasWords)
    builder.addZeroPoints(transposeGroups(builder, points, group));
  else
    builder.addBiases(transposeGroups(builder, points, group));
  builder.weight.evidence.format =
      quote(codes) + "; " + quote(scales) + "; " + quote(points);
  builder.finish("torchao", "transposed_scales");
}

/// From tinygemm's I32 [N / 8, K / 128, 32, 4] to rows of nibbles, without the
/// padding. Four lanes share a row of a tile. Each word of a lane covers 32
/// columns, and has two neighbours from every eight of them: the even column in
/// its low half, and the odd one in its high half.
static std::vector<uint8_t> untileCodes(MatrixShape shape, int64_t tileColumns,
                                        const Bytes &stored) {
  constexpr int64_t wordsPerTile = 128;
  const int64_t size = tileColumns * wordsPerTile * 4;
  std::vector<uint8_t> result(shape.rows * shape.columns / 2);
  for (int64_t row = 0; row < shape.rows; ++row) {
    const uint8_t *tiles = stored.read(row / 8 * size, size);
    for (int64_t k = 0; k < shape.columns; k += 2) {
      const int64_t lane = row % 8 * 4 + k % 8 / 2;
      const uint64_t pair =
          loadCode(tiles, k / 128 * wordsPerTile + lane * 4 + k % 128 / 32,
                   4) >>
          k % 32 / 8 * 4;
      result[(row * shape.columns + k) / 2] =
          (pair & 0xF) | (pair >> 12 & 0xF0);
    }
  }
  return result;
}

/// Int4TilePackedTo4dTensor: (code - 8) * scale + zero.
static void readTiledCodes(WeightBuilder &builder, const std::string &prefix,
                           const Json &facts) {
  const RawTensor &codes = builder.require(prefix + "qdata"),
                  &pairs = builder.require(prefix + "scale_and_zero");
  if (codes.type != I32 || codes.shape.size() != 4 || codes.shape[2] != 32 ||
      codes.shape[3] != 4)
    fail(quote(codes), ", and not I32 [N / 8, K / 128, 32, 4]");
  const MatrixShape shape(readSizes(facts, "shape", 2), 0);
  const int64_t group = readSizes(facts, "block_size", 2).back(),
                groups = divideCeil(shape.columns, group),
                paddedRows = codes.shape[0] * 8;
  if (shape.rows > paddedRows || shape.columns > codes.shape[1] * 128 ||
      shape.columns % 2 != 0)
    fail(quote(codes), ", which does not hold its 'shape' of ",
         dump(lookup(facts, "_data", "shape")));
  if (const std::vector<int64_t> needed = {divideCeil(codes.shape[1] * 128,
                                                      group),
                                           paddedRows, 2};
      !isWideFloat(pairs) || pairs.shape != needed)
    fail(quote(pairs), ", but groups of ", group, " need floats of the shape ",
         formatShape(needed));

  builder.setCodes(describeAs(codes, U8, {shape.rows, shape.columns / 2}), U4,
                   8);
  builder.convert(codes, std::bind_front(untileCodes, shape, codes.shape[1]));
  const int bytes = getStorageBytes(*pairs.type);
  auto select = [&](int member) {
    RawTensor part = describeAs(pairs, *pairs.type, {shape.rows, groups});
    part.name += "[" + std::to_string(member) + "]";
    builder.convert(part, [=](const Bytes &stored) {
      const uint8_t *source = stored.read(0, stored.size());
      std::vector<uint8_t> result(shape.rows * groups * bytes);
      for (int64_t at = 0; at < shape.rows * groups; ++at)
        storeCode(
            result.data(), at, bytes,
            loadCode(source,
                     (at % groups * paddedRows + at / groups) * 2 + member,
                     bytes));
      return result;
    });
    return part;
  };
  builder.addFloatScales(select(0), group);
  builder.addBiases(select(1));
  builder.weight.evidence.format = quote(codes) + "; " + quote(pairs);
  builder.weight.evidence.shape = "the file's 'shape'";
  builder.finish("torchao", "tinygemm");
}

bool scaleloom::readTorchaoIntegers(WeightBuilder &builder,
                                    const std::string &prefix,
                                    const Json &facts) {
  // Mark these as used: we choose activations' scales as we quantize them.
  for (const char *part : {"act_quant_scale", "act_quant_zero_point"})
    builder.find(prefix + part);
  for (const Json &part : lookup(facts, "_tensor_data_names"))
    if (part == "zero_point")
      builder.require(prefix + "zero_point");
  const std::string kind = toText(lookup(facts, "_type"));
  if (kind == "Int8Tensor" || kind == "IntxUnpackedToInt8Tensor")
    readByteCodes(builder, prefix, facts);
  else if (kind == "Int4Tensor" || kind == "Int4PlainInt32Tensor")
    readNibbleRows(builder, prefix, facts, /*hasWords=*/kind != "Int4Tensor");
  else if (kind == "Int4TilePackedTo4dTensor")
    readTiledCodes(builder, prefix, facts);
  else
    return false;
  return true;
}
