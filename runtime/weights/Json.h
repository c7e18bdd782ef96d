//===- Json.h - JSON from files that nobody has checked ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_JSON_H
#define SCALELOOM_RUNTIME_WEIGHTS_JSON_H

#include <nlohmann/json.hpp>

#include <functional>
#include <optional>

namespace scaleloom {

using Json = nlohmann::json;

/// The largest header, config or index that is read.
inline constexpr int64_t kMaxHeaderBytes = 100'000'000;
inline constexpr int kMaxNesting = 64;
/// The most JSON values that are held in memory at one time.
inline constexpr int64_t kMaxValues = 1 << 22;

/// Parses an object, or throws an Error whose text is to follow the file's
/// name. With `take`, each member that is an object is passed to it and not
/// kept.
Json parseJsonObject(
    std::string_view text,
    const std::function<void(const std::string &, Json &)> &take = nullptr);

Json readJsonFile(const std::string &path);

/// A member, or a member of a member; null if there is none.
const Json &lookup(const Json &object, std::string_view key);
template <typename... Keys>
const Json &lookup(const Json &object, std::string_view key,
                   std::string_view next, Keys... rest) {
  return lookup(lookup(object, key), next, rest...);
}

/// Empty, or nothing, for a value of another type.
std::string toText(const Json &value);
std::optional<int64_t> toInteger(const Json &value);

/// Never throws: bytes that are not UTF-8 are replaced.
std::string dump(const Json &value, int indent = -1);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_JSON_H
