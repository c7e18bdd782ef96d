//===- Progress.cpp - A progress bar on the terminal ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/Progress.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <unistd.h>

using namespace scaleloom::weights;

Progress::Progress(const char *title, int64_t total)
    : title(title), total(std::max<int64_t>(total, 1)),
      start(std::chrono::steady_clock::now()) {}

void Progress::advance(int64_t amount) {
  constexpr size_t width = 30;
  constexpr double patience = 0.2;
  done = std::min(done + amount, total);
  double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
          .count();
  if (seconds < patience || done == 0 || !isatty(STDERR_FILENO))
    return;
  double share = double(done) / double(total);
  std::string bar(size_t(share * width), '#');
  bar.resize(width, '.');
  std::fprintf(stderr, "\r%s [%s] %3.0f%%, %.0f s left\033[K", title,
               bar.c_str(), 100 * share, seconds / share - seconds);
  isShown = true;
}

void Progress::clear() {
  if (isShown)
    std::fputs("\r\033[K", stderr);
  isShown = false;
}
