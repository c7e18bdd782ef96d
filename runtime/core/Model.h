//===- Model.h - Loaded weights, and contexts that run them ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_MODEL_H
#define SCALELOOM_RUNTIME_CORE_MODEL_H

#include "core/Device.h"
#include "core/Program.h"
#include "core/Ranks.h"
#include "scaleloom/Runtime.h"
#include "support/Memory.h"

namespace scaleloom {

/// A program with its weights packed. Never changes once it is made.
struct Model {
  struct Options {
    std::shared_ptr<ThreadPool> pool;
    /// Empty for the fastest set.
    std::string_view kernels;
    /// Null only for a CPU plan.
    std::shared_ptr<Device> device;
    /// Empty for the path that the plan records.
    std::string_view weightsPath;
    /// Null for a plan of one rank. Otherwise all ranks load together.
    Job *job = nullptr;
  };

  Model(const std::shared_ptr<const Program> &program,
        std::span<const SlTensor> tensors, const Options &options);

  /// Null for a CPU plan, as is `executable`.
  std::shared_ptr<Device> device;
  /// For a plan with several targets, the program for this device.
  std::shared_ptr<const Program> program;
  /// Null for a plan of one rank.
  std::unique_ptr<Ranks> ranks;
  const cpu::KernelSet &kernels;
  std::unique_ptr<Executable> executable;
  Memory weights;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_MODEL_H
