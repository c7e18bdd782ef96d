//===- UseTransforms.cpp - Patterns and the catalogue, with no compiler ---===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Target/Catalogue.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

static constexpr StringLiteral kSource = R"(
!plain = !sl.scaled<8x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
!mine = !sl.scaled<8x64, #sl.format<mxfp8>, scales = #sl.layout<pairs>>
func.func @f(%x: tensor<8x64xf32>) -> !mine {
  %0 = sl.quantize %x rule = floor : tensor<8x64xf32> -> !plain
  %1 = sl.relayout %0 : !plain -> !mine
  return %1 : !mine
})";

static void expect(bool condition, const char *what) {
  if (!condition)
    llvm::report_fatal_error(what);
}

int main() {
  MLIRContext context, other;
  for (MLIRContext *each : {&context, &other})
    each->loadDialect<func::FuncDialect, sl::SLDialect>();
  sl::Catalogue &catalogue = sl::Catalogue::get(&context);
  expect(succeeded(catalogue.addLayout("pairs", "r/2, c, r%2")),
         "a new name is taken");
  expect(failed(catalogue.addLayout("row_major", "c, r")),
         "our layouts keep their names");
  expect(failed(catalogue.addChip({"sm_100a", sl::DeviceKind::Cpu, "", {}})),
         "so do our chips");
  expect(!parseSourceString<ModuleOp>(kSource, &other),
         "a name belongs to one context");

  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(kSource, &context);
  RewritePatternSet patterns(&context);
  sl::populateFoldRelayoutsPatterns(patterns);
  expect(module &&
             succeeded(applyPatternsGreedily(*module, std::move(patterns))),
         "it is rewritten");
  expect(!module->walk([](sl::RelayoutOp) { return WalkResult::interrupt(); })
              .wasInterrupted(),
         "the quantize writes the layout");
}
