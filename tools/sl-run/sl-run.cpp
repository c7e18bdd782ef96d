//===- sl-run.cpp - Runs a plan on .npy files -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Profile.h"
#include "capi/Handles.h"
#include "core/Ranks.h"
#include "support/CommandLine.h"
#include "support/File.h"
#include "support/Launcher.h"
#include "support/Timing.h"
#include "support/Tool.h"
#include "weights/Fingerprint.h"

#include <algorithm>
#include <thread>

using namespace scaleloom;

static constexpr Flag kFlags[] = {
    {"input", "FILE", "One .npy for each argument, weights included, in order"},
    {"output", "FILE", "One .npy for each result, in order"},
    {"weights", "PATH", "The checkpoint, if it is not where the plan says"},
    {"threads", "N", "By default, one for each available core"},
    {"repeat", "N", "Load once, call N times, and print the median time"},
    {"chunk", "N",
     "Give each of a language model's sequences N tokens per call; by default "
     "all"},
    {"profile", "[FILE]",
     "Print each command's time, and write a Chrome trace"},
    {"device", "D",
     "cpu, cuda, hip, cuda:N for GPU N, sim or sim:TARGET; by default the "
     "plan's own"},
    {"seed", "N", "The order of the simulator's warps"},
    {"counters", nullptr, "Print what the simulator counted, as JSON"},
    {"kernels", "SET",
     "Such as avx2, neon or portable; by default the fastest here"}};

namespace {
struct Options {
  explicit Options(CommandLine &line)
      : device(line.takeLast("device").value_or("")),
        kernels(line.takeLast("kernels").value_or("")),
        weights(line.takeLast("weights").value_or("")),
        files{line.takeAll("input"), line.takeAll("output")},
        threads(int(line.takeCount("threads").value_or(0))),
        repeat(int(line.takeCount("repeat").value_or(0))),
        chunk(int(line.takeCount("chunk").value_or(0))),
        seed(int(line.takeCount("seed", 0).value_or(0))),
        profile(line.takeLast("profile")),
        wantsCounters(line.takeLast("counters")) {
    if (line.positionals.size() != 1)
      fail("expected one plan, but got ", line.positionals.size(),
           "; see --help");
    plan = line.positionals[0];
  }

  std::string plan, device, kernels, weights;
  CallFiles files;
  int threads, repeat, chunk, seed;
  /// Empty for a table with no trace.
  std::optional<std::string> profile;
  bool wantsCounters;
};
} // namespace

/// Null for the CPU.
static Handle<SlDevice> openDevice(const SlPlan *plan, const Options &options) {
  const std::string needed = slPlanGetDeviceKind(plan),
                    name = options.device.empty() ? needed : options.device;
  const size_t colon = name.find(':');
  if (name.substr(0, colon) == "sim" && needed != "cpu")
    return create<SlDevice>(slSimulatorOpen,
                            colon == std::string::npos
                                ? slPlanGetTarget(plan, 0)
                                : &name[colon + 1],
                            options.seed);
  if (name.substr(0, colon) != needed)
    fail("the device '", name, "' cannot run this plan; use --device=", needed);
  if (options.wantsCounters || options.seed)
    fail("--counters and --seed are for --device=sim");
  if (name == "cpu")
    return nullptr;
  int index = colon == std::string::npos
                  ? (slPlanGetNumRanks(plan) > 1 ? slGetLocalRank() : 0)
                  : int(parseCount("device", name.substr(colon + 1), 0));
  return create<SlDevice>(slDeviceOpen, needed.c_str(), index);
}

/// Starts a language model's sequence afresh, and gives it `chunk` tokens at a
/// time.
static void runInChunks(SlContext *context, std::span<const SlTensor> inputs,
                        std::span<const SlTensor> outputs, int64_t chunk) {
  throwIfError(slContextRewind(context, 0));
  std::vector<SlTensor> tensors(inputs.begin(), inputs.end());
  tensors.insert(tensors.end(), outputs.begin(), outputs.end());
  std::vector<TensorSpec> specs(tensors.size());
  std::ranges::transform(tensors, specs.begin(), getSpec);
  int64_t left = inputs[0].shape[0];
  do {
    for (size_t index = 0; index < tensors.size(); ++index) {
      specs[index].shape[0] = std::min(left, chunk);
      tensors[index].shape = specs[index].shape.data();
    }
    throwIfError(slContextRun(context, tensors.data(), inputs.size(),
                              tensors.data() + inputs.size(), outputs.size()));
    for (size_t index = 0; index < tensors.size(); ++index)
      tensors[index].data = static_cast<uint8_t *>(tensors[index].data) +
                            specs[index].getBytes(0);
  } while ((left -= chunk) > 0);
}

/// The same for tokens `[B, T]`, which are in host memory. A call takes `chunk`
/// of each sequence.
static void runSequences(SlContext *context, SlDevice *device,
                         const SlTensor &tokens, HostTensor &logits,
                         int64_t chunk) {
  const int64_t count = tokens.shape[0], length = tokens.shape[1];
  if (length == 0)
    fail("the prompt is empty; give at least one token");
  const int64_t rowBytes = std::ssize(logits.data) / count / length;
  const auto *first = static_cast<const int32_t *>(tokens.data);
  for (int64_t sequence = 0; sequence < count; ++sequence)
    throwIfError(slSequenceRewind(context, sequence, 0));
  for (int64_t done = 0; done < length; done += chunk) {
    const int64_t size = std::min(chunk, length - done),
                  bytes = size * rowBytes;
    std::vector<SlSequenceStep> steps(count);
    for (int64_t sequence = 0; sequence < count; ++sequence)
      steps[sequence] = {sequence, first + sequence * length + done,
                         size_t(size), SL_LOGITS_ALL};
    HostTensor part = {logits.type,
                       {logits.shape.begin() + 1, logits.shape.end()},
                       std::vector<uint8_t>(count * bytes)};
    part.shape[0] = count * size;
    SlTensor host = getView(part), output = host;
    const auto buffers = upload(device, {&output, 1});
    throwIfError(slContextAdvance(context, steps.data(), count, &output));
    throwIfError(slContextWait(context));
    if (device)
      throwIfError(slBufferDownload(buffers[0].get(), &host));
    for (int64_t sequence = 0; sequence < count; ++sequence)
      std::copy_n(part.data.begin() + sequence * bytes, bytes,
                  logits.data.begin() + (sequence * length + done) * rowBytes);
  }
}

/// Summarises the flags and inputs that must be the same on every rank.
static std::string describeCalls(const Options &options,
                                 std::span<const SlTensor> inputs) {
  std::string text = std::to_string(options.chunk) + " " +
                     std::to_string(options.repeat) + " " +
                     std::to_string(options.profile.has_value());
  for (const SlTensor &input : inputs)
    text += formatShape(getSpec(input).shape) +
            std::to_string(hashBytes(input.data, getSpec(input).getBytes(0)));
  return text;
}

static void run(const Options &options) {
  auto plan = create<SlPlan>(slPlanOpenFile, options.plan.c_str());
  const int ranks = slPlanGetNumRanks(plan.get());
  requireRanks(ranks, Launcher::read().ranks);
  std::vector<std::string> written = options.files.outputs;
  if (options.profile && !options.profile->empty())
    written.push_back(*options.profile);
  checkDistinctFiles(options.files.inputs, written);
  checkDistinctFiles({&options.plan, 1}, written);
  protectCheckpoint(getWeightsPath(plan.get()), written);
  protectCheckpoint(options.weights, written);
  for (const std::string &output : options.files.outputs)
    if (options.profile && isSameOutput(output, *options.profile))
      fail("'", output, "' is given as two outputs");
  FILE *printed = options.profile || options.repeat || options.wantsCounters
                      ? getPrintStream(written)
                      : stdout;
  const int64_t maxContext = slPlanGetMaxContext(plan.get());
  if (options.chunk && !maxContext)
    fail("--chunk is for language models, and this plan keeps no state");
  Handle<SlDevice> device = openDevice(plan.get(), options);

  std::vector<TensorSpec> specs(slPlanGetNumArguments(plan.get()));
  for (size_t index = 0; index < specs.size(); ++index)
    specs[index] = getSpec(slPlanGetArgument(plan.get(), index));
  std::vector<HostTensor> results(slPlanGetNumResults(plan.get()));
  ShapeChecker shapes =
      slPlanGetNumExtents(plan.get()) > 0
          ? ShapeChecker::forStaticSizes()
          : ShapeChecker(slPlanGetMaxExtent(plan.get()), maxContext > 0);
  shapes.allowSequences(slPlanGetMaxSequences(plan.get()));
  std::vector<HostTensor> arguments =
      options.files.read(specs, results.size(), shapes);
  if (options.files.outputs.empty() && !options.repeat && !options.profile &&
      !options.wantsCounters)
    fail("nothing to do; pass --output for each result, or --repeat");

  std::vector<SlTensor> weights, inputs, outputs;
  for (size_t index = 0; index < arguments.size(); ++index)
    (slPlanIsWeight(plan.get(), index) ? weights : inputs)
        .push_back(getView(arguments[index]));
  for (auto &[type, shape] : getResultSpecs(plan.get(), inputs)) {
    // All ones are NaN in every float type that has one, so an element that a
    // plan failed to write would show.
    HostTensor &result = results[outputs.size()];
    result = {type, shape,
              std::vector<uint8_t>(TensorSpec{type, shape}.getBytes(0), 0xFF)};
    outputs.push_back(getView(result));
  }

  auto pool = create<SlThreadPool>(slThreadPoolCreate, options.threads);
  SlLoadOptions load = {sizeof load, pool.get(), options.kernels.c_str(),
                        device.get(), options.weights.c_str()};
  auto model = create<SlModel>(slModelLoadWithOptions, plan.get(),
                               weights.data(), weights.size(), &load);
  if (ranks > 1)
    joinJob(ranks).requireSame(describeCalls(options, inputs),
                               "other inputs or flags");
  auto context = create<SlContext>(slContextCreate, model.get(), pool.get());
  // `runSequences` takes its tokens and logits in host memory.
  SlDevice *holder = shapes.getSequences() > 0 ? nullptr : device.get();
  auto inputBuffers = upload(holder, inputs);
  auto outputBuffers = upload(holder, outputs);
  throwIfError(slContextPrepare(context.get(), shapes.getExtent()));

  Profile profile;
  if (options.profile)
    profile.watch(context.get());
  std::vector<double> times(std::max(options.repeat, 1));
  auto call = [&] {
    if (shapes.getSequences() > 0)
      runSequences(context.get(), device.get(), inputs[0], results[0],
                   options.chunk ? options.chunk : maxContext);
    else if (maxContext)
      runInChunks(context.get(), inputs, outputs,
                  options.chunk ? options.chunk : maxContext);
    else
      throwIfError(slContextRun(context.get(), inputs.data(), inputs.size(),
                                outputs.data(), outputs.size()));
    throwIfError(slContextWait(context.get()));
  };
  for (double &time : times)
    time = 1e3 * measureSeconds(call);
  while (const char *warning = slModelTakeWarning(model.get()))
    std::fprintf(stderr, "sl-run: warning: %s\n", warning);
  for (size_t index = 0; index < outputBuffers.size(); ++index) {
    SlTensor host = getView(results[index]);
    throwIfError(slBufferDownload(outputBuffers[index].get(), &host));
  }
  // Nothing is written until every rank has come this far.
  if (ranks > 1)
    joinJob(ranks).exchange("");
  if (slModelGetRank(model.get()) != 0)
    return;
  OutputFiles trace;
  if (written.size() > options.files.outputs.size())
    trace.add(written.back(), profile.toChromeTrace());
  options.files.write(results);
  trace.commit();
  if (options.profile)
    std::fputs(profile.toTable().c_str(), printed);
  if (const char *json = nullptr; options.wantsCounters) {
    throwIfError(slSimulatorGetCounters(device.get(), &json));
    std::fprintf(printed, "%s\n", json);
  }
  if (options.repeat && device)
    std::fprintf(printed, "median %.4f ms (%d calls on %s)\n", getMedian(times),
                 options.repeat, slDeviceGetName(device.get()));
  else if (options.repeat)
    std::fprintf(printed, "median %.4f ms (%d calls, %d threads, %s kernels)\n",
                 getMedian(times), options.repeat,
                 slThreadPoolGetNumThreads(pool.get()),
                 slModelGetKernels(model.get()));
}

int main(int argc, char **argv) {
  return runTool("sl-run", [&] {
    try {
      const Usage usage = {
          "Runs a plan on .npy files",
          "sl-run [options] <PLAN>\n\nA plan for N ranks runs as 'mpirun -n N "
          "sl-run ...'. Rank 0 writes and prints.",
          kFlags};
      CommandLine line(usage, argc, argv);
      if (line.takeLast("help"))
        std::fputs(usage.getHelp().c_str(), stdout);
      else
        run(Options(line));
    } catch (const Error &) {
      // Wait, so that an error which all ranks have is printed only once: when
      // rank 0 fails, mpirun ends the others.
      if (Launcher::read().rank != 0)
        std::this_thread::sleep_for(std::chrono::seconds(3));
      throw;
    }
    return 0;
  });
}
