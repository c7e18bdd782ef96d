//===- Driver.h - Reading and compiling a source file ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_DRIVER_H
#define SCALELOOM_PIPELINES_DRIVER_H

#include "scaleloom/Pipelines/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::sl {

/// Why MLIR's parser would crash on this source, where that is known.
std::optional<std::string> findTextFault(StringRef text);

/// One module, with its context.
class Driver {
public:
  explicit Driver(raw_ostream &diagnosticStream = llvm::errs());

  /// Imports a checkpoint as a language model, and parses any other file.
  LogicalResult open(StringRef path, const PipelineOptions &options);

  /// StableHLO, pretty or generic, or sl IR. `-` is the standard input.
  LogicalResult parseFile(StringRef path);
  LogicalResult parse(std::unique_ptr<llvm::MemoryBuffer> buffer);

  /// Translates StableHLO and does nothing else, for the interpreter.
  LogicalResult import(const WeightSource &weights = {});
  LogicalResult runPipeline(const PipelineOptions &options);

  ModuleOp getModule() const { return *module; }

  /// Those of the module's checkpoint, which no output may overwrite.
  std::vector<std::string> getWeightFiles();

private:
  MLIRContext context;
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics;
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_DRIVER_H
