//===- ScaleloomRunner.cpp - The product, through its C API ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "support/File.h"
#include "support/Handles.h"

#include <filesystem>
#include <thread>
#include <unistd.h>

using namespace scaleloom;
using namespace scaleloom::bench;

static std::string writeGraph(const Problem &problem) {
  std::ostringstream arguments, values, types, os;
  for (size_t index = 0; index < problem.parts.size(); ++index) {
    const HostTensor &part = problem.parts[index];
    std::string type = "tensor<", name(getName(part.type));
    for (int64_t size : part.shape)
      type += std::to_string(size) + "x";
    bool isUnsigned = name.starts_with('u');
    type += name.substr(isUnsigned) + ">";
    arguments << ", %w" << index << ": " << type << " {sl.weight"
              << (isUnsigned ? ", sl.unsigned}" : "}");
    values << (index ? ", %w" : "%w") << index;
    types << (index ? ", " : "") << type;
  }
  os << "!x = tensor<?x" << problem.k << "xf32>\n"
     << "!y = tensor<?x" << problem.n << "xf32>\n"
     << "!w = !sl.scaled<" << problem.n << "x" << problem.k << ", #sl.format<"
     << problem.formatName << ">, scales = #sl.layout<row_major>>\n"
     << "func.func @main(%x: !x" << arguments.str() << ") -> !y {\n"
     << "  %w = sl.assemble " << values.str() << " : " << types.str()
     << " -> !w\n"
     << "  %y = sl.dot %x, %w acc f32 : !x, !w -> !y\n"
     << "  return %y : !y\n}\n";
  return os.str();
}

static Handle<SlPlan> compile(const Problem &problem,
                              const std::string &activations, int64_t maxM) {
  std::string path = std::filesystem::temp_directory_path() /
                     ("sl-bench-" + std::to_string(getpid()) + ".slp");
  std::string command = "'" SL_COMPILE "' - -o '" + path +
                        "' --activations=" + activations +
                        " --max-m=" + std::to_string(maxM);
  FILE *compiler = popen(command.c_str(), "w"); // NOLINT(*-command-processor)
  if (!compiler || std::fputs(writeGraph(problem).c_str(), compiler) < 0 ||
      pclose(compiler) != 0)
    fail("sl-compile failed");
  auto plan = create<SlPlan>(slPlanOpenFile, path.c_str());
  std::filesystem::remove(path);
  return plan;
}

namespace {
class ScaleloomRunner final : public Runner {
public:
  ScaleloomRunner(const Problem &problem, const std::string &activations,
                  int64_t maxM)
      : problem(problem), activations(activations) {
    Handle<SlPlan> plan = compile(problem, activations, maxM);
    auto pool = create<SlThreadPool>(slThreadPoolCreate, kThreads);
    std::vector<HostTensor> parts = problem.parts;
    std::vector<SlTensor> weights;
    weights.reserve(parts.size());
    for (HostTensor &part : parts)
      weights.push_back(getView(part));
    for (int copy = 0; copy < problem.getNumCopies(); ++copy) {
      auto model =
          create<SlModel>(slModelLoad, plan.get(), weights.data(),
                          weights.size(), pool.get(), getComparableKernels());
      weightBytes = int64_t(slModelGetWeightBytes(model.get()));
      contexts.push_back(
          create<SlContext>(slContextCreate, model.get(), pool.get()));
    }
  }

  std::string getName() const override { return activations; }
  int64_t getWeightBytes() const override { return weightBytes; }
  std::span<const float> getOutput() const override { return y; }

  void prepare(int64_t m, std::span<const float> input) override {
    rows = m;
    x.assign(input.begin(), input.end());
    y.assign(m * problem.n, 0);
    // The first call of a context touches its memory.
    for (size_t copy = 0; copy < contexts.size(); ++copy)
      run(int(copy));
  }

  void run(int copy) override {
    int64_t inputShape[] = {rows, problem.k}, outputShape[] = {rows, problem.n};
    SlTensor input = {SL_F32, 2, inputShape, x.data()};
    SlTensor output = {SL_F32, 2, outputShape, y.data()};
    throwIfError(slContextRun(contexts[copy].get(), &input, 1, &output, 1));
  }

  void rest() override {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }

private:
  const Problem &problem;
  std::string activations;
  std::vector<Handle<SlContext>> contexts;
  int64_t weightBytes = 0, rows = 0;
  std::vector<float> x, y;
};
} // namespace

std::unique_ptr<Runner>
bench::createScaleloomRunner(const Problem &problem,
                             const std::string &activations, int64_t maxM) {
  return std::make_unique<ScaleloomRunner>(problem, activations, maxM);
}
