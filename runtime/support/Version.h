//===- Version.h - Version numbers in messages ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_VERSION_H
#define SCALELOOM_RUNTIME_SUPPORT_VERSION_H

#include <string>

namespace scaleloom {

/// "9.13" for 91300 and "9.13.1" for 91301. Before 9, the major counts 1000.
inline std::string formatCudnnVersion(int64_t version) {
  int64_t unit = version < 10000 ? 1000 : 10000;
  return std::to_string(version / unit) + "." +
         std::to_string(version % unit / 100) +
         (version % 100 ? "." + std::to_string(version % 100) : "");
}

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_VERSION_H
