//===- File.cpp - Reading files, and writing them whole or not at all -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/File.h"
#include "support/Error.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <memory>
#include <unistd.h>
#include <utility>

using namespace scaleloom;
namespace fs = std::filesystem;

[[noreturn]] static void failOn(const char *verb, const std::string &path) {
  fail("cannot ", verb, " '", path, "': ", std::strerror(errno));
}

std::vector<uint8_t> scaleloom::readFile(const std::string &path) {
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rbe"),
                                              std::fclose);
  if (!file)
    failOn("read", path);
  // A pipe has no size; a file's is read in one go.
  std::error_code noSize;
  uintmax_t expected = fs::file_size(path, noSize);
  std::vector<uint8_t> bytes(noSize ? 1 << 16 : expected + 1);
  size_t size = 0;
  while ((size += std::fread(&bytes[size], 1, bytes.size() - size,
                             file.get())) == bytes.size())
    bytes.resize(2 * size);
  if (std::ferror(file.get()))
    failOn("read", path);
  bytes.resize(size);
  return bytes;
}

bool scaleloom::writeAll(int descriptor, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      return false;
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
  return true;
}

static bool isStream(const std::string &path) {
  std::error_code missing;
  fs::file_status status = fs::status(path, missing);
  return path == "-" || (fs::exists(status) && !fs::is_regular_file(status));
}

/// Follows symbolic links, so that a rename replaces the file and not a link.
static std::string resolve(const std::string &path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved.string();
}

std::string scaleloom::getFolder(const std::string &path) {
  return fs::path(resolve(isStream(path) ? "-" : path)).parent_path();
}

void scaleloom::checkDistinctFiles(std::span<const std::string> inputs,
                                   std::span<const std::string> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::string &output = outputs[index];
    if (isStream(output))
      continue;
    for (const std::string &input : inputs)
      if (resolve(input) == resolve(output))
        fail("the output '", output, "' would overwrite an input");
    for (const std::string &earlier : outputs.first(index))
      if (resolve(earlier) == resolve(output))
        fail("'", output, "' is given as two outputs");
  }
}

Uninterrupted::Uninterrupted() : previous() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &previous);
}

Uninterrupted::~Uninterrupted() {
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

static std::string getTemporaryName(const std::string &path) {
  return path + "." + std::to_string(getpid()) + ".tmp";
}

OutputFile::OutputFile(const std::string &given) : path(given) {
  if (isStream(path)) {
    descriptor = path == "-" ? dup(STDOUT_FILENO)
                             : open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    path = resolve(path);
    // Naming it takes /proc.
    if (access("/proc/self/fd", F_OK) == 0)
      descriptor = open(fs::path(path).parent_path().c_str(),
                        O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    isUnnamed = descriptor >= 0;
    if (!isUnnamed) {
      temporary = getTemporaryName(path);
      descriptor = open(temporary.c_str(),
                        O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    }
  }
  if (descriptor < 0)
    failOn("write", given);
}

OutputFile::~OutputFile() {
  if (descriptor >= 0)
    ::close(descriptor);
  if (!temporary.empty())
    unlink(temporary.c_str());
}

void OutputFile::append(std::span<const uint8_t> bytes) {
  if (!writeAll(descriptor, bytes))
    failOn("write", path);
}

void OutputFile::writeAt(int64_t offset, std::span<const uint8_t> bytes) {
  if (lseek(descriptor, offset, SEEK_SET) < 0)
    failOn("write", path);
  append(bytes);
}

void OutputFile::flush() {
  // A network file system reports a full disk when a descriptor is closed.
  if (::close(dup(descriptor)) != 0)
    failOn("write", path);
}

void OutputFile::commitAs(const std::string &name) {
  flush();
  const Uninterrupted guard;
  if (isUnnamed) {
    // A link cannot replace a file, and a rename can.
    temporary = getTemporaryName(name);
    unlink(temporary.c_str());
    if (linkat(AT_FDCWD,
               ("/proc/self/fd/" + std::to_string(descriptor)).c_str(),
               AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
      failOn("write", name);
  }
  if (!temporary.empty() && rename(temporary.c_str(), name.c_str()) != 0)
    failOn("write", name);
  temporary.clear();
}

void OutputFiles::add(const std::string &path, std::span<const uint8_t> bytes) {
  files.emplace_back(path).append(bytes);
  files.back().flush();
}

void OutputFiles::commit() {
  const Uninterrupted guard;
  for (OutputFile &file : files)
    file.commit();
}
