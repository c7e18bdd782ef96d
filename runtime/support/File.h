//===- File.h - Reading files, and writing them whole or not at all -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_FILE_H
#define SCALELOOM_RUNTIME_SUPPORT_FILE_H

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace scaleloom {

std::vector<uint8_t> readFile(const std::string &path);

/// Returns false, with errno set, unless every byte was written.
bool writeAll(int descriptor, std::span<const uint8_t> bytes);

/// Throws if an output would overwrite an input or another output.
void checkDistinctFiles(std::span<const std::string> inputs,
                        std::span<const std::string> outputs);

/// Files that take their names together, once all have been written.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// A device, a pipe and `-`, the standard output, are written at once.
  void add(const std::string &path, std::span<const uint8_t> bytes);
  void add(const std::string &path, std::string_view text) {
    add(path, {reinterpret_cast<const uint8_t *>(text.data()), text.size()});
  }
  void commit();

private:
  struct Pending {
    std::string temporary, path;
  };
  std::vector<Pending> pending;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_FILE_H
