//===- ScaleloomRunner.cpp - The product, through its C API ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner.h"

#include "capi/Handles.h"
#include "support/File.h"

#include <filesystem>
#include <thread>
#include <unistd.h>

using namespace scaleloom;
using namespace scaleloom::bench;

static std::string writeGraph(const Problem &problem, bool takesCodes) {
  std::ostringstream arguments, values, types, os;
  for (size_t index = 0; index < problem.parts.size(); ++index) {
    const HostTensor &part = problem.parts[index];
    std::string type = "tensor<", name(getName(part.type));
    for (int64_t size : part.shape)
      type += std::to_string(size) + "x";
    bool isUnsigned = name.starts_with('u');
    type += name.substr(isUnsigned) + ">";
    arguments << ", %w" << index << ": " << type
              << (isUnsigned ? " {sl.unsigned}" : "");
    values << (index ? ", %w" : "%w") << index;
    types << (index ? ", " : "") << type;
  }
  os << "!x = tensor<?x" << problem.k << (takesCodes ? "xi8>\n" : "xf32>\n")
     << "!y = tensor<?x" << problem.n << "xf32>\n"
     << "!a = !sl.scaled<?x" << problem.k << ", #sl.format<si8>>\n"
     << "!w = !sl.scaled<" << problem.n << "x" << problem.k << ", #sl.format<"
     << problem.formatName << ">, scales = #sl.layout<row_major>>\n"
     << "func.func @main(%x: !x" << arguments.str() << ") -> !y {\n"
     << "  %w = sl.assemble " << values.str() << " : " << types.str()
     << " -> !w\n";
  if (takesCodes)
    os << "  %a = sl.assemble %x : !x -> !a\n"
       << "  %y = sl.dot %a, %w acc f32 : !a, !w -> !y\n";
  else
    os << "  %y = sl.dot %x, %w acc f32 : !x, !w -> !y\n";
  os << "  return %y : !y\n}\n";
  return os.str();
}

static Handle<SlPlan> compile(const std::string &graph, size_t numWeights,
                              const std::string &activations, int64_t maxM) {
  std::string path = std::filesystem::temp_directory_path() /
                     ("sl-bench-" + std::to_string(getpid()) + ".slp");
  std::string command = "'" SL_COMPILE "' - -o '" + path +
                        "' --activations=" + activations +
                        " --max-m=" + std::to_string(maxM);
  for (size_t index = 1; index <= numWeights; ++index)
    command += (index == 1 ? " --weight-args=" : ",") + std::to_string(index);
  FILE *compiler = popen(command.c_str(), "w"); // NOLINT(*-command-processor)
  if (!compiler || std::fputs(graph.c_str(), compiler) < 0 ||
      pclose(compiler) != 0)
    fail("sl-compile failed");
  auto plan = create<SlPlan>(slPlanOpenFile, path.c_str());
  std::filesystem::remove(path);
  return plan;
}

namespace {
class ScaleloomRunner final : public Runner {
public:
  ScaleloomRunner(const Problem &problem, const ScaleloomOptions &options)
      : problem(problem), takesCodes(options.activations == "si8") {
    Handle<SlPlan> plan = compile(
        options.graph.empty() ? writeGraph(problem, takesCodes) : options.graph,
        problem.parts.size(), takesCodes ? "exact" : options.activations,
        options.maxM);
    auto pool = create<SlThreadPool>(slThreadPoolCreate, options.threads);
    std::vector<SlTensor> weights;
    weights.reserve(problem.parts.size());
    for (const HostTensor &part : problem.parts)
      weights.push_back(getView(const_cast<HostTensor &>(part)));
    for (int copy = 0; copy < problem.getNumCopies(); ++copy) {
      auto model = create<SlModel>(slModelLoad, plan.get(), weights.data(),
                                   weights.size(), pool.get(),
                                   isHeldToAvx2() ? "avx2" : nullptr);
      contexts.push_back(
          create<SlContext>(slContextCreate, model.get(), pool.get()));
    }
  }

  void prepare(int64_t m, std::span<const float> input) override {
    rows = m;
    x.assign(input.begin(), input.end());
    codes.clear();
    for (float value : input)
      codes.push_back(int8_t(value / kActivationStep));
    y.assign(m * problem.n, 0);
    // The first call of a context touches its memory.
    for (size_t copy = 0; copy < contexts.size(); ++copy)
      run(copy);
  }

  double takeTurn() override {
    double seconds =
        timeCalls(contexts.size(), [&](size_t copy) { run(copy); });
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    return seconds;
  }

  std::vector<float> getOutput() override {
    std::vector<float> values = y;
    for (float &value : values)
      value *= takesCodes ? kActivationStep : 1;
    return values;
  }

private:
  void run(size_t copy) {
    int64_t inputShape[] = {rows, problem.k}, outputShape[] = {rows, problem.n};
    SlTensor input = takesCodes ? SlTensor{SL_I8, 2, inputShape, codes.data()}
                                : SlTensor{SL_F32, 2, inputShape, x.data()};
    SlTensor output = {SL_F32, 2, outputShape, y.data()};
    throwIfError(slContextRun(contexts[copy].get(), &input, 1, &output, 1));
  }

  const Problem &problem;
  const bool takesCodes;
  std::vector<Handle<SlContext>> contexts;
  int64_t rows = 0;
  std::vector<float> x, y;
  std::vector<int8_t> codes;
};
} // namespace

std::unique_ptr<Runner>
bench::createScaleloomRunner(const Problem &problem,
                             const ScaleloomOptions &options) {
  return std::make_unique<ScaleloomRunner>(problem, options);
}
