//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Npy.h"
#include "support/Error.h"
#include "support/File.h"

#include <algorithm>
#include <charconv>

using namespace scaleloom;

static constexpr std::string_view kMagic = "\x93NUMPY";

static bool isNative(ElementType type) {
  using enum ElementType;
  return type == F16 || type == F32 || type == F64 || type == I1 ||
         (!isFloat(type) && getBitWidth(type) >= 8);
}

/// NumPy's letter for the kind of number that `type` is written as.
static char getKind(ElementType type) {
  if (!isNative(type))
    return 'u';
  if (type == ElementType::I1)
    return 'b';
  if (isFloat(type))
    return 'f';
  return getInfo(type).kind == ElementInfo::Kind::Signed ? 'i' : 'u';
}

static std::string getNumpyName(char kind, int64_t bytes) {
  std::string bits = std::to_string(8 * bytes);
  switch (kind) {
  case 'b':
    return "bool";
  case 'i':
    return "int" + bits;
  case 'u':
    return "uint" + bits;
  case 'f':
    return "float" + bits;
  case 'V':
    return "untyped " + bits + "-bit";
  default:
    return std::string("'") + kind + std::to_string(bytes) + "'";
  }
}

namespace {
struct Header {
  char byteOrder = 0, kind = 0;
  int64_t itemBytes = 0;
  bool isFortranOrder = false;
  std::vector<int64_t> shape;
};

/// Reads the values of the header's Python dictionary.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : text(text) {}

  Header parse() {
    Header header;
    seek("descr");
    if (!consume("'") && !consume("\""))
      fail("has a structured element type");
    header.byteOrder = take();
    header.kind = take();
    header.itemBytes = header.kind == 'O' ? 0 : parseNumber();

    seek("fortran_order");
    header.isFortranOrder = consume("True");
    require(header.isFortranOrder || consume("False"));

    seek("shape");
    require(consume("("));
    while (!consume(")")) {
      header.shape.push_back(parseNumber());
      consume("L");
      consume(",");
    }
    return header;
  }

private:
  static void require(bool condition) {
    if (!condition)
      fail("has a damaged .npy header");
  }
  void seek(std::string_view key) {
    size_t position = text.find(key);
    require(position != std::string_view::npos);
    rest = text.substr(position + key.size());
    take();
    require(consume(":"));
  }
  void skipSpaces() {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  }
  bool consume(std::string_view token) {
    skipSpaces();
    bool isThere = rest.starts_with(token);
    rest.remove_prefix(isThere ? token.size() : 0);
    return isThere;
  }
  char take() {
    require(!rest.empty());
    char first = rest.front();
    rest.remove_prefix(1);
    return first;
  }
  int64_t parseNumber() {
    skipSpaces();
    int64_t value = 0;
    auto [end, status] =
        std::from_chars(rest.data(), rest.data() + rest.size(), value);
    require(status == std::errc() && value >= 0 && value < int64_t(1) << 48);
    rest.remove_prefix(end - rest.data());
    return value;
  }

  std::string_view text, rest;
};
} // namespace

/// Leaves `bytes` at the array's data.
static Header readHeader(std::span<const uint8_t> &bytes) {
  std::string_view file(reinterpret_cast<const char *>(bytes.data()),
                        bytes.size());
  if (!file.starts_with(kMagic))
    fail(file.empty()             ? "is empty"
         : file.starts_with("PK") ? "is an .npz archive; save each array with "
                                    "np.save"
                                  : "is not an .npy file");
  if (file.size() < 12)
    fail("is truncated: it ends within its header");
  if (bytes[6] < 1 || bytes[6] > 3)
    fail("has the unknown .npy version ", int(bytes[6]));
  int lengthBytes = bytes[6] == 1 ? 2 : 4;
  size_t begin = 8 + lengthBytes;
  size_t length = loadCode(&bytes[8], 0, lengthBytes);
  if (file.size() < begin + length)
    fail("is truncated: it ends within its header");
  bytes = bytes.subspan(begin + length);
  return HeaderParser(file.substr(begin, length)).parse();
}

static void checkType(const Header &header, ElementType type) {
  // ml_dtypes arrays are saved as untyped bytes, and E5M2 as a 1-byte float.
  char mlDtypesKind = type == ElementType::E5M2 ? 'f' : 'V';
  bool isKnownKind =
      header.kind == getKind(type) ||
      (!isNative(type) && header.kind == mlDtypesKind) ||
      (getInfo(type).kind == ElementInfo::Kind::Signed && header.kind == 'i');
  if (isKnownKind && header.itemBytes == getStorageBytes(type))
    return;
  std::string wanted = getNumpyName(getKind(type), getStorageBytes(type));
  if (!isNative(type))
    wanted += " codes of " + std::string(getName(type));
  fail("has element type ", getNumpyName(header.kind, header.itemBytes),
       ", but must hold ", wanted);
}

static void checkNarrowCodes(HostTensor &tensor, bool isSigned) {
  int bits = getBitWidth(tensor.type);
  int lowest = isSigned ? -(1 << bits) / 2 : 0;
  for (uint8_t &code : tensor.data) {
    int value = isSigned ? int8_t(code) : code;
    if (value < lowest || value >= lowest + (1 << bits))
      fail("holds ", value, " at element ", &code - tensor.data.data(),
           ", which is no ", getName(tensor.type),
           " code; store one code per element, in the low ", bits, " bits");
    code &= (1 << bits) - 1;
  }
}

static std::vector<uint8_t> fromFortranOrder(const HostTensor &tensor) {
  std::vector<uint8_t> data(tensor.data.size());
  int bytes = getStorageBytes(tensor.type);
  int64_t count = std::ssize(data) / bytes;
  for (int64_t source = 0; source < count; ++source) {
    int64_t target = 0, rest = source;
    for (int64_t size : tensor.shape) {
      target = target * size + rest % size;
      rest /= size;
    }
    storeCode(data.data(), target, bytes,
              loadCode(tensor.data.data(), source, bytes));
  }
  return data;
}

HostTensor scaleloom::parseNpy(std::span<const uint8_t> bytes,
                               const TensorSpec &spec, ShapeChecker &shapes) {
  Header header = readHeader(bytes);
  checkType(header, spec.type);
  shapes.check(spec.shape, header.shape);
  int64_t size = TensorSpec{spec.type, header.shape}.getBytes(0);
  if (std::ssize(bytes) != size)
    fail(std::ssize(bytes) < size ? "is truncated" : "is too long",
         ": its shape needs ", size, " bytes of data, and it has ",
         bytes.size());

  HostTensor tensor = {spec.type, header.shape, {bytes.begin(), bytes.end()}};
  if (header.byteOrder == '>')
    for (auto item = tensor.data.begin(); item != tensor.data.end();
         item += header.itemBytes)
      std::reverse(item, item + header.itemBytes);
  if (header.isFortranOrder)
    tensor.data = fromFortranOrder(tensor);
  if (getBitWidth(spec.type) < 8)
    checkNarrowCodes(tensor, header.kind == 'i');
  return tensor;
}

std::vector<double> scaleloom::readFloats(const std::string &path,
                                          std::vector<int64_t> &shape) {
  std::vector<uint8_t> file = readFile(path);
  try {
    std::span<const uint8_t> bytes = file;
    Header header = readHeader(bytes);
    checkLimits(shape = header.shape);
    using enum ElementType;
    ElementType type = header.itemBytes == 8   ? F64
                       : header.itemBytes != 2 ? F32
                       : header.kind == 'f'    ? F16
                                               : BF16;
    ShapeChecker shapes(0);
    HostTensor tensor = parseNpy(file, {type, shape}, shapes);
    std::vector<double> values(tensor.data.size() / getStorageBytes(type));
    for (int64_t at = 0; at < std::ssize(values); ++at)
      values[at] =
          decode(type, loadCode(tensor.data.data(), at, getStorageBytes(type)));
    return values;
  } catch (const Error &error) {
    fail("'", path, "' ", error.what());
  }
}

std::vector<uint8_t> scaleloom::getNpyHeader(ElementType type,
                                             std::span<const int64_t> shape) {
  int itemBytes = getStorageBytes(type);
  std::string text = std::string("{'descr': '") + (itemBytes == 1 ? '|' : '<') +
                     getKind(type) + std::to_string(itemBytes) +
                     "', 'fortran_order': False, 'shape': (";
  for (int64_t size : shape)
    text += std::to_string(size) + ", ";
  text += "), }";
  // The data starts on a multiple of 64 bytes.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ');
  text += '\n';

  std::string header = std::string(kMagic) + '\1' + '\0' + char(text.size()) +
                       char(text.size() >> 8) + text;
  return {header.begin(), header.end()};
}

std::vector<uint8_t> scaleloom::serializeNpy(const HostTensor &tensor) {
  std::vector<uint8_t> bytes = getNpyHeader(tensor.type, tensor.shape);
  const size_t headerBytes = bytes.size();
  bytes.insert(bytes.end(), tensor.data.begin(), tensor.data.end());
  if (int bits = getBitWidth(tensor.type); bits < 8)
    for (uint8_t &code : std::span(bytes).subspan(headerBytes))
      code &= (1 << bits) - 1;
  return bytes;
}

std::vector<HostTensor> CallFiles::read(std::span<const TensorSpec> arguments,
                                        size_t numResults,
                                        ShapeChecker &shapes) const {
  if (inputs.size() != arguments.size())
    fail(inputs.size() < arguments.size() ? "missing input" : "too many inputs",
         ": the function takes ", arguments.size(), " arguments, but ",
         inputs.size(), " were given; pass one --input for each, in order");
  if (!outputs.empty() && outputs.size() != numResults)
    fail("the function has ", numResults, " results, but ", outputs.size(),
         " outputs were given; pass one --output for each, in order");

  std::vector<HostTensor> tensors;
  for (size_t index = 0; index < inputs.size(); ++index) {
    std::vector<uint8_t> bytes = readFile(inputs[index]);
    try {
      tensors.push_back(parseNpy(bytes, arguments[index], shapes));
    } catch (const Error &error) {
      fail("input ", index, ", '", inputs[index], "', ", error.what());
    }
  }
  return tensors;
}

void CallFiles::write(std::span<const HostTensor> results) const {
  OutputFiles files;
  for (size_t index = 0; index < outputs.size(); ++index)
    files.add(outputs[index], serializeNpy(results[index]));
  files.commit();
}
