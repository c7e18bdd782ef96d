//===- SharedLibrary.cpp - A library that is opened at run time -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/SharedLibrary.h"

#include <filesystem>
#include <link.h>

using namespace scaleloom;

/// The shared library that this code was linked into; empty for a program.
static std::filesystem::path getOwnLibrary() {
  static const char marker = 0;
  Dl_info info = {};
  link_map *map = nullptr;
  // For a program, `info` has argv[0], which need not be a path.
  if (!dladdr1(&marker, &info, reinterpret_cast<void **>(&map),
               RTLD_DL_LINKMAP))
    return {};
  return map->l_name;
}

std::optional<std::string> scaleloom::findOwnFile(const std::string &name) {
  std::error_code error;
  const std::filesystem::path library = getOwnLibrary();
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe", error);
  const std::filesystem::path beside =
      (library.empty() ? program : library).parent_path();
  for (const std::filesystem::path &folder :
       {beside, beside / "lib", program.parent_path().parent_path() / "lib"})
    // A relative path would depend on the working directory.
    if (folder.is_absolute() && std::filesystem::exists(folder / name, error))
      return folder / name;
  return std::nullopt;
}

SharedLibrary SharedLibrary::openModule(const std::string &name) {
  return SharedLibrary(findOwnFile(name).value_or(name));
}
