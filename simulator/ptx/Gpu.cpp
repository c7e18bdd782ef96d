//===- Gpu.cpp - A simulated GPU ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Gpu.h"

#include "ptx/Cluster.h"
#include "ptx/Decoder.h"

#include <nlohmann/json.hpp>

#include <numeric>

using namespace scaleloom;
using namespace scaleloom::sim;

Module &Gpu::load(std::string_view ptx) {
  ModuleText text(ptx, memory);
  Module module = {text.allocations, {}};
  for (KernelText &kernel : text.kernels)
    module.kernels.push_back(decodeKernel(std::move(kernel), chip));
  if (text.target != chip.name)
    fail("the PTX is for ", text.target, ", and the chip is ", chip.name);
  return modules.emplace_back(std::move(module));
}

void Gpu::unload(const Module &module) {
  for (uint64_t address : module.allocations)
    memory.release(address);
  modules.remove_if([&](const Module &other) { return &other == &module; });
}

void Gpu::checkSharedBytes(const Kernel &kernel, int64_t dynamicBytes) const {
  const int64_t bytes =
      kernel.text.dynamicShared - SharedMemory::kStart + dynamicBytes;
  if (dynamicBytes < 0 || bytes > chip.sharedBytes)
    fail("PTX line ", kernel.text.line, ": ", kernel.text.name, " needs ",
         bytes, " bytes of shared memory, and ", chip.name, " has ",
         chip.sharedBytes);
}

static Dim3 getClusterSize(const Launch &launch) {
  constexpr uint32_t maxPortable = 8;
  const KernelText &text = launch.kernel.text;
  const Dim3 size = launch.cluster[0] ? launch.cluster
                    : text.cluster[0] ? text.cluster
                                      : Dim3{1, 1, 1};
  if (text.cluster[0] && size != text.cluster)
    fail(text.name, " is launched with clusters of another size than its own");
  for (size_t dim = 0; dim < size.size(); ++dim)
    if (size[dim] - 1 >= maxPortable || getVolume(size) > maxPortable ||
        launch.grid[dim] % size[dim] != 0)
      fail(text.name, " needs a grid of whole clusters, each of 1 to ",
           maxPortable, " blocks");
  return size;
}

void Gpu::run(const Launch &launch) {
  const KernelText &text = launch.kernel.text;
  const int64_t threads =
      int64_t(launch.threads[0]) * launch.threads[1] * launch.threads[2];
  if (threads < 1 || threads > std::min<int64_t>(text.maxThreads, 1024) ||
      std::ranges::count(launch.grid, 0))
    fail(text.name, " needs at least one block, of 1 to ", text.maxThreads,
         " threads");
  checkSharedBytes(launch.kernel, launch.dynamicSharedBytes);
  if (launch.dynamicSharedBytes > launch.kernel.maxDynamicSharedBytes)
    fail(text.name,
         " has more shared memory than cuFuncSetAttribute allowed it");

  // Traffic since the last launch was a copy or a fill, which waits for all
  // earlier launches.
  if (!memory.takeTraffic().empty())
    finishLaunches();
  log.startLaunch(launch.isDependent);
  Cluster cluster(launch, getClusterSize(launch), memory, log, random);
  Dim3 grid = launch.grid;
  for (size_t dim = 0; dim < grid.size(); ++dim)
    grid[dim] /= cluster.size[dim];
  std::vector<uint32_t> order(getVolume(grid));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  try {
    for (uint32_t index : order)
      cluster.run(unflatten(index, grid));
  } catch (const Error &error) {
    fail(text.name, ", ", error.what());
  }

  auto found = std::ranges::find(records, text.name, &Record::name);
  Record &record =
      found != records.end() ? *found : records.emplace_back(Record{text.name});
  ++record.launches;
  record.counters.instructions += cluster.counters.instructions;
  record.counters.mmas += cluster.counters.mmas;
  record.counters.bankConflicts += cluster.counters.bankConflicts;
  for (const GlobalMemory::Traffic &traffic : memory.takeTraffic()) {
    record.traffic[traffic.size].bytesRead += traffic.bytesRead;
    record.traffic[traffic.size].bytesWritten += traffic.bytesWritten;
  }
}

std::string Gpu::getCounters() const {
  using Json = nlohmann::ordered_json;
  Json kernels = Json::array();
  for (const Record &record : records) {
    Json global = Json::array();
    for (const auto &[size, traffic] : record.traffic)
      global.push_back({{"allocation", size},
                        {"read", traffic.bytesRead},
                        {"written", traffic.bytesWritten}});
    kernels.push_back({{"kernel", record.name},
                       {"launches", record.launches},
                       {"instructions", record.counters.instructions},
                       {"mmas", record.counters.mmas},
                       {"bank_conflicts", record.counters.bankConflicts},
                       {"global_bytes", global}});
  }
  return kernels.dump(2);
}
