//===- Gguf.cpp - Reading a GGUF header -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Error.h"
#include "weights/Container.h"
#include "weights/GgmlStorage.h"

#include <bit>

using namespace scaleloom;
using enum ElementType;

static constexpr uint64_t kMaxKeys = 1 << 16;
static constexpr uint32_t kMaxGgufRank = 4;

namespace {
class HeaderReader {
public:
  explicit HeaderReader(const Bytes &bytes) : bytes(bytes.withBuffer()) {}

  int64_t getPosition() const { return position; }

  uint64_t readUnsigned(int size) { return loadCode(take(size), 0, size); }

  uint64_t readCount(const char *what, uint64_t limit) {
    uint64_t count = readUnsigned(8);
    if (count > limit)
      fail("claims ", count, " ", what, ", and the limit is ", limit);
    return count;
  }

  std::string readString() {
    uint64_t size = readCount("bytes for a string", kMaxHeaderBytes);
    return {reinterpret_cast<const char *>(take(int64_t(size))), size};
  }

  Json readValue(uint64_t type, int depth = 0) {
    static constexpr uint64_t string = 8, array = 9;
    static constexpr ElementType scalars[] = {U8, I8, U16, I16, U32, I32, F32,
                                              I1, U8, U8,  U64, I64, F64};
    if (type >= std::size(scalars))
      fail("has a value of the unknown type ", type);
    if (type == string)
      return readString();
    if (type == array)
      return readArray(depth);
    ElementType element = scalars[type];
    uint64_t code = readUnsigned(getStorageBytes(element));
    if (isFloat(element))
      return decode(element, code);
    if (element == I1)
      return code != 0;
    if (getInfo(element).kind == ElementInfo::Kind::Unsigned)
      return code;
    return element == I64 ? int64_t(code) : int64_t(decode(element, code));
  }

private:
  Json readArray(int depth) {
    if (depth == kMaxNesting)
      fail("nests arrays deeper than the limit of ", kMaxNesting);
    uint64_t type = readUnsigned(4),
             count = readCount("more values in its header", valuesLeft);
    valuesLeft -= count;
    Json items = Json::array();
    for (; count > 0; --count)
      items.push_back(readValue(type, depth + 1));
    return items;
  }

  const uint8_t *take(int64_t size) {
    if (size > bytes.size() - position)
      fail("is truncated: it ends within its header");
    if ((position += size) > kMaxHeaderBytes)
      fail("has a header larger than the limit of ", kMaxHeaderBytes, " bytes");
    return bytes.read(position - size, size);
  }

  const Bytes bytes;
  int64_t position = 0;
  uint64_t valuesLeft = kMaxValues;
};
} // namespace

static std::optional<ElementType> getDenseType(uint32_t id) {
  static const std::map<uint32_t, ElementType> types = {
      {0, F32},  {1, F16},  {24, I8},  {25, I16},
      {26, I32}, {27, I64}, {28, F64}, {30, BF16}};
  auto found = types.find(id);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

/// A type that we do not know is refused only when it is used, and gets no
/// bytes.
static void placeData(RawTensor &tensor, const Bytes &bytes, int64_t start,
                      uint64_t offset) {
  checkLimits(tensor.shape);
  int64_t size = 0;
  if (tensor.type) {
    size = tensor.getNumElements() * getStorageBytes(*tensor.type);
  } else if (const GgmlType *type = GgmlType::lookup(*tensor.ggmlType)) {
    if (tensor.shape.empty() || tensor.shape.back() % type->blockColumns != 0)
      fail("the rows of ", tensor.describe(), " are not whole blocks of ",
           type->blockColumns);
    size = tensor.getNumElements() / type->blockColumns * type->blockBytes;
  }
  if (offset > uint64_t(bytes.size()) ||
      start + int64_t(offset) + size > bytes.size())
    fail("its ", size, " bytes at offset ", offset,
         " run past the end of the file, which has ", bytes.size(),
         " bytes; is the download truncated?");
  tensor.bytes = bytes.slice(start + int64_t(offset), size);
}

void scaleloom::readGguf(const Bytes &bytes, const std::string &path,
                         Container &container) {
  HeaderReader reader(bytes);
  reader.readUnsigned(4);
  if (uint64_t version = reader.readUnsigned(4); version != 2 && version != 3)
    fail(version >> 24 ? "is a big-endian GGUF file"
                       : "has GGUF version " + std::to_string(version),
         "; little-endian versions 2 and 3 are read");
  uint64_t numTensors = reader.readCount("tensors", kMaxTensors);
  uint64_t numKeys = reader.readCount("metadata keys", kMaxKeys);

  int64_t alignment = 32;
  for (; numKeys > 0; --numKeys) {
    std::string key = reader.readString();
    Json value = reader.readValue(reader.readUnsigned(4));
    if (key == "general.alignment")
      alignment = toInteger(value).value_or(0);
    container.metadata.emplace(key, std::move(value));
  }
  if (alignment < 1 || alignment > 1 << 30 ||
      !std::has_single_bit(uint64_t(alignment)))
    fail("has a 'general.alignment' that is no power of two up to 2^30");

  auto file = std::make_shared<const std::string>(path);
  std::vector<std::pair<RawTensor, uint64_t>> entries;
  for (; numTensors > 0; --numTensors) {
    RawTensor tensor;
    tensor.name = reader.readString();
    tensor.file = file;
    uint64_t rank = reader.readUnsigned(4);
    if (rank > kMaxGgufRank)
      fail("has a bad tensor '", tensor.name, "': it has ", rank,
           " dimensions, and the limit is ", kMaxGgufRank);
    // GGUF lists the fastest dimension first.
    for (; rank > 0; --rank)
      tensor.shape.insert(tensor.shape.begin(),
                          int64_t(reader.readUnsigned(8)));
    tensor.ggmlType = uint32_t(reader.readUnsigned(4));
    tensor.typeName = GgmlType::getName(*tensor.ggmlType);
    tensor.type = getDenseType(*tensor.ggmlType);
    entries.emplace_back(std::move(tensor), reader.readUnsigned(8));
  }

  for (auto &[tensor, offset] : entries) {
    try {
      placeData(tensor, bytes, roundUp(reader.getPosition(), alignment),
                offset);
    } catch (const Error &error) {
      fail("has a bad tensor '", tensor.name, "': ", error.what());
    }
    container.add(std::move(tensor));
  }
}
