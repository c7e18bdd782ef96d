//===- Safetensors.cpp - Reading a safetensors header ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Signature.h"
#include "support/Error.h"
#include "weights/Container.h"

using namespace scaleloom;
using enum ElementType;

static constexpr std::pair<std::string_view, ElementType> kTypes[] = {
    {"BOOL", I1},
    {"I8", I8},
    {"U8", U8},
    {"I16", I16},
    {"U16", U16},
    {"I32", I32},
    {"U32", U32},
    {"I64", I64},
    {"U64", U64},
    {"F4", E2M1},
    {"F8_E4M3", E4M3},
    {"F8_E5M2", E5M2},
    {"F8_E8M0", E8M0},
    {"F16", F16},
    {"BF16", BF16},
    {"F32", F32},
    {"F64", F64},
    {"F6_E2M3", E2M3},
    {"F6_E3M2", E3M2},
    {"F8_E4M3FNUZ", E4M3FNUZ},
    {"F8_E5M2FNUZ", E5M2FNUZ}};

std::string_view scaleloom::getSafetensorsName(ElementType type) {
  for (auto [name, known] : kTypes)
    if (known == type)
      return name;
  return {};
}

static std::vector<int64_t> readIntegers(const Json &entry, const char *key) {
  const Json &list = lookup(entry, key);
  std::vector<int64_t> values;
  for (const Json &item : list)
    values.push_back(toInteger(item).value_or(-1));
  if (!list.is_array() ||
      std::ranges::any_of(values, [](int64_t value) { return value < 0; }))
    fail("its '", key, "' is not a list of whole numbers below 2^63");
  return values;
}

static void readEntry(const Json &entry, const Bytes &data, RawTensor &tensor) {
  tensor.typeName = toText(lookup(entry, "dtype"));
  for (auto [name, type] : kTypes)
    if (name == tensor.typeName)
      tensor.type = type;
  tensor.shape = readIntegers(entry, "shape");
  checkLimits(tensor.shape);

  std::vector<int64_t> range = readIntegers(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1])
    fail("its 'data_offsets' are not a start and an end");
  if (range[1] > data.size())
    fail("its data ends at byte ", range[1], ", past the end of the file's ",
         data.size(), " bytes of data; is the download truncated?");
  tensor.bytes = data.slice(range[0], range[1] - range[0]);
  int64_t count = tensor.getNumElements();
  if (tensor.type &&
      (getDeviceBytes(*tensor.type, count) != tensor.bytes.size() ||
       count % 8 * getDeviceBits(*tensor.type) % 8 != 0))
    fail(tensor.describe(), " does not fill its ", tensor.bytes.size(),
         " bytes");
}

static void checkDisjoint(std::vector<const RawTensor *> tensors) {
  std::erase_if(tensors, [](const RawTensor *tensor) {
    return tensor->bytes.size() == 0;
  });
  std::ranges::sort(tensors, {}, [](const RawTensor *tensor) {
    return tensor->bytes.data();
  });
  for (size_t index = 1; index < tensors.size(); ++index)
    if (const Bytes &before = tensors[index - 1]->bytes;
        before.data() + before.size() > tensors[index]->bytes.data())
      fail("is damaged: the tensors '", tensors[index - 1]->name, "' and '",
           tensors[index]->name, "' overlap");
}

void scaleloom::readSafetensors(const Bytes &bytes, const std::string &path,
                                Container &container) {
  if (bytes.size() < 10)
    fail("is truncated: it ends within its header");
  const Bytes header = bytes.withBuffer();
  uint64_t length = loadCode(header.read(0, 8), 0, 8);
  if (length > kMaxHeaderBytes)
    fail(*header.read(8, 1) == '{' ? "is damaged"
                                   : "is neither safetensors nor GGUF",
         ": its header would take ", length, " bytes, and the limit is ",
         kMaxHeaderBytes);
  auto start = int64_t(8 + length);
  if (start > bytes.size())
    fail("is truncated: its header takes ", length, " bytes, and ",
         bytes.size() - 8, " follow");

  const Bytes data = bytes.slice(start, bytes.size() - start);
  auto file = std::make_shared<const std::string>(path);
  std::vector<const RawTensor *> added;
  auto take = [&](const std::string &name, Json &entry) {
    if (name == "__metadata__")
      return container.metadata.update(entry);
    RawTensor tensor;
    tensor.name = name;
    tensor.file = file;
    try {
      readEntry(entry, data, tensor);
    } catch (const Error &error) {
      fail("has a bad tensor '", name, "': ", error.what());
    }
    container.add(std::move(tensor));
    added.push_back(container.find(name));
  };
  Json rest = parseJsonObject(
      {reinterpret_cast<const char *>(header.read(8, int64_t(length))), length},
      take);
  for (const auto &[name, entry] : rest.items())
    if (name != "__metadata__" || !entry.is_null())
      fail("has a bad tensor '", name, "': its entry is not a JSON object");
  checkDisjoint(std::move(added));
}
