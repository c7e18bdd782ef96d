//===- sl-run.cpp - Runs a plan on .npy files -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/File.h"
#include "support/Handles.h"
#include "support/Tool.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <getopt.h>

using namespace scaleloom;

static constexpr const char *kUsage =
    R"(Usage: sl-run PLAN --input=A.npy ... --output=Y.npy ... [options]

  --input=FILE     One for each argument, weights included, in order
  --output=FILE    One for each result, in order
  --weights=PATH   The checkpoint, if it is not where the plan says
  --threads=N      Threads to use (default: one for each core)
  --repeat=N       Load once, call N times, and print the median time
  --device=D       cpu, cuda, or cuda:N for GPU N (default: the plan's own)
  --kernels=SET    avx2 or portable (default: the fastest that can run)
)";

namespace {
struct Options {
  std::string plan, device;
  CallFiles files;
  int threads = 0, repeat = 0;
  const char *kernels = nullptr, *weights = nullptr;
  bool wantsHelp = false;
};
} // namespace

static int parseCount(const char *flag, std::string_view text, int least = 1) {
  int value = 0;
  auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc() || end != text.end() || value < least)
    fail(flag, " takes a positive whole number, not '", text, "'");
  return value;
}

static Options parseOptions(int argc, char **argv) {
  static const option flags[] = {{"input", required_argument, nullptr, 'i'},
                                 {"output", required_argument, nullptr, 'o'},
                                 {"threads", required_argument, nullptr, 't'},
                                 {"repeat", required_argument, nullptr, 'r'},
                                 {"device", required_argument, nullptr, 'd'},
                                 {"kernels", required_argument, nullptr, 'k'},
                                 {"weights", required_argument, nullptr, 'w'},
                                 {"help", no_argument, nullptr, 'h'},
                                 {}};
  Options options;
  for (int flag; (flag = getopt_long(argc, argv, ":h", flags, nullptr)) >= 0;) {
    switch (flag) {
    case 'i':
      options.files.inputs.emplace_back(optarg);
      break;
    case 'o':
      options.files.outputs.emplace_back(optarg);
      break;
    case 't':
      options.threads = parseCount("--threads", optarg);
      break;
    case 'r':
      options.repeat = parseCount("--repeat", optarg);
      break;
    case 'd':
      options.device = optarg;
      break;
    case 'k':
      options.kernels = optarg;
      break;
    case 'w':
      options.weights = optarg;
      break;
    case 'h':
      options.wantsHelp = true;
      return options;
    case ':':
      fail("'", argv[optind - 1], "' needs a value");
    default:
      fail("unknown option '", argv[optind - 1], "'; see --help");
    }
  }
  if (argc - optind != 1)
    fail("expected one plan, but got ", argc - optind, "; see --help");
  options.plan = argv[optind];
  return options;
}

static double getMedian(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Null for the CPU.
static Handle<SlDevice> openDevice(const SlPlan *plan, std::string name) {
  std::string needed = slPlanGetDeviceKind(plan);
  if (name.empty())
    name = needed;
  size_t colon = name.find(':');
  if (name.substr(0, colon) != needed)
    fail("the device '", name, "' cannot run this plan; use --device=", needed);
  if (name == "cpu")
    return nullptr;
  int index = colon == std::string::npos
                  ? 0
                  : parseCount("--device", name.substr(colon + 1), 0);
  return create<SlDevice>(slDeviceOpen, needed.c_str(), index);
}

/// Makes `tensors` name copies on the device.
static std::vector<Handle<SlBuffer>> upload(SlDevice *device,
                                            std::span<SlTensor> tensors) {
  std::vector<Handle<SlBuffer>> buffers;
  for (SlTensor &tensor : device ? tensors : tensors.first(0)) {
    buffers.push_back(create<SlBuffer>(slBufferUpload, device, &tensor));
    tensor = slBufferGetTensor(buffers.back().get());
  }
  return buffers;
}

static void run(const Options &options) {
  auto plan = create<SlPlan>(slPlanOpenFile, options.plan.c_str());
  checkDistinctFiles(options.files.inputs, options.files.outputs);
  checkDistinctFiles({&options.plan, 1}, options.files.outputs);
  Handle<SlDevice> device = openDevice(plan.get(), options.device);

  std::vector<TensorSpec> specs(slPlanGetNumArguments(plan.get()));
  for (size_t index = 0; index < specs.size(); ++index)
    specs[index] = getSpec(slPlanGetArgument(plan.get(), index));
  std::vector<HostTensor> results(slPlanGetNumResults(plan.get()));
  ShapeChecker shapes(slPlanGetMaxExtent(plan.get()));
  std::vector<HostTensor> arguments =
      options.files.read(specs, results.size(), shapes);
  if (options.files.outputs.empty() && !options.repeat)
    fail("nothing to do; pass --output for each result, or --repeat");

  std::vector<SlTensor> weights, inputs, outputs;
  for (size_t index = 0; index < arguments.size(); ++index)
    (slPlanIsWeight(plan.get(), index) ? weights : inputs)
        .push_back(getView(arguments[index]));
  for (size_t index = 0; index < results.size(); ++index) {
    TensorSpec spec = getSpec(slPlanGetResult(plan.get(), index));
    // All ones are NaN in every float type that has one, so an element that a
    // plan failed to write would show.
    results[index] = {
        spec.type, spec.getShape(shapes.getExtent()),
        std::vector<uint8_t>(spec.getBytes(shapes.getExtent()), 0xFF)};
    outputs.push_back(getView(results[index]));
  }

  auto pool = create<SlThreadPool>(slThreadPoolCreate, options.threads);
  SlLoadOptions load = {sizeof load, pool.get(), options.kernels, device.get(),
                        options.weights};
  auto model = create<SlModel>(slModelLoadWithOptions, plan.get(),
                               weights.data(), weights.size(), &load);
  auto context = create<SlContext>(slContextCreate, model.get(), pool.get());
  auto inputBuffers = upload(device.get(), inputs);
  auto outputBuffers = upload(device.get(), outputs);
  throwIfError(slContextPrepare(context.get(), shapes.getExtent()));

  std::vector<double> times(std::max(options.repeat, 1));
  for (double &time : times) {
    auto start = std::chrono::steady_clock::now();
    throwIfError(slContextRun(context.get(), inputs.data(), inputs.size(),
                              outputs.data(), outputs.size()));
    throwIfError(slContextWait(context.get()));
    time = std::chrono::duration<double, std::milli>(
               std::chrono::steady_clock::now() - start)
               .count();
  }
  for (size_t index = 0; index < outputBuffers.size(); ++index) {
    SlTensor host = getView(results[index]);
    throwIfError(slBufferDownload(outputBuffers[index].get(), &host));
  }
  options.files.write(results);
  if (options.repeat && device)
    std::printf("median %.4f ms (%d calls on %s)\n", getMedian(times),
                options.repeat, slDeviceGetName(device.get()));
  else if (options.repeat)
    std::printf("median %.4f ms (%d calls, %d threads, %s kernels)\n",
                getMedian(times), options.repeat,
                slThreadPoolGetNumThreads(pool.get()),
                slModelGetKernels(model.get()));
}

int main(int argc, char **argv) {
  return runTool("sl-run", [&] {
    Options options = parseOptions(argc, argv);
    if (options.wantsHelp)
      std::fputs(kUsage, stdout);
    else
      run(options);
    return 0;
  });
}
