//===- Devices.cpp - Opening a device by name -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "capi/Devices.h"
#include "capi/Handles.h"
#include "collectives/MpiJob.h"
#include "core/Ranks.h"
#include "cuda/CudaDevice.h"
#include "cuda/CudnnSearch.h"
#include "cuda/SimulatedDevice.h"
#include "hip/HipDevice.h"
#include "support/Error.h"
#include "support/Launcher.h"

using namespace scaleloom;

[[noreturn]] static void refuseKind(std::string_view kind) {
  if (kind != "cuda" && kind != "hip")
    fail("the device '", kind,
         "' is not available; the GPU devices are cuda and hip");
  fail("this runtime was built without the ", kind,
       " device; build it again with the headers of ",
       kind == "cuda" ? "CUDA and cuDNN" : "HIP");
}

std::shared_ptr<Device> capi::openDevice(std::string_view kind, int index) {
#ifdef SCALELOOM_HAS_CUDA
  if (kind == "cuda")
    return cuda::openDevice(index);
#endif
#ifdef SCALELOOM_HAS_HIP
  if (kind == "hip")
    return hip::openDevice(index);
#endif
  refuseKind(kind);
}

void capi::addCudnnFolder([[maybe_unused]] const char *folder) {
#ifdef SCALELOOM_HAS_CUDA
  cuda::addCudnnFolder(folder);
#endif
}

std::shared_ptr<Device> capi::openSimulator(std::string_view name,
                                            uint64_t seed) {
  const Chip *chip = lookupChip(name);
  if (!chip || chip->device == DeviceKind::Cpu) {
    std::string known;
    for (const Chip &other : getChips())
      if (other.device != DeviceKind::Cpu)
        known += (known.empty() ? "" : ", ") + std::string(other.name);
    fail("the simulator has no chip '", name, "'; it has ", known);
  }
#ifdef SCALELOOM_HAS_CUDA
  if (chip->device == DeviceKind::Cuda)
    return cuda::openSimulator(*chip, seed);
#endif
#ifdef SCALELOOM_HAS_HIP
  if (chip->device == DeviceKind::Hip)
    return hip::openSimulator(*chip, seed);
#endif
  refuseKind(chip->device == DeviceKind::Cuda ? "cuda" : "hip");
}

Job &scaleloom::joinJob(int ranks) {
  // Without mpirun, Open MPI would start a daemon only to report a single rank.
  if (Launcher::read().ranks == 1)
    requireRanks(ranks, 1);
#ifdef SCALELOOM_HAS_MPI
  return collectives::joinJob();
#else
  fail("the plan is for ", ranks,
       " ranks, but this runtime was built without collectives; build it again "
       "with Open MPI's header");
#endif
}
