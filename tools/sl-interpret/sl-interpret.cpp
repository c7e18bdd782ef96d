//===- sl-interpret.cpp - Interprets IR on .npy files ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../MLIRTool.h"
#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"
#include "scaleloom/Interpreter/Interpreter.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/WeightFlags.h"
#include "scaleloom/Target/Target.h"
#include "support/Error.h"
#include "support/File.h"
#include "weights/Checkpoint.h"

#include "llvm/Support/CommandLine.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {
struct Flags {
  cl::OptionCategory category{"sl-interpret options"};
  cl::cat ours{category};
  sl::WeightFlags weights{ours};
  cl::opt<std::string> source{cl::Positional, cl::Required, cl::desc("IN.mlir"),
                              ours};
  cl::opt<std::string> target{
      "target", cl::init("host"), ours,
      cl::desc("Narrow a model's activations as a plan for this chip does")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("FILE"), ours,
      cl::desc("One .npy for each argument, in order")};
  cl::list<std::string> outputs{"output", cl::value_desc("FILE"), ours,
                                cl::desc("One .npy for each result, in order")};
};
} // namespace

static LogicalResult run(Flags &flags) {
  sl::Driver driver;
  driver.toolName = "sl-interpret";
  FailureOr<func::FuncOp> entry;
  scaleloom::CallFiles files = {flags.inputs, flags.outputs};
  if (llvm::Error error = sl::lookupTarget(flags.target, "").takeError())
    scaleloom::fail(toString(std::move(error)));
  if (failed(driver.open(flags.source, {.target = flags.target,
                                        .weights = flags.weights.get()})))
    return failure();
  scaleloom::checkDistinctFiles(driver.getWeightFiles(), files.outputs);
  scaleloom::protectCheckpoint(flags.weights.get().path, files.outputs);
  if (failed(driver.import(flags.weights.get())) ||
      failed(entry = sl::findEntry(driver.getModule())) ||
      failed(sl::checkEntry(*entry)))
    return failure();

  scaleloom::checkDistinctFiles(files.inputs, files.outputs);
  scaleloom::checkDistinctFiles({&flags.source.getValue(), 1}, files.outputs);
  sl::Signature signature(*entry);
  int64_t bound =
      signature.maxContext ? signature.maxContext : signature.maxExtent;
  scaleloom::ShapeChecker shapes(bound ? bound : sl::kMaxDynamicExtent,
                                 signature.maxContext > 0);
  if (sl::namesExtents(*entry))
    shapes = scaleloom::ShapeChecker::forStaticSizes();
  auto arguments =
      files.read(signature.arguments, signature.results.size(), shapes);
  if (files.outputs.empty())
    scaleloom::fail("nothing to do; pass --output for each result");
  auto results = sl::interpret(*entry, arguments, shapes.getExtent());
  if (succeeded(results))
    files.write(*results);
  return results;
}

int main(int argc, char **argv) {
  return scaleloom::runMLIRTool("sl-interpret", [&] {
    Flags flags;
    scaleloom::parseFlags(argc, argv, "Computes what a program means\n",
                          flags.category);
    return failed(run(flags)) ? 1 : 0;
  });
}
