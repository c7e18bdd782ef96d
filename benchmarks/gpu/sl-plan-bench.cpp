//===- sl-plan-bench.cpp - Times plans on any device, with no peer --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PlanRunner.h"
#include "support/Timing.h"
#include "support/Tool.h"

using namespace scaleloom;
using namespace scaleloom::bench;

static constexpr int kRounds = 9, kCalls = 20;

static void measure(const char *path, bool simulates) {
  auto plan = create<SlPlan>(slPlanOpenFile, path);
  auto device =
      simulates
          ? create<SlDevice>(slSimulatorOpen, slPlanGetTarget(plan.get(), 0), 0)
          : create<SlDevice>(slDeviceOpen, slPlanGetDeviceKind(plan.get()), 0);
  const GpuRunner run =
      createPlanRunner(device.get(), path, kCalls, /*waits=*/true);
  std::vector<double> seconds(kRounds);
  for (double &time : seconds)
    time = measureSeconds(run) / kCalls;
  const int64_t *shape = slPlanGetResult(plan.get(), 0).shape,
                k = slPlanGetArgument(plan.get(), 0).shape[1];
  const double median = getMedian(seconds);
  std::printf("%s on %s: %.1f us, %.2f TOPS\n", path,
              slDeviceGetName(device.get()), median * 1e6,
              2e-12 * double(shape[0] * shape[1] * k) / median);
  std::fflush(stdout);
}

int main(int argc, char **argv) {
  return runTool("sl-plan-bench", [&] {
    const bool simulates = argc > 1 && std::string_view(argv[1]) == "--sim";
    if (argc < 2 + simulates)
      fail("expected the plans of a kit's bench folder");
    for (const char *path : std::span(argv + 1 + simulates, argv + argc))
      measure(path, simulates);
    return 0;
  });
}
