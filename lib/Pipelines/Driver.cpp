//===- Driver.cpp - Reading and compiling a source file -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/NN/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Models/LanguageModel.h"
#include "scaleloom/Pipelines/Lowering.h"
#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Target/ModuleTarget.h"
#include "weights/Checkpoint.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::sl;

static LogicalResult checkOpCount(ModuleOp module) {
  int64_t count = 0;
  module.walk([&](Operation *) { ++count; });
  if (count <= kMaxOps)
    return success();
  return emitError(module.getLoc(), "a module may have at most ")
         << kMaxOps << " ops, and this has " << count;
}

/// A model has no source text, and MLIR would print "<unknown>:0" for its
/// place. This prints the name of the layer instead, if the op has one.
static void printWithoutSource(Diagnostic &diagnostic, StringRef tool,
                               raw_ostream &os) {
  const DiagnosticSeverity severity = diagnostic.getSeverity();
  os << tool << (tool.empty() ? "" : ": ")
     << (severity == DiagnosticSeverity::Error     ? "error: "
         : severity == DiagnosticSeverity::Warning ? "warning: "
         : severity == DiagnosticSeverity::Remark  ? "remark: "
                                                   : "note: ");
  if (auto name = diagnostic.getLocation()->findInstanceOf<NameLoc>())
    os << name.getName().getValue() << ": ";
  os << diagnostic << "\n";
  for (Diagnostic &note : diagnostic.getNotes())
    printWithoutSource(note, tool, os);
}

Driver::Driver(raw_ostream &diagnosticStream)
    : context(MLIRContext::Threading::DISABLED),
      diagnostics(sources, &context, diagnosticStream) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this, &diagnosticStream](Diagnostic &diagnostic) {
        if (diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
          return failure();
        printWithoutSource(diagnostic, toolName, diagnosticStream);
        return success();
      });
}

LogicalResult Driver::open(StringRef path, const PipelineOptions &options) {
  if (!isCheckpoint(path))
    return parseFile(path);
  WeightSource source = options.weights;
  source.path = path;
  module = importLanguageModel(&context, source,
                               {options.activations, options.maxContext,
                                options.maxM,
                                /*hasCacheType=*/!options.kvCache.empty(),
                                packsPanels(options.target, &context)});
  if (!module)
    return failure();
  if (options.kvCache.empty())
    return success();
  // Set the cache's type now, as the importer does for activations, so that the
  // interpreter rounds keys and values as a plan would.
  return run("Cache type", *module, [&](OpPassManager &passes) {
    passes.addNestedPass<func::FuncOp>(
        nn::createSetCacheType({options.kvCache}));
  });
}

LogicalResult Driver::parseFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return emitError(UnknownLoc::get(&context), "cannot read '")
           << path << "': " << buffer.getError().message();
  return parse(std::move(*buffer));
}

/// MLIR's error for an unregistered dialect suggests a flag that our tools
/// lack, and may not name the op or type. Returns a message that does name it,
/// or an empty one for any other error.
static std::string nameUnknown(Diagnostic &error, llvm::SourceMgr &sources) {
  const std::string text = error.str();
  const StringRef message = text;
  if (!message.contains("unregistered dialect"))
    return "";
  // `!"quant"<"uniform<...>">` type created with ...
  if (const StringRef type = message.split("`!\"").second; !type.empty()) {
    const auto [dialect, rest] = type.split("\"<\"");
    return ("the type !" + dialect + "." + rest.split("\">`").first +
            " is not supported")
        .str();
  }
  // The error points just past the op's quoted name.
  auto place = dyn_cast<FileLineColLoc>(error.getLocation());
  if (!place || !message.starts_with("operation"))
    return "";
  const char *line =
      sources
          .FindLocForLineAndColumn(sources.getMainFileID(), place.getLine(), 1)
          .getPointer();
  if (!line)
    return "";
  const StringRef name = StringRef(line, place.getColumn() - 1)
                             .rsplit('"')
                             .first.rsplit('"')
                             .second;
  return name.empty() ? "" : ("'" + name + "' op is not supported").str();
}

LogicalResult Driver::parse(std::unique_ptr<llvm::MemoryBuffer> buffer) {
  StringRef text = buffer->getBuffer();
  auto error = [&] {
    return emitError(UnknownLoc::get(&context), "'")
           << buffer->getBufferIdentifier() << "' ";
  };
  if (std::optional<std::string> fault = findTextFault(text))
    return error() << *fault;
  if (text.contains('\0'))
    return error() << "is not UTF-8 text; export StableHLO with as_text()";

  sources.AddNewSourceBuffer(normalizeText(std::move(buffer)), SMLoc());
  const ScopedDiagnosticHandler reword(&context, [&](Diagnostic &diagnostic) {
    const std::string message = nameUnknown(diagnostic, sources);
    if (!message.empty())
      diagnostics.emitDiagnostic(diagnostic.getLocation(), message,
                                 DiagnosticSeverity::Error);
    return success(!message.empty());
  });
  module = parseSourceFile<ModuleOp>(sources, &context);
  return success(module && succeeded(checkOpCount(*module)));
}

LogicalResult Driver::run(StringRef stage, ModuleOp root,
                          function_ref<void(OpPassManager &)> build) {
  TimingScope scope = timing ? timing->nest(stage) : TimingScope();
  PassManager passes(&context);
  build(passes);
  if (instrument && failed(instrument(passes)))
    return failure();
  // Timing goes last, so that it leaves out any printing.
  passes.enableTiming(scope);
  return passes.run(root);
}

LogicalResult Driver::import(const WeightSource &weights) {
  return run("Import", *module, [&](OpPassManager &passes) {
    buildImportPipeline(passes);
    passes.addPass(createBindWeights({weights.path, weights.scaleLayout,
                                      weights.nibbleOrder, weights.rank}));
  });
}

/// Takes the place of the pipeline for IR that is lowered already.
LogicalResult Driver::resume(const PipelineOptions &options) {
  const std::pair<bool, StringLiteral> settled[] = {
      {!options.activations.empty(), "--activations"},
      {!options.backend.empty(), "--backend"},
      {!options.bounds.empty(), "--bounds"},
      {options.cacheTokens != 0, "--cache-tokens"},
      {options.keepRelayouts, "--keep-relayouts"},
      {!options.kernel.empty(), "--kernel"},
      {!options.kvCache.empty(), "--kv-cache"},
      {options.maxContext != 0, "--max-context"},
      {options.maxM != 0, "--max-m"},
      {options.maxSequences != 0, "--max-sequences"},
      {!options.tuning.empty(), "--tuning"},
      {!options.weightArgs.empty(), "--weight-args"}};
  for (auto [isGiven, flag] : settled)
    if (isGiven)
      emitWarning(UnknownLoc::get(&context), flag)
          << " has no effect on IR that is lowered already";
  if (options.ranks != 0 && options.ranks != getNumRanks(*module))
    return emitError(UnknownLoc::get(&context), "this IR is lowered with --tp=")
           << getNumRanks(*module) << "; compile its source for another number";

  WeightSource source = WeightSource::read(*module);
  source.override(options.weights);
  if (!source.path.empty())
    source.write(*module);
  // The checkpoint need not be on this machine; loading checks it again.
  if (!source.config.empty() && llvm::sys::fs::exists(source.path)) {
    auto checkpoint = source.open(&context);
    if (!checkpoint || failed(source.checkConfig(&context, *checkpoint)))
      return failure();
  }
  return settleModuleTarget(*module, options.target, options.cudnnVersion);
}

LogicalResult Driver::runPipeline(const PipelineOptions &options) {
  if (hasModuleTarget(*module))
    return resume(options);
  if (options.maxContext != 0) {
    FailureOr<func::FuncOp> entry = findEntry(*module);
    if (failed(entry))
      return failure();
    if (nn::getContextSize(*entry) == 0)
      return emitError(UnknownLoc::get(&context),
                       "--max-context is for language models; bound a graph's "
                       "dynamic dimension with --max-m");
    (*entry)->setAttr(nn::NNDialect::kContextAttr,
                      Builder(&context).getI64IntegerAttr(options.maxContext));
  }
  return run("To routed IR", *module,
             [&](OpPassManager &passes) { buildPipeline(passes, options); });
}

LogicalResult Driver::lowerToKernels(const Target &target) {
  lowered = module->clone();
  return run("To kernel IR", *lowered, [&](OpPassManager &passes) {
    buildKernelPipeline(passes, *lowered, target);
  });
}

LogicalResult Driver::lowerToPlan() {
  return run("To plan IR", *lowered, buildPlanPipeline);
}

std::vector<std::string> Driver::getWeightFiles() {
  const std::string path = WeightSource::read(*module).path;
  return path.empty() ? std::vector<std::string>()
                      : scaleloom::listCheckpointFiles(path);
}
