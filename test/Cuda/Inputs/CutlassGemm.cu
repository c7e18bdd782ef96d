//===- CutlassGemm.cu - CUTLASS's NVFP4 GEMM, through the driver ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Checks the simulator against kernels that we did not write. CUTLASS builds
// the kernel and its parameters; this launches the kernel's PTX on files of
// bytes.
//
// Usage: PROGRAM PTX M N K A A_SCALES B B_SCALES RESULT
//
//===----------------------------------------------------------------------===//

#include <cuda.h>
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <fstream>
#include <iostream>
#include <vector>

using Chip = cutlass::arch::CHIP;
using Operand = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
using Tile = cute::Shape<cute::_128, cute::_128, cute::Int<TILE_K>>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
using Unit = cutlass::arch::OpClassBlockScaledTensorOp;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Chip, Unit, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, void, RowMajor, 4, float, RowMajor, 4,
    cutlass::epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Chip, Unit, Operand, RowMajor, 32, Operand, ColumnMajor, 32, float, Tile,
    Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(
        Epilogue::SharedStorage)>,
    cutlass::gemm::collective::KernelScheduleAuto>::CollectiveOp;
using Kernel =
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                         Mainloop, Epilogue>;

extern "C" __global__
__launch_bounds__(Kernel::MaxThreadsPerBlock,
                  1) void gemm(const __grid_constant__ Kernel::Params params) {
  extern __shared__ __align__(1024) char shared[];
  Kernel()(params, shared);
}

static void check(CUresult status) {
  const char *text = nullptr;
  if (status == CUDA_SUCCESS)
    return;
  cuGetErrorString(status, &text);
  std::cerr << text << "\n";
  std::exit(1);
}

static std::string read(const char *path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <typename T> static T *upload(const std::string &bytes) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes.size()));
  check(cuMemcpyHtoD(address, bytes.data(), bytes.size()));
  return reinterpret_cast<T *>(address);
}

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
  using Codes = Operand::DataType;
  using Scales = Operand::ScaleFactorType;
  using Layouts = Mainloop::Sm1xxBlkScaledConfig;
  std::string result(size_t(m) * n * sizeof(float), '\xFF');
  auto *output = upload<float>(result);
  Kernel::Arguments arguments = {};
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = {m, n, k, 1};
  arguments.mainloop = {
      upload<Codes>(read(argv[5])),
      {k, cute::_1(), 0},
      upload<Codes>(read(argv[7])),
      {k, cute::_1(), 0},
      upload<Scales>(read(argv[6])),
      Layouts::tile_atom_to_shape_SFA(arguments.problem_shape),
      upload<Scales>(read(argv[8])),
      Layouts::tile_atom_to_shape_SFB(arguments.problem_shape)};
  arguments.epilogue = {
      {1, 0}, nullptr, {n, cute::_1(), 0}, output, {n, cute::_1(), 0}};
  arguments.hw_info.sm_count = arguments.hw_info.max_active_clusters = 4;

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
  std::ofstream(argv[9], std::ios::binary) << result;
}
