//===- File.h - Reading files, and writing them whole or not at all -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_FILE_H
#define SCALELOOM_RUNTIME_SUPPORT_FILE_H

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <list>
#include <span>
#include <string>
#include <vector>

namespace scaleloom {

std::vector<uint8_t> readFile(const std::string &path);

/// The absolute path of the folder that a file is in, or will be.
std::string getFolder(const std::string &path);

/// Returns false, with errno set, unless every byte was written.
bool writeAll(int descriptor, std::span<const uint8_t> bytes);

/// Throws if an output would overwrite an input or another output.
void checkDistinctFiles(std::span<const std::string> inputs,
                        std::span<const std::string> outputs);

/// Whether both outputs lead to one file or pipe that is there already.
bool isSameOutput(const std::string &first, const std::string &second);

/// Where a tool prints: the standard output, or the standard error if one of
/// `outputs` goes there.
FILE *getPrintStream(std::span<const std::string> outputs);

/// Throws if anything that was printed to the standard output could not be
/// written.
void flushStandardOutput();

/// Gives `to` the mode of `from`, if that is there, and as far as it is allowed
/// its owner, group and access list.
void copyPermissions(const std::string &from, const std::string &to);

/// Holds back signals while it lives, so that a few renames happen together.
class Uninterrupted {
public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted &) = delete;
  Uninterrupted &operator=(const Uninterrupted &) = delete;
  ~Uninterrupted();

private:
  sigset_t previous;
};

/// A file that has no name until `commit`, so that even a killed process leaves
/// nothing behind. On a file system without O_TMPFILE it has a temporary name
/// instead. It keeps the permissions of a file that it replaces. A device, a
/// pipe, an open descriptor such as /dev/stdout, and `-`, the standard output,
/// are written in place.
class OutputFile {
public:
  explicit OutputFile(const std::string &path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void append(std::span<const uint8_t> bytes);
  void writeAt(int64_t offset, std::span<const uint8_t> bytes);
  /// Reports any error that was held back. `commit` does it too.
  void flush();
  void commit() { commitAs(path); }
  /// Commits under another name, which must be on the same file system.
  void commitAs(const std::string &name);

private:
  std::string path, temporary;
  int descriptor = -1;
  bool isUnnamed = false;
};

/// Files that take their names together, once all have been written.
class OutputFiles {
public:
  void add(const std::string &path, std::span<const uint8_t> bytes);
  void add(const std::string &path, std::string_view text) {
    add(path, {reinterpret_cast<const uint8_t *>(text.data()), text.size()});
  }
  void commit();

private:
  std::list<OutputFile> files;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_FILE_H
