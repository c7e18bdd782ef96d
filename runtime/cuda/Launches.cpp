//===- Launches.cpp - A plan's own kernels, on an NVIDIA GPU --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Launches.h"

#include "scaleloom/Layout/Signature.h"

using namespace scaleloom;
using namespace scaleloom::cuda;

/// Tries the plan's cubin, and then its PTX: a driver that is older than ptxas
/// refuses the cubin, but may still compile the PTX.
static CUmodule loadModule(const Driver &driver, const plan::PlanT &plan) {
  CUmodule module = nullptr;
  if (!plan.device_binary.empty() &&
      driver.cuModuleLoadData(&module, plan.device_binary.data()) ==
          CUDA_SUCCESS)
    return module;
  const CUresult status =
      driver.cuModuleLoadData(&module, plan.device_source.c_str());
  if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    fail("the plan's kernels are in PTX ", plan.ptx_version / 10, ".",
         plan.ptx_version % 10, ", which this NVIDIA driver, for CUDA ",
         driver.version / 1000, ".", driver.version % 1000 / 10,
         ", cannot load; upgrade it");
  driver.check(status, "load the plan's kernels");
  return module;
}

/// Works around a driver bug. Up to CUDA 13.1, the driver can set bit 85 of the
/// map of a tensor under 128 KiB. Blackwell then forms wrong addresses for a
/// box that reaches out of bounds, as ours do. CUTLASS and Triton clear the bit
/// under the same conditions.
static void repairSmallMap(const Driver &driver, uint64_t bytes,
                           CUtensorMap *map) {
  if (driver.version <= 13010 && bytes < 128 << 10)
    map->opaque[1] &= ~(uint64_t(1) << 21);
}

static void encodeTensorMap(const Driver &driver, const MatrixShape &shape,
                            int boxRows, int codeBits, uint8_t *data,
                            CUtensorMap *map) {
  // 16U4_ALIGN16B and 16U6_ALIGN16B, which headers before CUDA 12.8 lack.
  constexpr int padded4 = 14, padded6 = 15;
  const auto type =
      codeBits == 8 ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : CUtensorMapDataType(codeBits == 4 ? padded4 : padded6);
  if (codeBits < 8 && reinterpret_cast<uintptr_t>(data) % 32 != 0)
    fail("TMA needs these ", codeBits, "-bit codes aligned to 32 bytes");
  const cuuint64_t columns = shape.columns, rows = shape.rows,
                   batch = shape.batch, rowBytes = columns * codeBits / 8;
  const cuuint64_t sizes[] = {columns, rows, batch},
                   strides[] = {rowBytes, rowBytes * rows};
  const cuuint32_t box[] = {128, cuuint32_t(boxRows), 1}, steps[] = {1, 1, 1};
  driver.check(driver.cuTensorMapEncodeTiled(
                   map, type, 3, data, sizes, strides, box, steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
               "describe a tensor for TMA");
  repairSmallMap(driver, batch * rows * rowBytes, map);
}

static CUresult launchInOrder(const Driver &driver, CUfunction function,
                              const plan::LaunchT &launch, unsigned blocks,
                              CUstream stream, void **parameters) {
  return driver.cuLaunchKernel(function, blocks, 1, 1, launch.threads, 1, 1,
                               launch.shared_bytes, stream, parameters,
                               nullptr);
}

/// A programmatic dependent launch: the kernel may start before earlier ones
/// end, and must itself wait for them before it uses their memory.
static CUresult launchDependent(const Driver &driver, CUfunction function,
                                const plan::LaunchT &launch, unsigned blocks,
                                CUstream stream, void **parameters) {
  CUlaunchAttribute attribute = {};
  attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config = {.gridDimX = blocks,
                                 .gridDimY = 1,
                                 .gridDimZ = 1,
                                 .blockDimX = unsigned(launch.threads),
                                 .blockDimY = 1,
                                 .blockDimZ = 1,
                                 .sharedMemBytes =
                                     unsigned(launch.shared_bytes),
                                 .hStream = stream,
                                 .attrs = &attribute,
                                 .numAttrs = 1};
  return driver.cuLaunchKernelEx(&config, function, parameters, nullptr);
}

namespace {

class CudaModule final : public KernelModule {
public:
  CudaModule(const Gpu &gpu, const plan::PlanT &plan)
      : gpu(gpu), plan(plan), module(loadModule(gpu.driver, plan), {&gpu}) {
    const Driver &driver = gpu.driver;
    for (const auto &command : plan.call->commands) {
      CUfunction &function = functions.emplace_back();
      const plan::LaunchT *launch = command->action.AsLaunch();
      if (!launch)
        continue;
      driver.check(driver.cuModuleGetFunction(&function, module.get(),
                                              launch->symbol.c_str()),
                   "find a kernel of the plan");
      driver.check(driver.cuFuncSetAttribute(
                       function,
                       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       launch->shared_bytes),
                   "give a kernel its shared memory");
    }
  }

  void launch(plan::LaunchArguments &arguments, unsigned blocks,
              void *stream) const override {
    const plan::LaunchT &stored =
        *plan.call->commands[arguments.command]->action.AsLaunch();
    CurrentGpu current(gpu);
    for (size_t index = 0; index < stored.tensor_maps.size(); ++index) {
      const auto &map = *stored.tensor_maps[index];
      encodeTensorMap(
          gpu.driver, {map.shape, arguments.extent}, map.box_rows,
          map.code_bits, arguments.buffers[map.buffer],
          reinterpret_cast<CUtensorMap *>(arguments.tensorMaps[index]));
    }
    void *parameters[] = {&arguments};
    const auto launchWith =
        startsEarly && stored.waits ? launchDependent : launchInOrder;
    gpu.driver.check(launchWith(gpu.driver, functions[arguments.command],
                                stored, blocks, static_cast<CUstream>(stream),
                                parameters),
                     "launch a kernel");
  }

private:
  struct Unload {
    void operator()(CUmodule module) const {
      releaseOn(*gpu, [&] { gpu->driver.cuModuleUnload(module); });
    }
    const Gpu *gpu;
  };

  const Gpu &gpu;
  const plan::PlanT &plan;
  std::unique_ptr<CUmod_st, Unload> module;
  /// For each command; null if it is no launch.
  std::vector<CUfunction> functions;
  /// Programmatic dependent launch, which graphs can hold from CUDA 12.3.
  bool startsEarly = gpu.driver.version >= 12030 &&
                     !isSwitchedOff("SCALELOOM_DEPENDENT_LAUNCH");
};

} // namespace

std::unique_ptr<KernelModule> cuda::loadKernels(const Gpu &gpu,
                                                const plan::PlanT &plan) {
  CurrentGpu current(gpu);
  return std::make_unique<CudaModule>(gpu, plan);
}
