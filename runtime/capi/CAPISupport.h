//===- CAPISupport.h - What the functions of the C API share --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CAPI_CAPISUPPORT_H
#define SCALELOOM_RUNTIME_CAPI_CAPISUPPORT_H

#include "scaleloom/Runtime.h"
#include "support/Error.h"
#include "support/ThreadPool.h"

#include <memory>
#include <span>

struct SlError {
  std::string message;
};
struct SlThreadPool {
  std::shared_ptr<scaleloom::ThreadPool> pool;
};

namespace scaleloom::capi {

/// A static error, since reporting this one must not allocate.
inline SlError *getOutOfMemory() {
  static SlError error{"out of memory"};
  return &error;
}

/// Turns whatever `body` throws into an error.
template <typename Body> SlError *guard(Body body) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &error) {
      return new SlError{error.what()};
    }
  } catch (...) {
    return getOutOfMemory();
  }
}

template <typename T> T &require(T *pointer, const char *name) {
  if (!pointer)
    fail("'", name, "' is null");
  return *pointer;
}

/// Clears the caller's handle, so that it can be destroyed after an error too.
template <typename T> T *&reset(T **handle, const char *name) {
  return require(handle, name) = nullptr;
}

template <typename T>
std::span<const T> toSpan(const T *data, size_t size, const char *name) {
  return {size ? &require(data, name) : nullptr, size};
}

/// Checks a struct whose `size` member holds the caller's idea of its sizeof.
template <typename T>
const T &requireSized(const T *pointer, const char *name,
                      const char *typeName) {
  if (require(pointer, name).size != sizeof(T))
    fail("'", name, "->size' must be sizeof(", typeName, "), ", sizeof(T));
  return *pointer;
}

} // namespace scaleloom::capi

#endif // SCALELOOM_RUNTIME_CAPI_CAPISUPPORT_H
