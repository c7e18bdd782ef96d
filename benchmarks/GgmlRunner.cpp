//===- GgmlRunner.cpp - The peer ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "support/Error.h"

#include <ggml-alloc.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include <map>

using namespace scaleloom;
using namespace scaleloom::bench;

static std::optional<ggml_type> getType(std::string_view format) {
  static const std::map<std::string_view, ggml_type> types = {
      {"q4_0", GGML_TYPE_Q4_0},
      {"q8_0", GGML_TYPE_Q8_0},
      {"mxfp4", GGML_TYPE_MXFP4},
      {"nvfp4", GGML_TYPE_NVFP4}};
  auto found = types.find(format);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

/// A ggml block is its scales and then its codes. Byte j of a scale's 4-bit
/// codes holds elements j and j + half.
static std::vector<uint8_t> toBlocks(const Problem &problem, ggml_type type) {
  const int64_t perScale = problem.format.levels[0].columns;
  const int64_t scalesPerBlock = ggml_blck_size(type) / perScale;
  const int64_t scaleBytes =
      scalesPerBlock * getStorageBytes(problem.parts[1].type);
  const uint8_t *codes = problem.parts[0].data.data();
  const std::vector<uint8_t> &scales = problem.parts[1].data;
  std::vector<uint8_t> bytes;
  for (auto scale = scales.begin(); scale != scales.end();
       scale += scaleBytes) {
    bytes.insert(bytes.end(), scale, scale + scaleBytes);
    for (int64_t group = 0; group < scalesPerBlock;
         ++group, codes += perScale) {
      if (type == GGML_TYPE_Q8_0)
        bytes.insert(bytes.end(), codes, codes + perScale);
      else
        for (int64_t j = 0; j < perScale / 2; ++j)
          bytes.push_back(codes[j] | codes[j + perScale / 2] << 4);
    }
  }
  return bytes;
}

static ggml_backend_buffer_type_t findRepackBuffer(ggml_backend_t backend) {
  ggml_backend_dev_t device = ggml_backend_get_device(backend);
  auto list = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device),
                                        "ggml_backend_dev_get_extra_bufts"));
  for (auto *type = list ? list(device) : nullptr; type && *type; ++type)
    if (std::string_view(ggml_backend_buft_name(*type)) == "CPU_REPACK")
      return *type;
  fail("this ggml was built without repacking");
}

static ggml_context_ptr createContext(size_t objects) {
  size_t each = ggml_tensor_overhead() + ggml_graph_overhead_custom(8, false);
  return ggml_context_ptr(ggml_init({objects * each, nullptr, true}));
}

namespace {
class GgmlRunner final : public Runner {
public:
  GgmlRunner(const Problem &problem, ggml_type type, bool repack)
      : problem(problem), repack(repack), backend(ggml_backend_cpu_init()),
        weights(problem.getNumCopies()),
        weightContext(createContext(weights.size())) {
    ggml_threadpool_params parameters =
        ggml_threadpool_params_default(kThreads);
    parameters.poll = 100;
    pool.reset(ggml_threadpool_new(&parameters));
    ggml_backend_cpu_set_n_threads(backend.get(), kThreads);
    ggml_backend_cpu_set_threadpool(backend.get(), pool.get());
    rest();

    for (ggml_tensor *&weight : weights)
      weight =
          ggml_new_tensor_2d(weightContext.get(), type, problem.k, problem.n);
    weightBuffer.reset(ggml_backend_alloc_ctx_tensors_from_buft(
        weightContext.get(), repack ? findRepackBuffer(backend.get())
                                    : ggml_backend_cpu_buffer_type()));
    ggml_backend_buffer_set_usage(weightBuffer.get(),
                                  GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    if (!hasKernel())
      return;
    std::vector<uint8_t> bytes = toBlocks(problem, type);
    ggml_backend_tensor_set(weights[0], bytes.data(), 0, bytes.size());
    for (ggml_tensor *copy : std::span(weights).subspan(1))
      std::memcpy(copy->data, weights[0]->data, bytes.size());
  }

  bool hasKernel() const { return !repack || weights[0]->extra; }
  std::string getName() const override { return repack ? "repack" : "plain"; }
  int64_t getWeightBytes() const override {
    return int64_t(ggml_nbytes(weights[0]));
  }
  std::span<const float> getOutput() const override {
    return {static_cast<const float *>(y->data), size_t(ggml_nelements(y))};
  }

  void prepare(int64_t m, std::span<const float> input) override {
    callContext = createContext(weights.size() + 2);
    ggml_context *context = callContext.get();
    ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, problem.k, m);
    y = ggml_new_tensor_2d(context, GGML_TYPE_F32, problem.n, m);
    callBuffer.reset(ggml_backend_alloc_ctx_tensors(context, backend.get()));
    ggml_backend_tensor_set(x, input.data(), 0, input.size_bytes());
    graphs.clear();
    for (ggml_tensor *weight : weights) {
      ggml_tensor *product = ggml_mul_mat(context, weight, x);
      product->data = y->data;
      product->buffer = y->buffer;
      graphs.push_back(ggml_new_graph_custom(context, 8, false));
      ggml_build_forward_expand(graphs.back(), product);
    }
    run(0);
  }

  void run(int copy) override {
    if (ggml_backend_graph_compute(backend.get(), graphs[copy]) !=
        GGML_STATUS_SUCCESS)
      fail("ggml failed");
  }
  void rest() override { ggml_threadpool_pause(pool.get()); }

private:
  const Problem &problem;
  bool repack;
  std::unique_ptr<ggml_threadpool, void (*)(ggml_threadpool *)> pool = {
      nullptr, ggml_threadpool_free};
  ggml_backend_ptr backend;
  std::vector<ggml_tensor *> weights;
  ggml_context_ptr weightContext, callContext;
  ggml_backend_buffer_ptr weightBuffer, callBuffer;
  std::vector<ggml_cgraph *> graphs;
  ggml_tensor *y = nullptr;
};
} // namespace

std::unique_ptr<Runner> bench::createGgmlRunner(const Problem &problem,
                                                bool repack) {
  std::optional<ggml_type> type = getType(problem.formatName);
  auto runner =
      type ? std::make_unique<GgmlRunner>(problem, *type, repack) : nullptr;
  return runner && runner->hasKernel() ? std::move(runner) : nullptr;
}

std::string bench::describeGgml() {
  ggml_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
  if (!ggml_cpu_has_avx2() || !ggml_cpu_has_llamafile())
    fail("this ggml lacks AVX2 or tinyBLAS, and is no fair peer");
  return std::string("ggml ") + ggml_version() +
         (ggml_cpu_has_avx512() ? " with AVX-512" : " with AVX2") +
         ", repacking and tinyBLAS";
}

const char *bench::getComparableKernels() {
  return ggml_cpu_has_avx512() ? nullptr : "avx2";
}
