//===- Settings.h - A model's config, in either format ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_SETTINGS_H
#define SCALELOOM_LIB_MODELS_SETTINGS_H

#include "Names.h"
#include "weights/ConfigRecord.h"
#include "weights/Setting.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::sl::models {

using scaleloom::Json;

/// Reads config.json or GGUF's metadata, and records what it read. A value that
/// is missing or invalid throws an error that names its key.
class Settings {
public:
  explicit Settings(const scaleloom::Checkpoint &checkpoint);

  bool isGguf() const { return !checkpoint.gguf.is_null(); }
  /// The `model_type`, or GGUF's architecture.
  const std::string &getType() const { return type; }
  /// The synonyms that apply to this checkpoint.
  SmallVector<StringRef> getSpellings(Name name) const;

  /// What transformers assumes for keys that config.json lacks.
  void setDefaults(const Json &values) { defaults.update(values); }

  /// Like `get`, but does not record the key or count it as read.
  Json peek(Name key, const Json &otherwise = nullptr) const;
  Json get(Name key, const Json &otherwise = nullptr);
  /// If GGUF lists a count for each layer, this gives the current layer's.
  int64_t getCount(Name key, std::optional<int64_t> otherwise = {},
                   int64_t least = 1, int64_t most = scaleloom::kMaxExtent);
  /// 0 if it is null; only a key that is absent has its default.
  int64_t getCountOrNone(Name key);
  /// A positive number.
  double getNumber(Name key, std::optional<double> otherwise = {});
  /// 0 if it is absent or 0.
  double getNumberOrNone(Name key);
  bool getFlag(Name key, bool otherwise = false);

  /// Refuses any value other than `neutral`, which is also the default.
  void expect(Name key, const Json &neutral);
  /// Accepts any value, and does not record it.
  void ignore(Name key);
  /// Removes a key from the record, if the graph does not depend on it.
  void forget(Name key);
  bool wasRead(Name key) const;
  [[noreturn]] void refuse(Name key, const Twine &advice = "") const;
  /// Refuses any key that was not read: of the object `key` in config.json, or
  /// of the architecture in GGUF.
  void refuseUnread(StringRef key = "") const;

  const scaleloom::ConfigRecord &getRecord() const { return record; }

  /// The layer that is being built, or -1.
  int64_t layer = -1;

private:
  scaleloom::Setting locate(Name key, const Json &otherwise = nullptr) const;
  Json read(const scaleloom::Setting &setting);
  Json require(Name key, const Json &otherwise);

  const scaleloom::Checkpoint &checkpoint;
  std::string type, prefix;
  Json defaults = Json::object();
  llvm::StringSet<> seen;
  scaleloom::ConfigRecord record;
};

} // namespace mlir::sl::models

#endif // SCALELOOM_LIB_MODELS_SETTINGS_H
