//===- SafetensorsWriter.h - Writing a checkpoint ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_SAFETENSORSWRITER_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_SAFETENSORSWRITER_H

#include "support/File.h"
#include "weights/Checkpoint.h"

namespace scaleloom {

/// Declare every tensor, `begin`, write them in any order, and `commit`.
/// Nothing has its final name until then.
class SafetensorsWriter {
public:
  /// A `path` that ends with .safetensors is one file. Any other is a new
  /// folder, which also gets `config` and the source's tokenizer. Throws if
  /// that would overwrite the source or a folder with files in it.
  SafetensorsWriter(const std::string &path, const Checkpoint &source,
                    Json config);
  SafetensorsWriter(const SafetensorsWriter &) = delete;
  SafetensorsWriter &operator=(const SafetensorsWriter &) = delete;
  ~SafetensorsWriter();

  void declare(const std::string &name, ElementType type,
               std::vector<int64_t> shape);
  /// As U8, of a shape that stays within the limits.
  void declareBytes(const std::string &name, int64_t size);
  void begin(Json metadata);
  void write(const std::string &name, std::span<const uint8_t> bytes,
             int64_t offset = 0);

  /// For a weight with no scales.
  void declareDense(const Weight &weight);
  void writeDense(const Weight &weight);

  void commit();

  /// Of the tensors that have been declared.
  int64_t getDataBytes() const;

private:
  struct Entry {
    ElementType type;
    std::vector<int64_t> shape;
    int64_t offset = 0, size = 0;
  };

  void writeSideFiles() const;

  const Checkpoint &source;
  Json config;
  /// Empty if the output is one file.
  std::string folder, temporaryFolder;
  std::optional<OutputFile> file;
  std::map<std::string, Entry> entries;
  int64_t dataStart = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_SAFETENSORSWRITER_H
