//===- Chip.cpp - The table of chips --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Chip.h"
#include "support/Spelling.h"

using namespace scaleloom;
using namespace scaleloom::feature;

static constexpr std::string_view kAvx2[] = {"avx2", "fma", "f16c"};
static constexpr std::string_view kHopper[] = {kMma16, kWgmma};
static constexpr std::string_view kDatacenterBlackwell[] = {
    kMma16, kFp4Conversion, kLaunchControl, kTcgen05};
static constexpr std::string_view kConsumerBlackwell[] = {
    kMma16, kFp4Conversion, kLaunchControl, kBlockScaledWarpMma};
static constexpr std::string_view kVega20[] = {kDot4, kDot2};
static constexpr std::string_view kCdna2[] = {kDot4};

static constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu";
static constexpr std::string_view kNvptx = "nvptx64-nvidia-cuda";

static constexpr std::string_view kAmdgcn = "amdgcn-amd-amdhsa";

static constexpr Chip kChips[] = {
    {"x86-64-avx2", DeviceKind::Cpu, kX86, kAvx2},
    {"x86-64", DeviceKind::Cpu, kX86, {}},
    {"aarch64", DeviceKind::Cpu, "aarch64-unknown-linux-gnu", {}},
    // H100 SXM, B200, B300, RTX 5090, GB10, MI50, MI100 and MI210.
    {"sm_90a", DeviceKind::Cuda, kNvptx, kHopper, 90, 232448, 80, 132, 50 << 20,
     3'000'000},
    {"sm_100a", DeviceKind::Cuda, kNvptx, kDatacenterBlackwell, 100, 232448, 87,
     148, 126 << 20, 6'000'000},
    {"sm_103a", DeviceKind::Cuda, kNvptx, kDatacenterBlackwell, 103, 232448, 88,
     148, 126 << 20, 6'000'000},
    {"sm_120a", DeviceKind::Cuda, kNvptx, kConsumerBlackwell, 120, 101376, 87,
     170, 96 << 20, 1'500'000},
    {"sm_121a", DeviceKind::Cuda, kNvptx, kConsumerBlackwell, 121, 101376, 88,
     48, 24 << 20, 230'000},
    {"gfx906", DeviceKind::Hip, kAmdgcn, kVega20, 0, 65536, 0, 60, 4 << 20,
     900'000},
    {"gfx908", DeviceKind::Hip, kAmdgcn, kVega20, 0, 65536, 0, 120, 8 << 20,
     1'000'000},
    {"gfx90a", DeviceKind::Hip, kAmdgcn, kCdna2, 0, 65536, 0, 104, 8 << 20,
     1'300'000},
};

std::span<const Chip> scaleloom::getChips() { return kChips; }

const Chip *scaleloom::lookupChip(std::string_view name) {
  for (const Chip &chip : kChips)
    if (name == chip.name ||
        (chip.device == DeviceKind::Cuda &&
         name == chip.name.substr(0, chip.name.size() - 1)))
      return &chip;
  return nullptr;
}

std::string scaleloom::describeUnknownChip(std::string_view name) {
  std::string text = name == "host"
                         ? "no target runs on this machine"
                         : "unknown target '" + std::string(name) + "'";
  std::vector<std::string> names = {"host"};
  text += "; the targets are host";
  for (const Chip &chip : kChips)
    text += ", " + names.emplace_back(chip.name);
  return text + (name == "host" ? "" : suggest(name, names));
}
