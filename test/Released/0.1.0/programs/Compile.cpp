//===- Compile.cpp - The C++ API of release 0.1.0 -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Usage: compile SOURCE TARGET PLAN. Prints the kernel of each dot, and the
// report.
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Import/LanguageModel.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Runtime.h"
#include "scaleloom/Target/Catalogue.h"
#include "scaleloom/Target/KernelRules.h"
#include "scaleloom/Target/PlanEmitter.h"
#include "support/Npy.h"
#include "support/Signature.h"

using namespace mlir;

static void expect(bool condition, const char *what) {
  if (!condition)
    llvm::report_fatal_error(what);
}

static std::optional<std::string> refuse(sl::DotOp, const sl::Target &) {
  return "it takes nothing";
}

int main(int argc, char **argv) {
  expect(argc == 4 && !sl::isCheckpoint(argv[1]), "it takes IR");
  sl::Driver driver;
  const sl::PipelineOptions options = {.target = argv[2]};
  expect(succeeded(driver.open(argv[1], options)), "the source is read");
  MLIRContext *context = driver.getModule().getContext();
  sl::Catalogue &catalogue = sl::Catalogue::get(context);
  expect(succeeded(catalogue.addKernel({.name = "picky",
                                        .backend = "mine",
                                        .storage = sl::OperandStorage::Either,
                                        .check = refuse})) &&
             catalogue.getKernels().size() == 1,
         "a host adds a kernel");
  expect(succeeded(driver.runPipeline(options)), "the pipeline runs");

  sl::Target target =
      llvm::cantFail(sl::lookupTarget(options.target, "", "", context));
  target.ptxas = "none";
  expect(target.addedKernels.size() == 1 &&
             sl::getKernels(target).front()->name == "picky" &&
             target.getBackends().back() == "mine",
         "the host's kernel ranks first");
  FailureOr<std::vector<uint8_t>> bytes =
      sl::emitPlan(driver.getModule(), target);
  expect(succeeded(bytes) &&
             succeeded(sl::emitAssembly(driver.getModule(), target)),
         "routed IR becomes a plan, and assembly");

  // Emitting leaves the module routed.
  for (sl::DotOp dot : sl::collectOps<sl::DotOp>(driver.getModule())) {
    const sl::Kernel *kernel = sl::lookupKernel(dot, target);
    expect(kernel && sl::isOwnBackend(kernel->backend) &&
               kernel->id.has_value() != kernel->gpuId.has_value() &&
               !sl::rules::checkRuns(dot, target),
           "the dot has one of our kernels");
    llvm::outs() << kernel->backend << " " << kernel->name << "\n";
  }
  llvm::outs() << sl::Report(driver.getModule(), target).toJSON();

  SlPlan *plan = nullptr;
  expect(!slPlanOpenMemory(bytes->data(), bytes->size(), &plan),
         "the compiler's target brings the runtime");
  slPlanDestroy(plan);
  const std::vector<int64_t> shape = {2, 32};
  expect(scaleloom::formatShape(shape) == "[2, 32]" &&
             !scaleloom::getNpyHeader(sl::ElementType::F32, shape).empty(),
         "the support headers are installed");
  llvm::cantFail(llvm::writeToOutput(argv[3], [&](raw_ostream &os) {
    os.write(reinterpret_cast<const char *>(bytes->data()), bytes->size());
    return llvm::Error::success();
  }));
}
