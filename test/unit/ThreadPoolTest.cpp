//===- ThreadPoolTest.cpp - The thread pool -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/ThreadPool.h"

#include <gtest/gtest.h>

using namespace scaleloom;

TEST(ThreadPool, RunsEachTaskOnceOnAThreadOfItsOwn) {
  for (int threads : {1, 2, 8}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<bool>> isBusy(threads);
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> runs(job % 23);
      pool.forEach(std::ssize(runs), [&](int64_t task, int thread) {
        EXPECT_FALSE(isBusy.at(thread).exchange(true));
        ++runs[task];
        isBusy[thread] = false;
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, CallersTakeTurns) {
  ThreadPool pool(3);
  auto call = [&] {
    for (int job = 0; job < 500; ++job) {
      std::atomic<int64_t> sum = 0;
      pool.forEach(10, [&](int64_t task, int) { sum += task; });
      ASSERT_EQ(sum, 45);
    }
  };
  std::jthread first(call), second(call);
}
