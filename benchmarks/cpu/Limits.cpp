//===- Limits.cpp - The machine's int8 peak and read bandwidth ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner.h"

#include "support/Memory.h"
#include "support/ThreadPool.h"

#include <algorithm>
#include <cmath>
#include <immintrin.h>

using namespace scaleloom;
using namespace scaleloom::bench;

/// The shortest of several runs of `body` on every thread, in nanoseconds.
static double timeBest(ThreadPool &pool, auto body) {
  double best = HUGE_VAL;
  for (int run = 0; run < 15; ++run)
    best = std::min(
        best, 1e9 * measureSeconds([&] {
                pool.forEach(kThreads, [&](int64_t task, int) { body(task); });
              }));
  return best;
}

static constexpr int64_t kSteps = 2'000'000, kChains = 12;

/// The fastest exact byte product that AVX2 has: vpmaddubsw, then vpaddw.
__attribute__((target("avx2"))) static void multiplyBytes(int64_t) {
  __m256i sums[kChains] = {}, a = _mm256_set1_epi8(3), b = _mm256_set1_epi8(5);
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (__m256i &sum : sums) {
      asm volatile("" : "+x"(a), "+x"(sum));
      sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(a, b));
    }
  }
}

__attribute__((target("avx512f,avx512vnni"))) static void
multiplyByteQuads(int64_t) {
  __m512i sums[kChains] = {}, a = _mm512_set1_epi8(3), b = _mm512_set1_epi8(5);
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (__m512i &sum : sums) {
      sum = _mm512_dpbusd_epi32(sum, a, b);
      asm volatile("" : "+v"(sum));
    }
  }
}

/// Reads one byte of each cache line. Processors differ in which number of
/// streams, and which prefetch level, is fastest, so the caller tries two.
template <int64_t Streams, int Locality>
static void readStreams(const uint8_t *data, int64_t bytes) {
  constexpr int64_t line = 64, ahead = 4096;
  const int64_t length = bytes / Streams;
  uint64_t seen = 0;
  for (int64_t at = 0; at < length; at += line) {
    for (int64_t stream = 0; stream < Streams; ++stream) {
      __builtin_prefetch(data + stream * length + at + ahead, 0, Locality);
      seen |= data[stream * length + at];
    }
  }
  asm volatile("" ::"r"(seen));
}

double bench::measureInt8GigaOps() {
  ThreadPool pool(kThreads);
  const bool isWide = !isHeldToAvx2() && __builtin_cpu_supports("avx512vnni");
  return double(kThreads * kSteps * kChains * (isWide ? 128 : 64)) /
         timeBest(pool, isWide ? multiplyByteQuads : multiplyBytes);
}

namespace {
class Reader final : public Runner {
public:
  explicit Reader(const Problem &problem)
      : share(problem.format.getStoredBytes(problem.n, problem.k) / kThreads),
        copies(problem.getNumCopies()), memory(copies * kThreads * share) {
    std::memset(memory.data(), 1, copies * kThreads * share);
  }

  void prepare(int64_t, std::span<const float>) override {}
  double takeTurn() override {
    double seconds = HUGE_VAL;
    for (auto read : {readStreams<1, 3>, readStreams<4, 2>})
      seconds = std::min(
          seconds, timeCalls(copies, [&](int64_t copy) {
            pool.forEach(kThreads, [&](int64_t task, int) {
              read(memory.data() + (copy * kThreads + task) * share, share);
            });
          }));
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    return seconds;
  }
  std::vector<float> getOutput() override { return {}; }

private:
  ThreadPool pool{kThreads};
  int64_t share, copies;
  Memory memory;
};
} // namespace

std::unique_ptr<Runner> bench::createReader(const Problem &problem) {
  return std::make_unique<Reader>(problem);
}
