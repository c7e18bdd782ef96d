//===- Launch.h - What every GPU kernel is given ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Kernels include this, so it uses no C++ library. Changing it changes the plan
// format.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_ABI_LAUNCH_H
#define SCALELOOM_RUNTIME_ABI_LAUNCH_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::plan {

/// Each context has one, in device memory. Since the position is kept there, a
/// captured graph continues the sequence each time that it is launched.
struct DeviceStatus {
  static constexpr int kCounters = 4096;

  int32_t position;
  /// 0, or one plus the index of the first command that met a fault.
  int32_t fault;
  /// The index, or the number of tokens, that was at fault.
  int64_t culprit;
  /// Thread blocks that share a sum count here how many of them have finished.
  /// The counters are zero before and after each launch.
  int32_t counters[kCounters];
};

struct alignas(64) LaunchArguments {
  static constexpr int kMaxTensorMaps = 2, kMaxBuffers = 61;

  /// Each is a CUtensorMap.
  uint8_t tensorMaps[kMaxTensorMaps][128];
  int64_t extent;
  int64_t command;
  DeviceStatus *status;
  uint8_t *buffers[kMaxBuffers];
};

} // namespace scaleloom::plan

#endif // SCALELOOM_RUNTIME_ABI_LAUNCH_H
