//===- Tool.h - What every command-line tool does alike -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_TOOL_H
#define SCALELOOM_RUNTIME_SUPPORT_TOOL_H

#include "support/File.h"

#include <csignal>
#include <cstdio>
#include <exception>
#include <fcntl.h>
#include <new>

namespace scaleloom {

/// Runs a tool's body, so that it ends with status 0, or 1 and a message.
template <typename Body> int runTool(const char *name, Body body) noexcept {
  // A closed pipe and a file size limit become errors from `write`.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // If a standard stream is closed, the next file that we open would get its
  // descriptor, and with it whatever we print. So fill the gap with /dev/null,
  // opened the wrong way round so that using the stream still fails.
  for (int stream = 0; stream <= 2; ++stream)
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", stream == 0 ? O_WRONLY : O_RDONLY);
  try {
    const int status = body();
    flushStandardOutput();
    return status;
  } catch (const std::bad_alloc &) {
    std::fprintf(stderr, "%s: error: out of memory\n", name);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s: error: %s\n", name, error.what());
  }
  return 1;
}

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_TOOL_H
