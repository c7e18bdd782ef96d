//===- PlanFile.h - The container around a plan ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A plan file is this header, then a FlatBuffer of Plan.fbs:
//
//   bytes 0-7     "SLPLAN\r\n"
//   bytes 8-11    the format version
//   bytes 12-15   zero
//   bytes 16-23   the size of the body
//   bytes 24-31   the XXH3 64-bit hash of the body
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_ABI_PLANFILE_H
#define SCALELOOM_RUNTIME_ABI_PLANFILE_H

#include "abi/Plan_generated.h"

#include <optional>
#include <span>

namespace scaleloom::plan {

/// The most products in one Dot command.
inline constexpr size_t kMaxProducts = 4;

/// The newest format version. A file is written with the oldest version that
/// can hold its plan, so that older runtimes still open it.
inline constexpr uint32_t kFormatVersion = 5;
inline constexpr int64_t kDynamic = -1;
/// Buffers start on a multiple of this within their space.
inline constexpr int64_t kBufferAlignment = 64;
/// The most buffers that a generated function may take.
inline constexpr size_t kMaxTileBuffers = 1024;

inline bool hasBackup(const CommandT &command) {
  return command.attempt != 0 && !command.is_backup;
}

/// Whether this is control flow, which the host runs even in a GPU plan.
inline bool isControl(Action action) {
  return action >= Action::Compute && action <= Action::Jump;
}

std::vector<uint8_t> serialize(const PlanT &plan);

/// Joins the plan files of one function, compiled for several GPUs, into one.
std::vector<uint8_t> combine(std::span<const std::vector<uint8_t>> plans);

/// Throws an Error that says what is wrong with anything but an intact plan of
/// a known version. `bytes` must be aligned to 8.
std::unique_ptr<PlanT> deserialize(std::span<const uint8_t> bytes);

/// Where a plan whose file is in `folder` has its checkpoint; empty for none.
std::string getWeightsPath(const PlanT &plan, const std::string &folder);

} // namespace scaleloom::plan

#endif // SCALELOOM_RUNTIME_ABI_PLANFILE_H
