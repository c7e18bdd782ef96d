//===- CutlassLaunch.h - Runs a CUTLASS GEMM's PTX --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Checks the simulator against kernels that we did not write. CUTLASS builds
// the kernel and its parameters; this launches the kernel's PTX on files of
// bytes, through the driver. Include it after defining `Kernel`.
//
// Usage: PROGRAM PTX M N K RESULT INPUT...
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TEST_CUDA_INPUTS_CUTLASSLAUNCH_H
#define SCALELOOM_TEST_CUDA_INPUTS_CUTLASSLAUNCH_H

#include <cuda.h>

#include <fstream>
#include <iostream>

extern "C" __global__ __launch_bounds__(Kernel::MaxThreadsPerBlock, 1)
#if CLUSTER > 1
    __cluster_dims__(CLUSTER, 1, 1)
#endif
        void gemm(const __grid_constant__ Kernel::Params params) {
  extern __shared__ __align__(1024) char shared[];
  Kernel()(params, shared);
}

inline void check(CUresult status) {
  const char *text = nullptr;
  if (status == CUDA_SUCCESS)
    return;
  cuGetErrorString(status, &text);
  std::cerr << text << "\n";
  std::exit(1);
}

inline std::string read(const char *path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <typename T> T *upload(const std::string &bytes) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes.size()));
  check(cuMemcpyHtoD(address, bytes.data(), bytes.size()));
  return reinterpret_cast<T *>(address);
}

/// Gives `arguments.mainloop` the operands, from the files at `inputs`.
static void setOperands(Kernel::Arguments &arguments, char **inputs);

int main(int, char **argv) {
  CUdevice device;
  CUcontext context;
  CUmodule module;
  CUfunction function;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxPushCurrent(context));
  check(cuModuleLoadData(&module, read(argv[1]).c_str()));
  check(cuModuleGetFunction(&function, module, "gemm"));

  const int m = std::atoi(argv[2]), n = std::atoi(argv[3]),
            k = std::atoi(argv[4]);
  using Result = Kernel::ElementD;
  std::string result(size_t(m) * n * sizeof(Result), '\xFF');
  auto *output = upload<Result>(result);
  Kernel::Arguments arguments = {};
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = {m, n, k, 1};
  setOperands(arguments, argv + 6);
  arguments.epilogue = {
      {1, 0}, nullptr, {n, cute::_1(), 0}, output, {n, cute::_1(), 0}};
  arguments.hw_info.sm_count = 4;
  arguments.hw_info.max_active_clusters = 4 / CLUSTER;

  Kernel::Params params = Kernel::to_underlying_arguments(arguments, nullptr);
  void *parameters[] = {&params};
  const dim3 grid = Kernel::get_grid_shape(params),
             block = Kernel::get_block_shape();
  check(cuFuncSetAttribute(function,
                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           Kernel::SharedStorageSize));
  check(cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y,
                       block.z, Kernel::SharedStorageSize, nullptr, parameters,
                       nullptr));
  check(cuMemcpyDtoH(result.data(), reinterpret_cast<CUdeviceptr>(output),
                     result.size()));
  std::ofstream(argv[5], std::ios::binary) << result;
}

#endif // SCALELOOM_TEST_CUDA_INPUTS_CUTLASSLAUNCH_H
