//===- TileLibrary.h - The generated functions of a plan --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_TILELIBRARY_H
#define SCALELOOM_LIB_CODEGEN_TILELIBRARY_H

#include "scaleloom/Dialect/Kernel/Utils/Loops.h"

namespace mlir::sl {

/// Collects the CPU functions that a plan needs generated. Equal steps share a
/// function, so a model's layers are compiled once.
class TileLibrary {
public:
  explicit TileLibrary(MLIRContext *context)
      : module(ModuleOp::create(UnknownLoc::get(context))) {}

  /// The symbol of a plan::TileFunction for a loop or an epilogue. If
  /// `hasWholeRows`, no tile starts or ends inside a row.
  FailureOr<std::string> add(const kernel::ElementFunction &function,
                             bool hasWholeRows = false);

  bool empty() const { return functions.empty(); }
  ModuleOp getModule() const { return *module; }

private:
  FailureOr<std::string> generate(const kernel::ElementFunction &function,
                                  bool hasWholeRows);

  struct Request {
    kernel::ElementFunction function;
    bool hasWholeRows;
    std::string symbol;
  };

  /// What `add` has answered, by the outlined function.
  DenseMap<Operation *, SmallVector<Request, 0>> requests;
  OwningOpRef<ModuleOp> module;
  /// Each body, and the symbol of its entry.
  SmallVector<std::pair<func::FuncOp, std::string>> functions;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_TILELIBRARY_H
