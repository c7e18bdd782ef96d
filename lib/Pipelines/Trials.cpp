//===- Trials.cpp - The dots and variants that the tuner times ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Pipelines/Driver.h"
#include "scaleloom/Pipelines/Tuning.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/Kernels.h"
#include "support/Version.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::sl;

llvm::json::Value sl::toJSON(const DotProblem &problem) {
  return llvm::json::Object{{"activations", problem.activations},
                            {"weights", problem.weights},
                            {"acc", problem.acc},
                            {"batch", problem.batch},
                            {"m", problem.m},
                            {"n", problem.n},
                            {"k", problem.k}};
}

bool sl::fromJSON(const llvm::json::Value &value, DotProblem &problem,
                  llvm::json::Path path) {
  llvm::json::ObjectMapper fields(value, path);
  problem.acc = "f32";
  if (!fields || !fields.map("activations", problem.activations) ||
      !fields.map("weights", problem.weights) ||
      !fields.mapOptional("acc", problem.acc) ||
      !fields.mapOptional("batch", problem.batch))
    return false;
  for (auto [name, size] : {std::pair(StringLiteral("m"), &problem.m),
                            std::pair(StringLiteral("n"), &problem.n),
                            std::pair(StringLiteral("k"), &problem.k)}) {
    if (!fields.map(name, *size))
      return false;
    if (*size < 1 || *size > kMaxExtent)
      return path.field(name).report("expected a size from 1 to 2^30"), false;
  }
  for (auto [name, text] : {std::pair("activations", &problem.activations),
                            std::pair("weights", &problem.weights)}) {
    std::string error;
    const std::optional<Format> format = Format::parse(*text, error);
    if (!format)
      return path.field(name).report("expected a format"), false;
    *text = format->toString();
  }
  if (problem.acc != "f32" && problem.acc != "i32")
    return path.field("acc").report("expected f32 or i32"), false;
  return true;
}

/// The dot's left operand before it is narrowed. Siblings may each still have a
/// copy of the narrowing op, so only its input shows that they are siblings.
static Value getActivations(DotOp dot) {
  Operation *source = dot.getLhs().getDefiningOp();
  return source && source->hasOneUse() && source->getNumOperands() > 0 &&
                 isa<QuantizeOp, linalg::GenericOp>(source)
             ? source->getOperand(0)
             : dot.getLhs();
}

/// Whether `kernel-join-launches` can run it as one with another of `dots`.
static bool hasSibling(DotOp dot, ArrayRef<DotOp> dots) {
  auto reads = [](DotOp reader, DotOp writer) {
    return llvm::is_contained(reader.getExtras(), writer.getResult());
  };
  return llvm::any_of(dots, [&](DotOp other) {
    return other != dot && getActivations(other) == getActivations(dot) &&
           !reads(dot, other) && !reads(other, dot);
  });
}

SmallVector<TunableDot> sl::findTunableDots(func::FuncOp function) {
  const DenseSet<Value> fixed = findLoadTimeValues(function);
  SmallVector<TunableDot> dots;
  const SmallVector<DotOp> all = collectOps<DotOp>(function);
  for (DotOp dot : all) {
    const ArrayRef<int64_t> lhs = getShape(dot.getLhs().getType()),
                            rhs = getShape(dot.getRhs().getType()),
                            batch = lhs.drop_back(2);
    const bool isDynamic = ShapedType::isDynamic(lhs.end()[-2]);
    if (SLDialect::hasPin(dot) || rhs.size() != 2 ||
        !fixed.contains(dot.getRhs()) || fixed.contains(dot.getLhs()) ||
        ShapedType::isDynamicShape(batch) || llvm::is_contained(lhs, 0) ||
        rhs[0] == 0)
      continue;
    dots.push_back(
        {dot,
         {getFormat(dot.getLhs().getType()).toString(),
          getFormat(dot.getRhs().getType()).toString(),
          dot.getAcc().isF32() ? "f32" : "i32", batch.vec(),
          isDynamic ? getMaxExtent(dot) : lhs.end()[-2], rhs[0], rhs[1]},
         isDynamic,
         hasSibling(dot, all) ? kernel::PrologueOp::kMaxRows + 1 : 1});
  }
  return dots;
}

static bool isTensorCoreFormat(const Format &format) {
  return llvm::any_of(
      ArrayRef<StringRef>{"nvfp4", "mxfp4", "mxfp8"}, [&](StringRef name) {
        return scaleloom::lookupFormat(name)->levels[0] ==
                   (format.levels.empty() ? scaleloom::ScaleLevel{}
                                          : format.levels[0]) &&
               isFloat(format.element);
      });
}

namespace {
/// Writes the function of one dot.
class TrialWriter {
public:
  TrialWriter(const DotProblem &problem, const Target &target,
              bool roundsResult)
      : problem(problem), roundsResult(roundsResult && problem.acc == "f32") {
    context.loadDialect<SLDialect>();
    std::string error;
    const Format lhs = *Format::parse(problem.activations, error),
                 rhs = *Format::parse(problem.weights, error);
    SmallVector<int64_t> shape(problem.batch.begin(), problem.batch.end());
    shape.append({problem.m, problem.k});
    // Give the activations swizzled scales if the chip reads those. In a real
    // graph the quantize before the dot writes them, so no relayout should be
    // timed.
    addOperand("%x", shape, lhs,
               target.hasBlockScaledMma() && isTensorCoreFormat(lhs) &&
                   isTensorCoreFormat(rhs),
               "");
    addOperand("%w", {problem.n, problem.k}, rhs, false, " {sl.weight}");
  }

  /// Why the problem is no valid dot; empty if it may be one.
  const std::string &getFault() const { return fault; }

  /// If `choice` names no kernel, the dot gets no pin.
  std::string write(const DotChoice &choice) const {
    SmallVector<std::string> pins;
    if (!choice.kernel.empty())
      pins.push_back("sl.kernel = \"" + choice.kernel + "\"");
    if (!choice.tile.empty())
      pins.push_back("sl.tile = " + llvm::interleaved_array(choice.tile).str());
    if (choice.splits)
      pins.push_back("sl.splits = " + std::to_string(choice.splits));
    std::string result = "tensor<";
    for (int64_t size : problem.batch)
      result += std::to_string(size) + "x";
    result += llvm::formatv("{0}x{1}x{2}>", problem.m, problem.n,
                            roundsResult ? "bf16" : problem.acc);
    const char *epilogue = roundsResult ? R"( epilogue () {
  ^bb0(%sum: f32):
    %rounded = arith.truncf %sum : f32 to bf16
    sl.yield %rounded : bf16
  })"
                                        : "";
    return llvm::formatv("func.func @main({0}) -> {1} {{\n{2}"
                         "  %y = sl.dot %x, %w acc {3} {{{4}} : {5} -> {1}{6}\n"
                         "  return %y : {1}\n}\n",
                         llvm::join(parameters, ", "), result, assembly,
                         problem.acc, llvm::join(pins, ", "),
                         llvm::join(types, ", "), epilogue);
  }

private:
  void addOperand(const std::string &name, ArrayRef<int64_t> shape,
                  const Format &format, bool isSwizzled, StringRef mark) {
    const ScopedDiagnosticHandler handler(
        &context, [&](Diagnostic &error) { fault = error.str(); });
    const auto rowMajor =
        format.levels.empty() ? LayoutAttr() : LayoutAttr::get(&context, {});
    auto type = ScaledType::getChecked(
        [&] { return emitError(UnknownLoc::get(&context)); }, &context, shape,
        FormatAttr::get(&context, format), rowMajor, false, false,
        std::optional<scaleloom::MmaType>());
    if (!type)
      return;
    if (isSwizzled)
      type = type.withLayout(Layout::getSwizzled128x4()).withZeroPadding();
    const SmallVector<RankedTensorType> parts = type.getPartTypes();
    const bool isPlain = !format.isQuantized() && !format.rounding;
    SmallVector<std::string> names;
    for (auto [index, part] : llvm::enumerate(parts)) {
      names.push_back(isPlain ? name : name + std::to_string(index));
      parameters.push_back(
          llvm::formatv("{0}: {1}{2}", names.back(), part, mark));
    }
    types.push_back(
        llvm::formatv("{0}", isPlain ? Type(parts[0]) : Type(type)));
    if (!isPlain)
      assembly += llvm::formatv("  {0} = sl.assemble {1} : {2} -> {3}\n", name,
                                llvm::join(names, ", "),
                                llvm::interleaved(parts).str(), types.back());
  }

  const DotProblem &problem;
  bool roundsResult;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  SmallVector<std::string> parameters, types;
  std::string assembly, fault;
};

/// Lowers one trial after another, to see what each becomes.
class TrialLowerer {
public:
  explicit TrialLowerer(const Target &target)
      : target(target), stream(messages) {}

  LogicalResult lower(const std::string &source) {
    messages.clear();
    driver.emplace(stream);
    return success(succeeded(driver->parse(llvm::MemoryBuffer::getMemBufferCopy(
                       source, "<trial>"))) &&
                   succeeded(driver->runPipeline(
                       {.target = target.name.str(),
                        .cudnnVersion = scaleloom::formatCudnnVersion(
                            target.cudnnVersion)})) &&
                   succeeded(driver->lowerToKernels(target)));
  }

  DotOp getDot() const { return collectOps<DotOp>(driver->getModule())[0]; }

  /// Null for a library's kernel.
  kernel::LaunchOp findLaunch(const Kernel &kernel) const {
    for (kernel::LaunchOp launch :
         collectOps<kernel::LaunchOp>(driver->getLoweredModule()))
      if (launch.getKernel() == kernel.launch)
        return launch;
    return nullptr;
  }

  StringRef getFirstMessage() const {
    return StringRef(messages).split("error: ").second.split('\n').first;
  }

private:
  const Target &target;
  std::string messages;
  llvm::raw_string_ostream stream;
  std::optional<Driver> driver;
};
} // namespace

/// Timing these would take long, and tell nothing.
static bool isHopeless(const Kernel &kernel, const DotProblem &problem) {
  return kernel.gpuId == GpuKernel::Naive ||
         (kernel.maxRows > 0 && problem.m > 4 * kernel.maxRows);
}

llvm::Expected<Trials> sl::listTrials(const DotProblem &problem,
                                      const Target &target, bool roundsResult) {
  if (target.device == DeviceKind::Cpu)
    return llvm::createStringError("only a GPU's kernels can be tuned, and " +
                                   target.name + " is a CPU");
  const TrialWriter writer(problem, target, roundsResult);
  if (!writer.getFault().empty())
    return llvm::createStringError(writer.getFault());
  TrialLowerer lowerer(target);
  if (failed(lowerer.lower(writer.write({}))))
    return llvm::createStringError(lowerer.getFirstMessage());
  const Kernel *preferred = lookupKernel(lowerer.getDot(), target);

  Trials trials;
  for (const Kernel *kernel : getKernels(target)) {
    const std::string name = kernel->getStepName().str();
    if ((kernel != preferred && isHopeless(*kernel, problem)) ||
        failed(lowerer.lower(writer.write({name}))) ||
        lookupKernel(lowerer.getDot(), target) != kernel)
      continue;
    const std::optional<std::string> drawback =
        kernel->findDrawback ? kernel->findDrawback(lowerer.getDot(), target)
                             : std::nullopt;
    SmallVector<Variant> variants;
    if (kernel::LaunchOp launch = lowerer.findLaunch(*kernel)) {
      const DeviceKernel *code = lookupDeviceKernel(launch, target);
      variants = code->getVariants(launch, target, problem.m);
      if (trials.fingerprint.empty())
        trials.fingerprint = llvm::utohexstr(
            llvm::xxh3_64bits(code->specialize(launch, target).bitcode),
            /*LowerCase=*/true);
    }
    if (variants.empty())
      trials.all.push_back({{name},
                            kernel == preferred,
                            std::nullopt,
                            drawback,
                            writer.write({name})});
    // A kernel that cannot split K refuses even a pin of 1.
    const bool canSplit = llvm::any_of(
        variants, [](const Variant &variant) { return variant.splits > 1; });
    for (const Variant &variant : variants) {
      const DotChoice choice = {name,
                                {variant.tile.begin(), variant.tile.end()},
                                canSplit ? variant.splits : 0};
      trials.all.push_back(
          {choice, kernel == preferred && &variant == variants.data(),
           variant.microseconds, drawback, writer.write(choice)});
    }
  }
  return trials;
}
