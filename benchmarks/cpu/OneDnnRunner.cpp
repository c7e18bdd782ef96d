//===- OneDnnRunner.cpp - oneDNN as a peer --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner.h"

#include <oneapi/dnnl/dnnl.hpp>

#include <numeric>
#include <thread>

using namespace scaleloom;
using namespace scaleloom::bench;
using Type = dnnl::memory::data_type;
using Order = dnnl::memory::format_tag;

namespace {
/// oneDNN chooses a layout of the weights for each M, and they are reordered
/// into it before timing. Its int8 activations are unsigned, which is its
/// fastest case.
class OneDnnRunner final : public Runner {
public:
  explicit OneDnnRunner(const Problem &problem)
      : problem(problem), isInt8(problem.format.element == ElementType::I8),
        given(
            {{problem.k, problem.n}, isInt8 ? Type::s8 : Type::f32, Order::ba},
            engine),
        scales({{problem.n}, Type::f32, Order::a}, engine), totals(problem.n) {
    std::vector<double> row(problem.k);
    for (int64_t n = 0; n < problem.n; ++n) {
      problem.getMatrix().decodeRow(n, 0, row);
      totals[n] = std::accumulate(row.begin(), row.end(), 0.0);
      if (!isInt8)
        std::ranges::copy(row, getData<float>(given) + n * problem.k);
    }
    if (isInt8) {
      std::ranges::copy(problem.parts[0].data, getData<uint8_t>(given));
      std::ranges::copy(problem.parts[1].data, getData<uint8_t>(scales));
    }
  }

  void prepare(int64_t m, std::span<const float> input) override {
    x = {{{m, problem.k}, isInt8 ? Type::u8 : Type::f32, Order::ab}, engine};
    y = {{{m, problem.n}, Type::f32, Order::ab}, engine};
    if (isInt8)
      std::ranges::transform(input, getData<uint8_t>(x), [](float value) {
        return uint8_t(value / kActivationStep + 128);
      });
    else
      std::ranges::copy(input, getData<float>(x));

    dnnl::primitive_attr attributes;
    if (isInt8)
      attributes.set_scales_mask(DNNL_ARG_WEIGHTS, 1 << 1);
    const dnnl::matmul::primitive_desc description(
        engine, x.get_desc(),
        {{problem.k, problem.n}, given.get_desc().get_data_type(), Order::any},
        y.get_desc(), attributes);
    matmul = description;
    // Where it has no packed layout, it is fastest with K contiguous.
    dnnl::memory::desc layout = description.weights_desc();
    if (layout.get_inner_nblks() == 0 && isInt8) {
      layout = given.get_desc();
      matmul = dnnl::matmul::primitive_desc(engine, x.get_desc(), layout,
                                            y.get_desc(), attributes);
    }
    if (!weights.empty() && weights[0].get_desc() == layout)
      return;
    weights.resize(Problem::countCopies(int64_t(layout.get_size())));
    for (dnnl::memory &copy : weights) {
      copy = {layout, engine};
      dnnl::reorder(given, copy).execute(stream, given, copy);
    }
  }

  double takeTurn() override {
    double seconds = timeCalls(weights.size(), [&](size_t copy) {
      matmul.execute(stream, {{DNNL_ARG_SRC, x},
                              {DNNL_ARG_WEIGHTS, weights[copy]},
                              {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, scales},
                              {DNNL_ARG_DST, y}});
      stream.wait();
    });
    // Let OpenMP's threads stop spinning before the next runner's turn.
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    return seconds;
  }

  std::vector<float> getOutput() override {
    const float *sums = getData<float>(y);
    const size_t count = y.get_desc().get_size() / sizeof(float);
    std::vector<float> values(sums, sums + count);
    // Undo the 128 that was added to make the activations unsigned.
    for (size_t at = 0; isInt8 && at < values.size(); ++at)
      values[at] =
          float(values[at] - 128 * totals[at % problem.n]) * kActivationStep;
    return values;
  }

private:
  template <typename T> static T *getData(const dnnl::memory &memory) {
    return static_cast<T *>(memory.get_data_handle());
  }

  const Problem &problem;
  const bool isInt8;
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  dnnl::memory given, scales, x, y;
  std::vector<double> totals;
  std::vector<dnnl::memory> weights;
  dnnl::matmul matmul;
};
} // namespace

std::unique_ptr<Runner> bench::createOneDnnRunner(const Problem &problem) {
  return std::make_unique<OneDnnRunner>(problem);
}

// NOLINTNEXTLINE(readability-identifier-naming): OpenMP's.
extern "C" void omp_set_num_threads(int);

std::string bench::describeOneDnn() {
  omp_set_num_threads(kThreads);
  if (isHeldToAvx2())
    dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
  const dnnl::version_t &version = *dnnl::version();
  return "oneDNN " + std::to_string(version.major) + "." +
         std::to_string(version.minor) + "." + std::to_string(version.patch);
}
