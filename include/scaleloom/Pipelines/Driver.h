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

/// Looks for input that is known to crash MLIR's parser or to get a confusing
/// error from it. Returns a message that follows the file's name.
std::optional<std::string> findTextFault(StringRef text);

/// Rewrites two things that this MLIR's parser rejects: a byte order mark, and
/// i1 constants as later MLIR releases print them. Lines and columns stay as
/// they are.
std::unique_ptr<llvm::MemoryBuffer>
normalizeText(std::unique_ptr<llvm::MemoryBuffer> source);

/// Owns one module and its context, and takes it through the pipelines.
class Driver {
public:
  explicit Driver(raw_ostream &diagnosticStream = llvm::errs());

  /// Imports a checkpoint as a language model, and parses any other file.
  LogicalResult open(StringRef path, const PipelineOptions &options);

  /// Both parse StableHLO, pretty or generic, or our IR at any level. The path
  /// `-` is the standard input.
  LogicalResult parseFile(StringRef path);
  LogicalResult parse(std::unique_ptr<llvm::MemoryBuffer> buffer);

  /// Translates StableHLO and does nothing else, for the interpreter.
  LogicalResult import(const WeightSource &weights = {});
  /// Compiles the module to routed IR. If it is kernel IR or plan IR already,
  /// only its checkpoint may change, and its target must be `options.target`
  /// unless that is empty.
  LogicalResult runPipeline(const PipelineOptions &options);

  ModuleOp getModule() const { return *module; }

  /// Call these in order after `runPipeline`. They lower a copy of the module,
  /// so that a Report can still read the original.
  LogicalResult lowerToKernels(const Target &target);
  LogicalResult lowerToPlan();
  ModuleOp getLoweredModule() const { return *lowered; }

  /// The prefix of each diagnostic that has no source location.
  std::string toolName;
  /// Called on each pass manager before it runs, for example to enable IR
  /// printing.
  std::function<LogicalResult(PassManager &)> instrument;
  /// If it is set, each stage and its passes are timed under it.
  TimingScope *timing = nullptr;

  /// The files of the module's checkpoint, which no output may overwrite.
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
