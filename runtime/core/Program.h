//===- Program.h - An opened plan -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_PROGRAM_H
#define SCALELOOM_RUNTIME_CORE_PROGRAM_H

#include "core/Command.h"
#include "scaleloom/Layout/ExtentSolver.h"

namespace scaleloom {

struct CommandList {
  /// Null for those that a Sequencer runs.
  std::vector<std::unique_ptr<Command>> commands;
  int64_t arenaBytes = 0;
  cpu::ScratchSize scratch;
};

/// A plan that has been checked, with its code loaded. It is immutable.
struct Program {
  /// A relative path to the plan's weights starts from `folder`.
  explicit Program(std::span<const uint8_t> bytes, std::string folder = ".");
  Program(std::unique_ptr<plan::PlanT> plan, std::string folder);

  bool isWeight(size_t argument) const {
    return stored->arguments[argument]->is_weight;
  }

  const char *getDeviceKind() const;
  /// The largest dynamic extent of one call. A language model may need several
  /// runs of its commands for that.
  int64_t getMaxExtent() const;

  std::string folder;
  std::unique_ptr<plan::PlanT> stored;
  CodeLibrary code;
  std::vector<TensorSpec> arguments, results;
  /// Both are empty unless the plan names its extents.
  std::vector<Extent> sizes;
  NamedExtents extents;
  /// What runs on the host: `call` is empty for a GPU.
  CommandList load, call;
  /// The same plan for other GPUs, if it was compiled for several.
  std::vector<std::shared_ptr<const Program>> alternatives;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_PROGRAM_H
