//===- UseCompiler.cpp - A host's back end, all the way to a plan ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Pipelines/Lowering.h"
#include "scaleloom/Pipelines/Pipelines.h"
#include "scaleloom/Serializer/Serializer.h"
#include "scaleloom/Target/Catalogue.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

// The weight is on the left, where no CPU kernel packs it.
static constexpr StringLiteral kSource = R"(
!w = !sl.scaled<8x64, #sl.format<mxfp8>, scales = #sl.layout<row_major>>
func.func @main(%x: tensor<4x64xf32>,
                %codes: tensor<8x64xf8E4M3FN> {sl.weight},
                %scales: tensor<8x2xf8E8M0FNU> {sl.weight}) -> tensor<8x4xf32> {
  %w = sl.assemble %codes, %scales
      : tensor<8x64xf8E4M3FN>, tensor<8x2xf8E8M0FNU> -> !w
  %y = sl.dot %w, %x acc f32 : !w, tensor<4x64xf32> -> tensor<8x4xf32>
  return %y : tensor<8x4xf32>
})";

static void expect(bool condition, const char *what) {
  if (!condition)
    llvm::report_fatal_error(what);
}

namespace {
/// Hands its dots on to one of the CPU's kernels, or has no pattern for them.
struct Forwarder : sl::Backend {
  Forwarder(StringLiteral name, const StringRef &feature, bool hasPattern)
      : Backend(name),
        kernel{"forwarded", name, feature, sl::OperandStorage::Panels,
               [](sl::DotOp, const sl::Target &) {
                 return std::optional<std::string>();
               }},
        hasPattern(hasPattern) {}

  ArrayRef<sl::Kernel> getKernels() const override { return kernel; }

  void populatePatterns(RewritePatternSet &patterns,
                        const sl::LoweringContext &) const override {
    if (hasPattern)
      patterns.add(+[](sl::DotOp dot, PatternRewriter &rewriter) {
        rewriter.modifyOpInPlace(dot, [&] {
          dot.setBackend("cpu");
          dot.setKernel("fma");
        });
        return success();
      });
  }

  sl::Kernel kernel;
  bool hasPattern;
};
} // namespace

/// The plan as text, or else the error.
static std::string compile(MLIRContext &context, const std::string &chip) {
  std::string text;
  const ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { text += diagnostic.str(); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(kSource, &context);
  PassManager passes(&context);
  sl::buildPipeline(passes, {.target = chip});
  expect(module && succeeded(passes.run(*module)), "it is routed");
  sl::DotOp dot = sl::collectOps<sl::DotOp>(*module).front();
  expect(dot.getKernel() == "forwarded", "the host's kernel ranks first");
  expect(isa<RankedTensorType>(dot.getLhs().getType()),
         "a host's CPU gets its weight on the right");

  FailureOr<std::vector<uint8_t>> plan = sl::emitPlan(
      *module, llvm::cantFail(sl::lookupTarget(chip, "", "", &context)));
  return succeeded(plan) ? llvm::cantFail(sl::describePlanFile(*plan)) : text;
}

int main() {
  DialectRegistry registry;
  sl::registerDialects(registry);
  MLIRContext context(registry);
  sl::Catalogue &catalogue = sl::Catalogue::get(&context);
  const StringRef triple = llvm::cantFail(sl::lookupTarget("host", "")).triple;
  // LLVM ignores features that it does not know, with a warning.
  static constexpr std::string_view chips[] = {"whole", "patternless", "bare"};
  static constexpr StringRef features[] = {chips[0], chips[1], chips[2]};
  for (const std::string_view &chip : chips)
    expect(succeeded(catalogue.addChip(
               {chip, sl::DeviceKind::Cpu, triple, {&chip, 1}})),
           "a new chip is taken");
  expect(succeeded(catalogue.addBackend(std::make_unique<Forwarder>(
             StringLiteral("first"), features[0], true))) &&
             succeeded(catalogue.addBackend(std::make_unique<Forwarder>(
                 StringLiteral("second"), features[1], false))) &&
             succeeded(catalogue.addKernel(
                 Forwarder("third", features[2], false).kernel)),
         "new back ends are taken");
  for (StringLiteral taken : {StringLiteral("first"), StringLiteral("nvvm")})
    expect(failed(catalogue.addBackend(
               std::make_unique<Forwarder>(taken, features[0], true))),
           "a back end keeps its name");

  expect(StringRef(compile(context, "whole")).contains("Dot \"dot [4, 8]"),
         "a host's patterns run on the way to a plan");
  expect(StringRef(compile(context, "patternless"))
             .contains("is not supported by second"),
         "a claimed dot must be rewritten");
  expect(StringRef(compile(context, "bare")).contains("its host lowers it"),
         "a plan holds no dot of a kernel that was added alone");
}
