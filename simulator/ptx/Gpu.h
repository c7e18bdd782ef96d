//===- Gpu.h - A simulated GPU ----------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_GPU_H
#define SCALELOOM_SIMULATOR_PTX_GPU_H

#include "ptx/Block.h"

#include <mutex>
#include <random>

namespace scaleloom::sim {

struct Module {
  std::vector<uint64_t> allocations;
  std::list<Kernel> kernels;
};

/// Runs each launch at once, a cluster at a time in the order that the seed
/// picks. Errors are thrown.
class Gpu {
public:
  Gpu(const Chip &chip, uint64_t seed) : chip(chip), random(seed) {}

  Module &load(std::string_view ptx);
  void unload(const Module &module);
  void checkSharedBytes(const Kernel &kernel, int64_t dynamicBytes) const;
  void run(const Launch &launch);
  /// Records that all launches so far have ended, so no later one can race with
  /// them. Reading or writing `memory` between launches has the same effect.
  void finishLaunches() { log.finishLaunches(); }

  /// As JSON, for each kernel in the order of its first launch.
  std::string getCounters() const;

  const Chip &chip;
  GlobalMemory memory;
  /// Held through each call of the driver.
  std::mutex mutex;

private:
  struct Record {
    std::string name;
    int64_t launches = 0;
    Counters counters = {};
    /// By the size of the allocation.
    std::map<int64_t, GlobalMemory::Traffic> traffic = {};
  };

  std::mt19937_64 random;
  WriteLog log;
  std::list<Module> modules;
  std::vector<Record> records;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_GPU_H
