//===- Chip.h - The table of chips ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_CHIP_H
#define SCALELOOM_LAYOUT_CHIP_H

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace scaleloom {

/// Plans store these numbers: append, never renumber.
enum class DeviceKind : uint8_t { Cpu, Cuda, Hip };

/// What kernels ask of a GPU. A later chip need not have an earlier one's.
namespace feature {
inline constexpr std::string_view kMma16 = "f16-bf16-mma";
/// Hopper: MMAs that four warps issue together, and that run asynchronously.
inline constexpr std::string_view kWgmma = "wgmma";
inline constexpr std::string_view kFp4Conversion = "fp4-conversion";
inline constexpr std::string_view kLaunchControl = "cluster-launch-control";
/// Datacenter Blackwell: block-scaled MMA from tensor memory.
inline constexpr std::string_view kTcgen05 = "tcgen05";
/// Consumer Blackwell: block-scaled MMA from a warp's registers.
inline constexpr std::string_view kBlockScaledWarpMma = "block-scaled-mma.sync";
inline constexpr std::string_view kDot4 = "v_dot4_i32_i8";
/// Listed only for chips on which the instruction keeps subnormal inputs.
inline constexpr std::string_view kDot2 = "v_dot2_f32_f16";
} // namespace feature

struct Chip {
  std::string_view name;
  DeviceKind device;
  std::string_view triple;
  /// A CPU's features are in LLVM's spelling, and affect only generated code:
  /// the runtime picks its dot kernels when it loads a plan.
  std::span<const std::string_view> features;
  /// 121 for sm_121a. It only tells the runtime which GPU to expect.
  int computeCapability = 0;
  /// The most shared memory that one thread block may have.
  int sharedBytes = 0;
  /// The PTX that its kernels need: 88 for 8.8.
  int ptxVersion = 0;
  /// For cost models, as on the most common card with this chip: its
  /// multiprocessors or compute units, L2 cache and attainable bandwidth.
  int multiprocessors = 0, cacheBytes = 0, bytesPerMicrosecond = 0;
};

/// The CPUs of each architecture are listed from the most capable down.
std::span<const Chip> getChips();

/// Null for an unknown name. The `a` of `sm_121a` may be left out.
const Chip *lookupChip(std::string_view name);

/// The error message for an unknown name.
std::string describeUnknownChip(std::string_view name);

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_CHIP_H
