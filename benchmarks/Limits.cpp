//===- Limits.cpp - The machine's int8 peak and read bandwidth ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "core/Memory.h"
#include "core/ThreadPool.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <immintrin.h>

using namespace scaleloom;
using namespace scaleloom::bench;

/// The shortest of several runs of `body` on every thread, in nanoseconds.
static double timeBest(ThreadPool &pool, auto body) {
  double best = HUGE_VAL;
  for (int run = 0; run < 15; ++run) {
    auto start = std::chrono::steady_clock::now();
    pool.forEach(kThreads, [&](int64_t task, int) { body(task); });
    best = std::min(best, std::chrono::duration<double, std::nano>(
                              std::chrono::steady_clock::now() - start)
                              .count());
  }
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

/// Several streams with prefetch draw more than one plain stream does.
static void readStreams(const uint8_t *data, int64_t bytes) {
  constexpr int64_t streams = 4, line = 64, ahead = 2048;
  const int64_t length = bytes / streams;
  uint64_t seen = 0;
  for (int64_t at = 0; at < length - ahead; at += line) {
    for (int64_t stream = 0; stream < streams; ++stream) {
      __builtin_prefetch(data + stream * length + at + ahead, 0, 2);
      seen |= data[stream * length + at];
    }
  }
  asm volatile("" ::"r"(seen));
}

Limits bench::measureLimits() {
  ThreadPool pool(kThreads);
  constexpr int64_t share = int64_t(384) << 20;
  Memory memory(kThreads * share);
  std::memset(memory.data(), 1, kThreads * share);
  auto read = [&](int64_t task) {
    readStreams(memory.data() + task * share, share);
  };
  return {double(kThreads * kSteps * kChains * 64) /
              timeBest(pool, multiplyBytes),
          double(kThreads * share) / timeBest(pool, read)};
}
