//===- CudnnCheck.cpp - Has the real cuDNN plan each dot, with no GPU -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// sl-cudnn-check PLAN [wrong-k | wrong-block | extents EXTENT...]
//
// Builds each dot with the runtime's own graph builder, finalizes an execution
// plan for the chip that the plan names, and prints its workspace in bytes.
// `wrong-k` and `wrong-block` spoil a descriptor first. `extents` plans the
// largest extent and then each of these, and prints who would run each and the
// seconds that this took.
//
//===----------------------------------------------------------------------===//

#include "cuda/Engines.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Timing.h"
#include "support/Tool.h"

using namespace scaleloom;
using namespace scaleloom::cuda;

/// Plausible figures for each family, and not read from real cards.
static std::string describeDevice(int capability) {
  bool isConsumer = capability / 10 == 12;
  const std::pair<const char *, int64_t> fields[] = {
      {"deviceVer", capability * 10},
      {"multiProcessorCount", 132},
      {"warpSize", 32},
      {"maxSharedMemoryPerBlock", 49152},
      {"maxSharedMemoryPerBlockOptin", isConsumer ? 101376 : 232448},
      {"reservedSharedMemoryPerBlock", 1024},
      {"maxRegistersPerSM", 65536},
      {"maxCtasPerSM", isConsumer ? 24 : 32},
      {"maxThreadsPerBlock", 1024},
      {"maxThreadsPerSM", isConsumer ? 1536 : 2048},
      {"regsPerBlock", 65536},
      {"totalGlobalMem", int64_t(32) << 30},
      {"smClockRateKHz", 2'000'000},
      {"memClockRateKHz", 4'000'000},
      {"memoryBusWidth", isConsumer ? 512 : 5120},
      {"l2CacheSize", 50 << 20},
      {"supportCoopLaunch", 1},
      {"pciDeviceId", 0},
      {"isTccDriver", 0},
      {"cudaDeviceId", 0},
      {"driverVer", 13000}};
  std::string json = R"({"deviceName":"none","maxBlockSize":[1024,1024,64],)"
                     R"("maxGridSize":[2147483647,65535,65535])";
  for (auto [name, value] : fields)
    json += ",\"" + std::string(name) + "\":" + std::to_string(value);
  return json + "}";
}

static void timeEngine(EngineCache &cache, const plan::CommandT &command,
                       int64_t extent) {
  const char *chosen = "cudnn";
  const double seconds = measureSeconds([&] {
    try {
      cache.get(command, extent);
    } catch (const Error &) {
      if (!hasBackup(command))
        throw;
      chosen = "backup";
    }
  });
  std::printf("%s %.4f\n", chosen, seconds);
}

static void check(const char *path, std::string_view fault,
                  std::span<char *> extents) {
  std::unique_ptr<plan::PlanT> plan = plan::deserialize(readFile(path));
  const Cudnn &cudnn =
      Cudnn::get(plan->cudnn_version, plan->cudnn_version_reason);
  std::string json = describeDevice(plan->compute_capability);
  Descriptor properties(cudnn, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  properties
      .setAll(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
              std::span(json))
      .finalize("read the device's properties");

  for (const auto &command : plan->call->commands) {
    const plan::CudnnMatmulT *matmul = command->action.AsCudnnMatmul();
    if (!matmul)
      continue;
    if (fault == "extents") {
      EngineCache cache(cudnn, {nullptr, properties}, plan->max_extent);
      timeEngine(cache, *command, plan->max_extent);
      for (const char *extent : extents)
        timeEngine(cache, *command, std::stoll(extent));
      continue;
    }
    MatmulGraph graph(*matmul, plan->max_extent);
    if (fault == "wrong-k")
      graph.lhs.codes.sizes[2] /= 2;
    if (fault == "wrong-block")
      graph.lhs.block = graph.rhs.block = 12;
    Engine engine = Engines(cudnn, {nullptr, properties}, graph).get(0);
    std::puts(std::to_string(engine.workspaceBytes).c_str());
  }
}

int main(int argc, char **argv) {
  return runTool("sl-cudnn-check", [&] {
    if (argc < 2)
      fail("expected a plan");
    check(argv[1], argc > 2 ? argv[2] : "",
          {argv + std::min(argc, 3), argv + argc});
    return 0;
  });
}
