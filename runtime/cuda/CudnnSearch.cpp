//===- CudnnSearch.cpp - Finding cuDNN ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/CudnnSearch.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <vector>

using namespace scaleloom;
namespace fs = std::filesystem;

using Folders = std::vector<fs::path>;

namespace {
struct AddedFolders {
  static AddedFolders &get() {
    static AddedFolders added;
    return added;
  }

  std::mutex mutex;
  Folders folders;
};
} // namespace

void cuda::addCudnnFolder(std::string folder) {
  AddedFolders &added = AddedFolders::get();
  const fs::path path = fs::absolute(std::move(folder));
  std::scoped_lock lock(added.mutex);
  if (std::ranges::count(added.folders, path) == 0)
    added.folders.push_back(path);
}

/// The folders in a colon-separated variable. Relative ones are skipped, so
/// that the working directory never decides which library is loaded.
static Folders readFolders(const char *variable) {
  const char *value = secure_getenv(variable);
  std::istringstream text(value ? value : "");
  Folders folders;
  for (std::string folder; std::getline(text, folder, ':');)
    if (folder.starts_with('/'))
      folders.emplace_back(folder);
  return folders;
}

/// The folders in which pip may have installed packages: for this program, and
/// for each Python that the environment names.
static Folders listPackageFolders() {
  std::error_code error;
  Folders prefixes = {fs::read_symlink("/proc/self/exe", error).parent_path() /
                      ".."};
  for (auto [variable, prefix] :
       {std::pair("VIRTUAL_ENV", "."), std::pair("CONDA_PREFIX", "."),
        std::pair("HOME", ".local"), std::pair("PATH", "..")})
    for (const fs::path &folder : readFolders(variable))
      prefixes.push_back(folder / prefix);

  Folders folders = readFolders("PYTHONPATH");
  for (const fs::path &prefix : prefixes)
    for (const fs::path &python : fs::directory_iterator(prefix / "lib", error))
      if (python.is_absolute() &&
          python.filename().string().starts_with("python3"))
        for (const char *packages : {"site-packages", "dist-packages"})
          folders.push_back(python / packages);
  return folders;
}

SharedLibrary cuda::findCudnn() {
  constexpr const char *name = "libcudnn.so.9";
  if (dlopen(name, RTLD_NOW | RTLD_NOLOAD))
    return SharedLibrary(name);

  Folders folders = readFolders("LD_LIBRARY_PATH");
  {
    AddedFolders &added = AddedFolders::get();
    std::scoped_lock lock(added.mutex);
    folders.insert(folders.end(), added.folders.begin(), added.folders.end());
  }
  for (const fs::path &packages : listPackageFolders())
    folders.push_back(packages / "nvidia/cudnn/lib");
  for (const fs::path &folder : folders)
    if (SharedLibrary library(folder / name); library)
      return library;
  return SharedLibrary(name);
}
