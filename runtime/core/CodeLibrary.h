//===- CodeLibrary.h - A plan's generated code, loaded --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_CODELIBRARY_H
#define SCALELOOM_RUNTIME_CORE_CODELIBRARY_H

#include "abi/PlanFile.h"
#include "abi/Tile.h"

namespace scaleloom {

/// Hands the plan's shared object to the system's loader, without a file.
class CodeLibrary {
public:
  /// Throws if this processor cannot run the code.
  explicit CodeLibrary(const plan::PlanT &plan);
  CodeLibrary(const CodeLibrary &) = delete;
  CodeLibrary &operator=(const CodeLibrary &) = delete;
  ~CodeLibrary();

  plan::TileFunction lookup(const std::string &symbol) const;

private:
  int descriptor = -1;
  void *handle = nullptr;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_CODELIBRARY_H
