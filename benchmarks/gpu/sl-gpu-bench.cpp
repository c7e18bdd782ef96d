//===- sl-gpu-bench.cpp - Our GPU dots beside NVIDIA's libraries ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contestants.h"
#include "support/Timing.h"
#include "support/Tool.h"

#include <algorithm>
#include <filesystem>

using namespace scaleloom;
using namespace scaleloom::bench;

static constexpr int kRounds = 21;

namespace {

/// Times work on the GPU itself, from cold caches. Clearing them also gives the
/// host time to queue the work, so that its launches are not counted.
class Timer {
public:
  Timer() {
    check(cuMemAlloc(&junk, kJunkWords * 4));
    check(cuEventCreate(&start, CU_EVENT_DEFAULT));
    check(cuEventCreate(&end, CU_EVENT_DEFAULT));
  }

  float measureMicroseconds(const GpuRunner &run) const {
    check(cuMemsetD32Async(junk, 0, kJunkWords, nullptr));
    check(cuEventRecord(start, nullptr));
    run();
    check(cuEventRecord(end, nullptr));
    check(cuStreamSynchronize(nullptr));
    float milliseconds = 0;
    check(cuEventElapsedTime(&milliseconds, start, end));
    return 1000 * milliseconds;
  }

private:
  static constexpr size_t kJunkWords = 64 << 20;

  CUdeviceptr junk = 0;
  CUevent start = nullptr, end = nullptr;
};

struct Contestant {
  const char *name;
  std::function<GpuRunner()> create;
  GpuRunner run = {};
  std::string obstacle = {};
  std::vector<float> times = {}, ratios = {};
};

} // namespace

/// `stem` is a path that ends in ACTIVATIONS-WEIGHTS-M-N-K.
static void compare(SlDevice *device, const Timer &timer,
                    const std::string &stem) {
  std::string name = std::filesystem::path(stem).filename(), activations,
              weights;
  std::ranges::replace(name, '-', ' ');
  int64_t m = 0, n = 0, k = 0;
  if (!(std::istringstream(name) >> activations >> weights >> m >> n >> k))
    fail("'", stem, "' is not named ACTIVATIONS-WEIGHTS-M-N-K");
  Contestant contestants[] = {
      {"ours", [&] { return createPlanRunner(device, stem + ".nvvm.slp"); }},
      {"cuDNN", [&] { return createPlanRunner(device, stem + ".cudnn.slp"); }},
      {"cuBLASLt",
       [&] {
         if (activations != weights)
           fail("it has no weight-only dot");
         return createCublasLtRunner(device, weights, m, n, k);
       }},
      {"bf16 cuBLAS", [&] { return createBf16Runner(device, m, n, k); }}};
  for (Contestant &contestant : contestants) {
    try {
      contestant.run = contestant.create();
      contestant.run();
    } catch (const Error &error) {
      if (&contestant == contestants)
        throw;
      contestant.obstacle = error.what();
    }
  }
  for (int round = 0; round < kRounds; ++round)
    for (Contestant &contestant : contestants)
      if (contestant.obstacle.empty()) {
        contestant.times.push_back(timer.measureMicroseconds(contestant.run));
        contestant.ratios.push_back(contestant.times.back() /
                                    contestants[0].times.back());
      }

  std::printf("%s x %s, M=%ld N=%ld K=%ld\n", activations.c_str(),
              weights.c_str(), m, n, k);
  for (const Contestant &contestant : contestants) {
    if (contestant.obstacle.empty())
      std::printf("  %-12s %10.1f us, %.2f times ours\n", contestant.name,
                  getMedian(contestant.times), getMedian(contestant.ratios));
    else
      std::printf("  %-12s unsupported: %s\n", contestant.name,
                  contestant.obstacle.c_str());
  }
  std::fflush(stdout);
}

int main(int argc, char **argv) {
  return runTool("sl-gpu-bench", [&] {
    if (argc < 2)
      fail("expected the plans of a kit's bench folder, without their "
           "extensions");
    auto device = create<SlDevice>(slDeviceOpen, "cuda", 0);
    CUdevice first = 0;
    CUcontext context = nullptr;
    check(cuDeviceGet(&first, 0));
    check(cuDevicePrimaryCtxRetain(&context, first));
    check(cuCtxPushCurrent(context));
    std::printf("%s: medians of %d interleaved rounds\n",
                slDeviceGetName(device.get()), kRounds);
    const Timer timer;
    for (const char *stem : std::span(argv + 1, argc - 1))
      compare(device.get(), timer, stem);
    return 0;
  });
}
