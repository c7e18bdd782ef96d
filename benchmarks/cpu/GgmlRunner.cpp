//===- GgmlRunner.cpp - ggml as a peer ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner.h"

#include "support/Error.h"

#include <ggml-alloc.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>

using namespace scaleloom;
using namespace scaleloom::bench;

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
  GgmlRunner(const Problem &problem, bool repack)
      : problem(problem), repack(repack), backend(ggml_backend_cpu_init()),
        weights(problem.getNumCopies()),
        weightContext(createContext(weights.size())) {
    ggml_threadpool_params parameters =
        ggml_threadpool_params_default(kThreads);
    parameters.poll = 100;
    pool.reset(ggml_threadpool_new(&parameters));
    ggml_backend_cpu_set_n_threads(backend.get(), kThreads);
    ggml_backend_cpu_set_threadpool(backend.get(), pool.get());
    ggml_threadpool_pause(pool.get());

    for (ggml_tensor *&weight : weights)
      weight = ggml_new_tensor_2d(weightContext.get(),
                                  ggml_type(problem.ggmlType->id), problem.k,
                                  problem.n);
    weightBuffer.reset(ggml_backend_alloc_ctx_tensors_from_buft(
        weightContext.get(), repack ? findRepackBuffer(backend.get())
                                    : ggml_backend_cpu_buffer_type()));
    ggml_backend_buffer_set_usage(weightBuffer.get(),
                                  GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    if (!hasKernel())
      return;
    const std::vector<uint8_t> &bytes = problem.blocks;
    ggml_backend_tensor_set(weights[0], bytes.data(), 0, bytes.size());
    for (ggml_tensor *copy : std::span(weights).subspan(1))
      std::memcpy(copy->data, weights[0]->data, bytes.size());
  }

  bool hasKernel() const { return !repack || weights[0]->extra; }
  std::vector<float> getOutput() override {
    const auto *values = static_cast<const float *>(y->data);
    return {values, values + ggml_nelements(y)};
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
  }

  double takeTurn() override {
    double seconds = timeCalls(graphs.size(), [&](size_t copy) {
      if (ggml_backend_graph_compute(backend.get(), graphs[copy]) !=
          GGML_STATUS_SUCCESS)
        fail("ggml failed");
    });
    ggml_threadpool_pause(pool.get());
    return seconds;
  }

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
  auto runner = std::make_unique<GgmlRunner>(problem, repack);
  return runner->hasKernel() ? std::move(runner) : nullptr;
}

std::string bench::describeGgml() {
  ggml_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
  if (!ggml_cpu_has_llamafile() || (isHeldToAvx2() && ggml_cpu_has_avx512()) ||
      !(ggml_cpu_has_avx2() || ggml_cpu_has_neon()))
    fail("this ggml was not built for the instructions that we use");
  return std::string("ggml ") + ggml_version() +
         (ggml_cpu_has_avx512_vnni() ? " with AVX-512 VNNI"
          : ggml_cpu_has_avx2()      ? " with AVX2"
                                     : " with NEON") +
         ", repacking and tinyBLAS";
}

bool bench::isHeldToAvx2() { return SL_HELD_TO_AVX2; }
