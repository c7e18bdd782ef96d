//===- Spelling.h - The nearest word to a misspelt one ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_SPELLING_H
#define SCALELOOM_RUNTIME_SUPPORT_SPELLING_H

#include <string>
#include <string_view>
#include <vector>

namespace scaleloom {

/// The end of an error message about `word`: "; did you mean 'x'?" with the
/// nearest of `choices`, or nothing if none is near. Case does not count.
std::string suggest(std::string_view word,
                    const std::vector<std::string> &choices);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_SPELLING_H
