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
#include <optional>
#include <sys/stat.h>
#include <sys/xattr.h>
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

/// The open descriptor that `given` names. Opening such a name afresh would
/// lose the descriptor's position, and that it appends.
static std::optional<int> findDescriptor(const std::string &given) {
  constexpr int maxLinks = 40;
  if (given == "-")
    return STDOUT_FILENO;
  std::error_code error;
  const fs::path descriptors = fs::canonical("/proc/self/fd", error);
  fs::path path = fs::absolute(given, error);
  for (int link = 0; link < maxLinks && fs::is_symlink(path, error); ++link) {
    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (!error && folder == descriptors)
      return std::stoi(path.filename());
    path = folder / fs::read_symlink(path, error);
  }
  return std::nullopt;
}

static bool isSpecial(const std::string &path) {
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
  return fs::path(resolve(isSpecial(path) ? "-" : path)).parent_path();
}

void scaleloom::checkDistinctFiles(std::span<const std::string> inputs,
                                   std::span<const std::string> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const std::string &output = outputs[index];
    if (isSpecial(output))
      continue;
    for (const std::string &input : inputs)
      if (resolve(input) == resolve(output))
        fail("the output '", output, "' would overwrite an input");
    for (const std::string &earlier : outputs.first(index))
      if (resolve(earlier) == resolve(output) &&
          !(findDescriptor(earlier) && findDescriptor(output)))
        fail("'", output, "' is given as two outputs");
  }
}

bool scaleloom::isSameOutput(const std::string &first,
                             const std::string &second) {
  auto identify = [](const std::string &path, struct stat &status) {
    return (path == "-" ? fstat(STDOUT_FILENO, &status)
                        : stat(path.c_str(), &status)) == 0 &&
           !S_ISCHR(status.st_mode);
  };
  struct stat a = {}, b = {};
  return identify(first, a) && identify(second, b) && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

FILE *scaleloom::getPrintStream(std::span<const std::string> outputs) {
  for (const std::string &output : outputs)
    if (isSameOutput(output, "-")) {
      if (isSameOutput(output, "/dev/stderr"))
        fail("the output '", output,
             "' would be mixed with what is printed; write it to a file");
      return stderr;
    }
  return stdout;
}

void scaleloom::flushStandardOutput() {
  if (std::fflush(stdout) != 0)
    fail("cannot write the standard output: ", std::strerror(errno));
  if (std::ferror(stdout))
    fail("cannot write the standard output");
}

void scaleloom::copyPermissions(const std::string &from,
                                const std::string &to) {
  struct stat status = {};
  if (stat(from.c_str(), &status) != 0)
    return;
  // Only root can give a file away, and some file systems have no modes.
  if (chown(to.c_str(), status.st_uid, status.st_gid) != 0 &&
      chown(to.c_str(), uid_t(-1), status.st_gid) != 0)
    status.st_mode &= ~mode_t(S_ISUID | S_ISGID);
  chmod(to.c_str(), status.st_mode & ALLPERMS);
  constexpr const char *key = "system.posix_acl_access";
  std::vector<char> list(1 << 16);
  if (ssize_t size = getxattr(from.c_str(), key, list.data(), list.size());
      size > 0)
    setxattr(to.c_str(), key, list.data(), size, 0);
}

static std::string getDescriptorPath(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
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
  if (std::optional<int> inherited = findDescriptor(path)) {
    descriptor = fcntl(*inherited, F_DUPFD_CLOEXEC, 0);
  } else if (isSpecial(path)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    path = resolve(path);
    // An O_TMPFILE can be given a name later only through /proc.
    if (access("/proc/self/fd", F_OK) == 0)
      descriptor = open(fs::path(path).parent_path().c_str(),
                        O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    isUnnamed = descriptor >= 0;
    if (!isUnnamed) {
      temporary = getTemporaryName(path);
      descriptor = open(temporary.c_str(),
                        O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    }
    if (descriptor >= 0)
      copyPermissions(path,
                      isUnnamed ? getDescriptorPath(descriptor) : temporary);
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
  if (fcntl(descriptor, F_GETFL) & O_APPEND)
    fail("cannot write '", path, "': it is open only for appending");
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
    // linkat cannot replace a file, so link under a temporary name and then
    // rename.
    temporary = getTemporaryName(name);
    unlink(temporary.c_str());
    if (linkat(AT_FDCWD, getDescriptorPath(descriptor).c_str(), AT_FDCWD,
               temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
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
