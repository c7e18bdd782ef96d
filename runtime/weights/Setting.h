//===- Setting.h - One value of a model's config ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_SETTING_H
#define SCALELOOM_RUNTIME_WEIGHTS_SETTING_H

#include "weights/Checkpoint.h"

namespace scaleloom {

/// The keys under which config.json or GGUF's metadata may have a setting, and
/// its default. Two configs that differ only in which synonym they use, or in
/// stating the default, therefore read the same.
struct Setting {
  /// As `toString` writes it: "a.b|c=default", or "c?=default" if `keepsNull`.
  static Setting parse(std::string_view text);
  std::string toString() const;

  /// The first of `paths` that has a value, or else the last.
  const std::string &findPath(const Checkpoint &checkpoint) const;
  const Json &read(const Checkpoint &checkpoint) const;
  /// The value, with every number as the shortest text of a float.
  std::string spell(const Checkpoint &checkpoint) const;

  /// In config.json, a dot leads to a member of an object.
  std::vector<std::string> paths;
  Json otherwise;
  /// Whether null is a value. If not, it stands for an absent key.
  bool keepsNull = false;
};

/// Null if there is no such key.
const Json *findInConfig(const Checkpoint &checkpoint, std::string_view path);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_SETTING_H
