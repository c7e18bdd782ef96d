//===- Watchdog.cpp - Ending a job whose ranks have stalled ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "collectives/Watchdog.h"
#include "support/Error.h"
#include "support/File.h"

#include <charconv>
#include <thread>
#include <unistd.h>

using namespace scaleloom;
using namespace scaleloom::collectives;

void Watchdog::start() {
  const char *given = std::getenv("SCALELOOM_RANK_TIMEOUT");
  const std::string_view text = given ? given : "600";
  int seconds = 0;
  if (auto [end, status] = std::from_chars(text.begin(), text.end(), seconds);
      status != std::errc() || end != text.end() || seconds < 0)
    fail("SCALELOOM_RANK_TIMEOUT takes whole seconds, or 0 for no limit, not '",
         text, "'");
  // The new thread inherits this signal mask, so it never receives a signal
  // that is meant for the host program.
  const Uninterrupted masked;
  if (seconds > 0)
    std::thread([this, seconds] { watch(seconds); }).detach();
}

/// Counts ticks instead of reading the clock, so that suspending the whole job
/// and resuming it later is not a timeout.
void Watchdog::watch(int seconds) const {
  constexpr int64_t ticksPerSecond = 4;
  for (int64_t ticks = 0, seen = 0; ticks <= seconds * ticksPerSecond;) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(1000 / ticksPerSecond));
    const int64_t done = ended;
    ticks = done == seen && begun > done ? ticks + 1 : 0;
    seen = done;
  }
  std::fprintf(
      stderr,
      "scaleloom: error: another rank has not answered for %d seconds, "
      "so the job ends; SCALELOOM_RANK_TIMEOUT sets that limit\n",
      seconds);
  _exit(1);
}
