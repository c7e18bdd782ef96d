//===- Profile.h - Time per command -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TOOLS_SL_RUN_PROFILE_H
#define SCALELOOM_TOOLS_SL_RUN_PROFILE_H

#include "scaleloom/Runtime.h"

#include <string>
#include <vector>

namespace scaleloom {

class Profile {
public:
  /// Records what `context` runs, for as long as that lives.
  void watch(SlContext *context);

  /// Each command in order, and then the totals for each kind of command.
  std::string toTable() const;
  /// In the Trace Event format, which Perfetto and chrome://tracing open.
  std::string toChromeTrace() const;

private:
  std::vector<SlCommandTime> times;
};

} // namespace scaleloom

#endif // SCALELOOM_TOOLS_SL_RUN_PROFILE_H
