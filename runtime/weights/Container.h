//===- Container.h - The arrays in safetensors and GGUF files ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_CONTAINER_H
#define SCALELOOM_RUNTIME_WEIGHTS_CONTAINER_H

#include "scaleloom/Layout/ElementType.h"
#include "weights/Bytes.h"
#include "weights/Json.h"

#include <map>

namespace scaleloom {

inline constexpr int64_t kMaxTensors = 1 << 20;
/// The key under which config.json may name the weights' file or index.
inline constexpr const char *kEntryKey = "transformers_weights";

/// One array, before any convention gives it a meaning.
struct RawTensor {
  /// As in "U8 [136, 80]".
  std::string describe() const;
  int64_t getNumElements() const;

  std::string name;
  std::shared_ptr<const std::string> file;
  /// In the container's spelling.
  std::string typeName;
  /// Nothing for ggml's blocks, and for a type that we cannot read.
  std::optional<ElementType> type;
  std::optional<uint32_t> ggmlType;
  /// Slowest dimension first.
  std::vector<int64_t> shape;
  Bytes bytes;
};

/// The files of one checkpoint. Opening them reads only their headers.
struct Container {
  /// A file, an index, a folder of either, or a Hugging Face cache folder.
  /// Throws an Error that names the file, and the tensor if there is one.
  static Container open(const std::string &path);

  const RawTensor *find(const std::string &name) const;
  /// Throws if the name is taken.
  void add(RawTensor tensor);

  std::map<std::string, RawTensor> tensors;
  /// safetensors' strings, or GGUF's values.
  Json metadata = Json::object();
  bool isGguf = false;
  std::vector<std::string> files;
  /// The file or the index that it starts from.
  std::string entry;
  /// Where its config and tokenizer are. Empty for a file that stands alone.
  std::string folder;
  /// If a folder was opened and has a LoRA or other adapter, one of its files.
  std::string adapter;
};

/// Each adds one file's tensors. An Error's text is to follow the file's name.
void readSafetensors(const Bytes &bytes, const std::string &path,
                     Container &container);
void readGguf(const Bytes &bytes, const std::string &path,
              Container &container);

/// Empty for a type that safetensors has no name for.
std::string_view getSafetensorsName(ElementType type);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_CONTAINER_H
