//===- SharedLibrary.h - A library that is opened at run time ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_SHAREDLIBRARY_H
#define SCALELOOM_RUNTIME_SUPPORT_SHAREDLIBRARY_H

#include "support/Error.h"

#include <dlfcn.h>
#include <optional>

namespace scaleloom {

/// A file that is installed with us: beside the program or the library that
/// holds this code, in `lib` there, or in `../lib` beside the program.
std::optional<std::string> findOwnFile(const std::string &name);

/// A library that is opened with dlopen. We never close it, because GPU
/// libraries keep threads and exit handlers.
class SharedLibrary {
public:
  explicit SharedLibrary(const std::string &name)
      : name(name), handle(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)),
        error(handle ? "" : dlerror()) {}

  /// Opens one of our own modules, by `findOwnFile` or else from the loader's
  /// path.
  static SharedLibrary openModule(const std::string &name);

  explicit operator bool() const { return handle; }
  const std::string &getError() const { return error; }

  /// Throws if the symbol is missing.
  template <typename Function>
  void load(Function *&function, const char *symbol) const {
    function = reinterpret_cast<Function *>(dlsym(handle, symbol));
    if (!function)
      fail(name, " is too old: it lacks ", symbol);
  }

private:
  std::string name;
  void *handle;
  std::string error;
};

} // namespace scaleloom

/// The name of a function after its header's macros, such as cuMemAlloc_v2.
#define SL_SYMBOL_NAME(function) SL_QUOTE(function)
#define SL_QUOTE(text) #text

#endif // SCALELOOM_RUNTIME_SUPPORT_SHAREDLIBRARY_H
