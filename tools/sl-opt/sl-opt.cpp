//===- sl-opt.cpp - Runs passes on IR and prints the result ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../MLIRTool.h"
#include "scaleloom/Pipelines/Driver.h"
#include "support/Error.h"
#include "support/File.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;

/// Throws if `output` is part of the checkpoint that the IR names.
static void protectWeights(StringRef text, const std::string &output) {
  if (output == "-" || !llvm::sys::fs::exists(output) ||
      !text.contains(sl::SLDialect::kWeightsAttr))
    return;
  sl::Driver driver(llvm::nulls());
  if (succeeded(driver.parse(llvm::MemoryBuffer::getMemBufferCopy(text))))
    scaleloom::checkDistinctFiles(driver.getWeightFiles(), {&output, 1});
}

static LogicalResult run(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  sl::registerDialects(registry);
  sl::registerPasses();
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Scaleloom's optimizer driver\n", registry);
  const MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return MlirOptMain(argc, argv, input, output, registry);

  auto source = llvm::MemoryBuffer::getFileOrSTDIN(input);
  if (!source)
    scaleloom::fail("cannot read '", input, "': ", source.getError().message());
  if (std::optional<std::string> fault =
          sl::findTextFault((*source)->getBuffer()))
    scaleloom::fail("'", input, "' ", *fault);
  protectWeights((*source)->getBuffer(), output);
  std::string text;
  llvm::raw_string_ostream buffer(text);
  if (failed(MlirOptMain(
          output == "-" ? static_cast<raw_ostream &>(llvm::outs()) : buffer,
          sl::normalizeText(std::move(*source)), registry, config)))
    return failure();
  if (output != "-") {
    protectWeights(text, output);
    scaleloom::OutputFiles files;
    files.add(output, text);
    files.commit();
  }
  return success();
}

int main(int argc, char **argv) {
  return scaleloom::runMLIRTool(
      "sl-opt", [&] { return asMainReturnCode(run(argc, argv)); });
}
