//===- Driver.h - Reading and compiling a source file ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_DRIVER_H
#define SCALELOOM_PIPELINES_DRIVER_H

#include "scaleloom/Pipelines/Pipelines.h"
#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::sl {

/// Why MLIR's parser would crash on this source or be baffled by it, where that
/// is known.
std::optional<std::string> findTextFault(StringRef text);

/// Respells what people's files have and this MLIR's parser lacks: a byte order
/// mark, and a later MLIR's constants of i1. Lines and columns stay as they
/// are.
std::unique_ptr<llvm::MemoryBuffer>
normalizeText(std::unique_ptr<llvm::MemoryBuffer> source);

/// One module, with its context.
class Driver {
public:
  explicit Driver(raw_ostream &diagnosticStream = llvm::errs());

  /// Imports a checkpoint as a language model, and parses any other file.
  LogicalResult open(StringRef path, const PipelineOptions &options);

  /// StableHLO, pretty or generic, or our IR at any level. `-` is the standard
  /// input.
  LogicalResult parseFile(StringRef path);
  LogicalResult parse(std::unique_ptr<llvm::MemoryBuffer> buffer);

  /// Translates StableHLO and does nothing else, for the interpreter.
  LogicalResult import(const WeightSource &weights = {});
  /// Leaves routed IR. Kernel IR and plan IR stay as they are, but for their
  /// checkpoint, and must be for `options.target` unless that is empty.
  LogicalResult runPipeline(const PipelineOptions &options);

  ModuleOp getModule() const { return *module; }

  /// After `runPipeline`, these go on in turn with a copy of the module, so
  /// that a Report can still read the original.
  LogicalResult lowerToKernels(const Target &target);
  LogicalResult lowerToPlan();
  ModuleOp getLoweredModule() const { return *lowered; }

  /// Starts each diagnostic that has no place in a source file.
  std::string toolName;
  /// Is called on each pass manager before it runs, as to print its IR.
  std::function<LogicalResult(PassManager &)> instrument;
  /// If it is set, each stage and its passes are timed under it.
  TimingScope *timing = nullptr;

  /// Those of the module's checkpoint, which no output may overwrite.
  std::vector<std::string> getWeightFiles();

private:
  LogicalResult run(StringRef stage, ModuleOp root,
                    function_ref<void(OpPassManager &)> build);
  LogicalResult resume(const PipelineOptions &options);

  MLIRContext context;
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics;
  OwningOpRef<ModuleOp> module, lowered;
};

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_DRIVER_H
