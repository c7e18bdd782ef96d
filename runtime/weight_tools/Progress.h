//===- Progress.h - A progress bar on the terminal --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_PROGRESS_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_PROGRESS_H

#include <chrono>
#include <cstdint>

namespace scaleloom::weights {

/// Draws on the standard error, if that is a terminal and the work is long.
class Progress {
public:
  Progress(const char *title, int64_t total);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress() { clear(); }

  void advance(int64_t amount);
  /// Call it before printing a line.
  void clear();

private:
  const char *title;
  int64_t total, done = 0;
  std::chrono::steady_clock::time_point start;
  bool isShown = false;
};

} // namespace scaleloom::weights

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_PROGRESS_H
