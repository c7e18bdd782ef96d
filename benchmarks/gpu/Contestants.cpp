//===- Contestants.cpp - cuBLAS's ways to compute one dot -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contestants.h"

#include "scaleloom/Layout/Format.h"
#include "support/Memory.h"
#include "timing/RandomTensor.h"

#include <algorithm>
#include <cublasLt.h>
#include <cublas_v2.h>

using namespace scaleloom;
using timing::Role;
using enum ElementType;

static constexpr size_t kWorkspaceBytes = 32 << 20;

static void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(cublasGetStatusString(status));
}

/// Calls `make(&object, arguments...)`, and owns the result.
template <typename T>
static std::shared_ptr<T> own(cublasStatus_t (*destroy)(T *), auto make,
                              auto... arguments) {
  T *object = nullptr;
  require(make(&object, arguments...));
  return {object, destroy};
}

namespace {
struct Dot {
  std::string activations, weights;
  int64_t m = 0, n = 0, k = 0;
};

/// Owns the random operands of one cuBLAS matmul. cuBLAS is column-major, so it
/// is given the weights first, and computes the transpose of our result.
class Peer : public timing::Contestant {
public:
  int getNumCopies() const override { return int(weights.size()); }

protected:
  Peer(std::shared_ptr<GpuDevice> gpu, const Dot &dot, ElementType element)
      : device(std::move(gpu)), x(upload(element, {dot.m, dot.k})[0]),
        y(upload(BF16, {dot.m, dot.n})[0]),
        workspace(memory.emplace_back(kWorkspaceBytes, device).data()),
        weights(upload(element, {dot.n, dot.k},
                       timing::countCopies(
                           *device, getDeviceBytes(element, dot.n * dot.k)))) {}

  std::vector<uint8_t *> upload(ElementType type, std::vector<int64_t> shape,
                                int copies = 1, Role role = Role::Codes) {
    const int64_t count = shape[0] * shape[1];
    const HostTensor host =
        timing::makeRandom(type, std::move(shape), role, memory.size());
    std::vector<uint8_t *> pointers(copies);
    for (uint8_t *&pointer : pointers) {
      pointer = memory.emplace_back(getDeviceBytes(type, count), device).data();
      device->upload(type, count, host.data.data(), pointer);
    }
    return pointers;
  }

  std::shared_ptr<GpuDevice> device;
  std::vector<Memory> memory;
  uint8_t *x, *y, *workspace;
  std::vector<uint8_t *> weights;
  const float one = 1, zero = 0;
};

class Bf16Peer final : public Peer {
public:
  Bf16Peer(const std::shared_ptr<GpuDevice> &gpu, const Dot &dot)
      : Peer(gpu, dot, BF16), m(int(dot.m)), n(int(dot.n)), k(int(dot.k)) {}

  void queue(int copy, void *stream) override {
    // Setting the stream drops the workspace, and a graph needs one.
    require(cublasSetStream(handle.get(), static_cast<cudaStream_t>(stream)));
    require(cublasSetWorkspace(handle.get(), workspace, kWorkspaceBytes));
    require(cublasGemmEx(handle.get(), CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one,
                         weights[copy], CUDA_R_16BF, k, x, CUDA_R_16BF, k,
                         &zero, y, CUDA_R_16BF, n, CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT));
  }

private:
  int m, n, k;
  std::shared_ptr<cublasContext> handle = own(cublasDestroy, cublasCreate);
};

class BlockScaledPeer final : public Peer {
public:
  BlockScaledPeer(const std::shared_ptr<GpuDevice> &gpu, const Dot &dot,
                  const Format &format);

  void queue(int copy, void *stream) override {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales[copy]);
    require(cublasLtMatmul(handle.get(), matmul.get(), &one, weights[copy],
                           a.get(), x, b.get(), &zero, y, c.get(), y, c.get(),
                           &best.algo, workspace, kWorkspaceBytes,
                           static_cast<cudaStream_t>(stream)));
  }

private:
  void set(cublasLtMatmulDescAttributes_t name, auto value) {
    require(cublasLtMatmulDescSetAttribute(
        matmul.get(), name, static_cast<const void *>(&value), sizeof value));
  }

  std::shared_ptr<cublasLtContext> handle =
      own(cublasLtDestroy, cublasLtCreate);
  std::shared_ptr<cublasLtMatmulDescOpaque_t> matmul =
      own(cublasLtMatmulDescDestroy, cublasLtMatmulDescCreate,
          CUBLAS_COMPUTE_32F, CUDA_R_32F);
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> a, b, c;
  std::vector<uint8_t *> scales;
  cublasLtMatmulHeuristicResult_t best = {};
};
} // namespace

BlockScaledPeer::BlockScaledPeer(const std::shared_ptr<GpuDevice> &gpu,
                                 const Dot &dot, const Format &format)
    : Peer(gpu, dot, format.element) {
  const ScaleLevel &level = format.levels[0];
  auto uploadScales = [&](int64_t rows, int copies) {
    return upload(level.type,
                  {roundUp(rows, 128), roundUp(dot.k / level.columns, 4)},
                  copies, Role::Scales);
  };
  scales = uploadScales(dot.n, getNumCopies());
  const int32_t mode = level.type == E4M3
                           ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3
                           : CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t(CUBLAS_OP_T));
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales[0]);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, uploadScales(dot.m, 1)[0]);
  auto describe = [](cudaDataType type, int64_t rows, int64_t columns) {
    return own(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayoutCreate, type,
               rows, columns, rows);
  };
  const cudaDataType codes =
      format.element == E2M1 ? CUDA_R_4F_E2M1 : CUDA_R_8F_E4M3;
  a = describe(codes, dot.k, dot.n);
  b = describe(codes, dot.k, dot.m);
  c = describe(CUDA_R_16BF, dot.n, dot.m);

  auto preference =
      own(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreferenceCreate);
  require(cublasLtMatmulPreferenceSetAttribute(
      preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      &kWorkspaceBytes, sizeof kWorkspaceBytes));
  int count = 0;
  require(cublasLtMatmulAlgoGetHeuristic(handle.get(), matmul.get(), a.get(),
                                         b.get(), c.get(), c.get(),
                                         preference.get(), 1, &best, &count));
  if (count == 0)
    fail("it has no algorithm");
}

/// cuBLAS can use `device`'s memory: with no context current, CUDA's runtime
/// takes the first GPU's primary context, which is the one that `device` uses.
std::vector<timing::Entrant>
bench::listCublasPeers(const std::shared_ptr<GpuDevice> &device,
                       const std::string &text) {
  std::string words = text;
  std::ranges::replace(words, ',', ' ');
  Dot dot;
  if (!(std::istringstream(words) >> dot.activations >> dot.weights >> dot.m >>
        dot.n >> dot.k) ||
      std::min({dot.m, dot.n, dot.k}) < 1)
    fail("--peers takes ACTIVATIONS,WEIGHTS,M,N,K, and not '", text, "'");
  auto createBlockScaled = [=] {
    if (dot.activations != dot.weights ||
        (dot.weights != "nvfp4" && dot.weights != "mxfp4" &&
         dot.weights != "mxfp8"))
      fail("it has no dot of ", dot.activations, " and ", dot.weights);
    return std::make_unique<BlockScaledPeer>(device, dot,
                                             *lookupFormat(dot.weights));
  };
  return {{"cuBLASLt", "", createBlockScaled},
          {"bf16 cuBLAS", "",
           [=] { return std::make_unique<Bf16Peer>(device, dot); }}};
}
