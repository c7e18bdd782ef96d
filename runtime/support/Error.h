//===- Error.h - Failures in code that does not use LLVM ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The runtime and the tools throw. Nothing is thrown through LLVM or past the
// C API.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_ERROR_H
#define SCALELOOM_RUNTIME_SUPPORT_ERROR_H

#include <sstream>
#include <stdexcept>

namespace scaleloom {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts> [[noreturn]] void fail(const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_ERROR_H
