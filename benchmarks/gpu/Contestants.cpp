//===- Contestants.cpp - Ways to compute one dot on a GPU -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contestants.h"

#include "scaleloom/Layout/Format.h"

#include <cublasLt.h>
#include <cublas_v2.h>

using namespace scaleloom;
using namespace scaleloom::bench;
using enum ElementType;

void bench::check(CUresult status) {
  const char *text = nullptr;
  if (status != CUDA_SUCCESS)
    fail(cuGetErrorString(status, &text) == CUDA_SUCCESS
             ? text
             : "an unknown CUDA error");
}

static void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(cublasGetStatusString(status));
}

static std::shared_ptr<SlBuffer> uploadRandom(SlDevice *device,
                                              ElementType type,
                                              std::vector<int64_t> shape,
                                              bool isScale = false) {
  HostTensor tensor = makeRandom(type, std::move(shape), isScale);
  const SlTensor view = getView(tensor);
  return create<SlBuffer>(slBufferUpload, device, &view);
}

static void *getData(const std::shared_ptr<SlBuffer> &buffer) {
  return slBufferGetTensor(buffer.get()).data;
}

/// Calls `make(&object, arguments...)`, and owns the result.
template <typename T>
static std::shared_ptr<T> own(cublasStatus_t (*destroy)(T *), auto make,
                              auto... arguments) {
  T *object = nullptr;
  require(make(&object, arguments...));
  return {object, destroy};
}

// cuBLAS is column-major, so it computes the transpose: weights first.

GpuRunner bench::createCublasLtRunner(SlDevice *device,
                                      const std::string &format, int64_t m,
                                      int64_t n, int64_t k) {
  const ElementType element = format == "mxfp8" ? E4M3 : E2M1,
                    scale = format == "nvfp4" ? E4M3 : E8M0;
  constexpr size_t workspaceBytes = 32 << 20;
  auto uploadScales = [&](int64_t rows) {
    return uploadRandom(
        device, scale,
        {roundUp(rows, 128), roundUp(k / (scale == E4M3 ? 16 : 32), 4)}, true);
  };
  auto x = uploadRandom(device, element, {m, k}),
       w = uploadRandom(device, element, {n, k}),
       y = uploadRandom(device, BF16, {m, n}), xScales = uploadScales(m),
       wScales = uploadScales(n),
       workspace = uploadRandom(device, U8, {workspaceBytes});

  auto handle = own(cublasLtDestroy, cublasLtCreate);
  auto dot = own(cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate,
                 CUBLAS_COMPUTE_32F, CUDA_R_32F);
  auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
    require(cublasLtMatmulDescSetAttribute(
        dot.get(), name, static_cast<const void *>(&value), sizeof value));
  };
  const int32_t mode = scale == E4M3 ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3
                                     : CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t(CUBLAS_OP_T));
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, getData(wScales));
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, getData(xScales));
  auto describe = [](cudaDataType type, int64_t rows, int64_t columns) {
    return own(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, type,
               rows, columns, rows);
  };
  const cudaDataType codes = element == E2M1 ? CUDA_R_4F_E2M1 : CUDA_R_8F_E4M3;
  auto a = describe(codes, k, n), b = describe(codes, k, m),
       c = describe(CUDA_R_16BF, n, m);

  auto preference =
      own(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreferenceCreate);
  require(cublasLtMatmulPreferenceSetAttribute(
      preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      &workspaceBytes, sizeof workspaceBytes));
  cublasLtMatmulHeuristicResult_t best = {};
  int count = 0;
  require(cublasLtMatmulAlgoGetHeuristic(handle.get(), dot.get(), a.get(),
                                         b.get(), c.get(), c.get(),
                                         preference.get(), 1, &best, &count));
  if (count == 0)
    fail("it has no algorithm");
  return [=, scales = std::pair(xScales, wScales)] {
    const float one = 1, zero = 0;
    require(cublasLtMatmul(handle.get(), dot.get(), &one, getData(w), a.get(),
                           getData(x), b.get(), &zero, getData(y), c.get(),
                           getData(y), c.get(), &best.algo, getData(workspace),
                           workspaceBytes, nullptr));
  };
}

GpuRunner bench::createBf16Runner(SlDevice *device, int64_t m, int64_t n,
                                  int64_t k) {
  auto handle = own(cublasDestroy, cublasCreate);
  auto x = uploadRandom(device, BF16, {m, k}),
       w = uploadRandom(device, BF16, {n, k}),
       y = uploadRandom(device, BF16, {m, n});
  return [=] {
    const float one = 1, zero = 0;
    require(cublasGemmEx(handle.get(), CUBLAS_OP_T, CUBLAS_OP_N, int(n), int(m),
                         int(k), &one, getData(w), CUDA_R_16BF, int(k),
                         getData(x), CUDA_R_16BF, int(k), &zero, getData(y),
                         CUDA_R_16BF, int(n), CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT));
  };
}
