//===- Launches.cpp - A plan's own kernels --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Launches.h"

#include "core/Operand.h"
#include "support/Error.h"

using namespace scaleloom;
using namespace scaleloom::cuda;
using plan::LaunchArguments;

void KernelModule::Unload::operator()(CUmodule module) const {
  releaseOn(*gpu, [&] { gpu->driver.cuModuleUnload(module); });
}

/// A driver that is older than the assembler refuses the binary, and may still
/// take the text.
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

static void checkLaunch(const plan::LaunchT &launch) {
  bool isValid =
      launch.buffers.size() <= LaunchArguments::kMaxBuffers &&
      launch.tensor_maps.size() <= LaunchArguments::kMaxTensorMaps &&
      launch.shape.size() == launch.tile.size() &&
      std::ranges::all_of(launch.tile, [](int64_t size) { return size > 0; });
  for (const auto &map : launch.tensor_maps)
    isValid &= size_t(map->buffer) < launch.buffers.size();
  if (!isValid)
    requireValid("a launch has the wrong buffers or tiles");
}

KernelModule::KernelModule(const Gpu &gpu, const plan::PlanT &plan)
    : driver(gpu.driver), plan(plan), module(loadModule(driver, plan), {&gpu}) {
  for (const auto &command : plan.call->commands) {
    CUfunction &function = functions.emplace_back();
    const plan::LaunchT *launch = command->action.AsLaunch();
    if (!launch)
      continue;
    checkLaunch(*launch);
    driver.check(driver.cuModuleGetFunction(&function, module.get(),
                                            launch->symbol.c_str()),
                 "find a kernel of the plan");
    driver.check(driver.cuFuncSetAttribute(
                     function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     launch->shared_bytes),
                 "give a kernel its shared memory");
  }
}

static int64_t countBlocks(const plan::LaunchT &launch, int64_t extent) {
  int64_t count = 1;
  for (size_t dim = 0; dim < launch.shape.size(); ++dim)
    count *= divideCeil(launch.shape[dim] == plan::kDynamic ? extent
                                                            : launch.shape[dim],
                        launch.tile[dim]);
  if (launch.max_blocks > 0)
    return std::clamp<int64_t>(count, 1, launch.max_blocks);
  if (count > INT32_MAX)
    fail("a kernel needs ", count,
         " blocks, which is more than a GPU can launch");
  return count;
}

static void encodeTensorMap(const Driver &driver, const MatrixShape &shape,
                            uint8_t *data, CUtensorMap *map) {
  const cuuint64_t columns = shape.columns, rows = shape.rows,
                   batch = shape.batch;
  const cuuint64_t sizes[] = {columns, rows, batch},
                   strides[] = {columns, columns * rows};
  const cuuint32_t box[] = {128, 128, 1}, steps[] = {1, 1, 1};
  driver.check(driver.cuTensorMapEncodeTiled(
                   map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 3, data, sizes, strides,
                   box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                   CU_TENSOR_MAP_SWIZZLE_128B,
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
               "describe a tensor for TMA");
}

void KernelModule::launch(size_t command, const Frame &frame,
                          plan::DeviceStatus *status, CUstream stream) const {
  const plan::LaunchT &stored =
      *plan.call->commands[command]->action.AsLaunch();
  const int64_t blocks = countBlocks(stored, frame.extent);
  if (blocks == 0)
    return;
  alignas(CUtensorMap) LaunchArguments arguments = {
      {}, frame.extent, int64_t(command), status, {}};
  std::ranges::transform(
      stored.buffers, arguments.buffers,
      [&](const plan::Buffer &buffer) { return frame.resolve(buffer); });
  for (size_t index = 0; index < stored.tensor_maps.size(); ++index)
    encodeTensorMap(
        driver, {stored.tensor_maps[index]->shape, frame.extent},
        arguments.buffers[stored.tensor_maps[index]->buffer],
        reinterpret_cast<CUtensorMap *>(arguments.tensorMaps[index]));
  void *parameters[] = {&arguments};
  driver.check(driver.cuLaunchKernel(functions[command], unsigned(blocks), 1, 1,
                                     stored.threads, 1, 1, stored.shared_bytes,
                                     stream, parameters, nullptr),
               "launch a kernel");
}
