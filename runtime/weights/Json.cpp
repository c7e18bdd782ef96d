//===- Json.cpp - JSON from files that nobody has checked -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Json.h"
#include "support/Error.h"
#include "weights/Bytes.h"

using namespace scaleloom;

namespace {
using Take = std::function<void(const std::string &, Json &)>;

/// Builds the document, within the limits. The library's own callback would
/// take time that is quadratic in the number of members.
class Builder : public nlohmann::json_sax<Json> {
public:
  explicit Builder(const Take &take) : take(take) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string &) override {
    return add(value);
  }
  bool string(std::string &value) override { return add(std::move(value)); }
  bool binary(Json::binary_t &) override { return false; }
  bool start_object(size_t) override { return open(Json::object()); }
  bool start_array(size_t) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string &name) override {
    if (stack.back().value.contains(name) && take)
      fail("names '", name, "' twice");
    stack.back().key = std::move(name);
    return true;
  }

  bool parse_error(size_t, const std::string &,
                   const Json::exception &error) override {
    std::string_view what = error.what();
    fail("is not valid UTF-8 JSON: ", what.substr(what.find(']') + 2, 200));
  }

  Json root;

private:
  struct Frame {
    Json value;
    int64_t valuesBefore;
    std::string key = {};
  };

  bool add(Json value) {
    if (++numValues > kMaxValues)
      fail("holds more than the limit of ", kMaxValues, " JSON values");
    if (stack.empty())
      root = std::move(value);
    else if (stack.back().value.is_array())
      stack.back().value.push_back(std::move(value));
    else
      stack.back().value[stack.back().key] = std::move(value);
    return true;
  }

  bool open(Json value) {
    if (stack.size() == kMaxNesting)
      fail("is nested deeper than the limit of ", kMaxNesting);
    stack.push_back({std::move(value), numValues});
    return true;
  }

  bool close() {
    Frame frame = std::move(stack.back());
    stack.pop_back();
    if (!take || stack.size() != 1 || !stack[0].value.is_object() ||
        !frame.value.is_object())
      return add(std::move(frame.value));
    take(stack[0].key, frame.value);
    numValues = frame.valuesBefore;
    return true;
  }

  const Take &take;
  std::vector<Frame> stack;
  int64_t numValues = 0;
};
} // namespace

Json scaleloom::parseJsonObject(std::string_view text, const Take &take) {
  if (std::ssize(text) > kMaxHeaderBytes)
    fail("is larger than the limit of ", kMaxHeaderBytes, " bytes");
  if (text.starts_with("version https://git-lfs"))
    fail("is a Git LFS pointer, and not the file itself; run 'git lfs pull'");
  Builder builder(take);
  Json::sax_parse(text, &builder);
  if (!builder.root.is_object())
    fail("does not hold a JSON object");
  return std::move(builder.root);
}

Json scaleloom::readJsonFile(const std::string &path) {
  const Bytes bytes = Bytes::mapFile(path).withBuffer();
  const int64_t size = std::min(bytes.size(), kMaxHeaderBytes + 1);
  const auto *text = reinterpret_cast<const char *>(bytes.read(0, size));
  try {
    return parseJsonObject({text, size_t(size)});
  } catch (const Error &error) {
    fail("'", path, "' ", error.what());
  }
}

const Json &scaleloom::lookup(const Json &object, std::string_view key) {
  static const Json null;
  auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string scaleloom::toText(const Json &value) {
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<int64_t> scaleloom::toInteger(const Json &value) {
  if (!value.is_number_integer() ||
      (value.is_number_unsigned() && value > INT64_MAX))
    return std::nullopt;
  return value.get<int64_t>();
}

std::string scaleloom::dump(const Json &value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false,
                    Json::error_handler_t::replace);
}
