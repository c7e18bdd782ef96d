//===- TileLibrary.h - The generated functions of a plan --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_TILELIBRARY_H
#define SCALELOOM_LIB_CODEGEN_TILELIBRARY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// Equal ops share a function, so a model's layers are compiled once.
class TileLibrary {
public:
  explicit TileLibrary(MLIRContext *context)
      : module(ModuleOp::create(UnknownLoc::get(context))) {}

  /// The symbol of a plan::TileFunction for a glue op, or for a dot's epilogue.
  FailureOr<std::string> add(Operation *op);

  bool empty() const { return functions.empty(); }
  ModuleOp getModule() const { return *module; }

private:
  OwningOpRef<ModuleOp> module;
  /// Each body, and the symbol of its entry.
  SmallVector<std::pair<func::FuncOp, std::string>> functions;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_TILELIBRARY_H
