//===- Regex.h - Python's regular expressions -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_REGEX_H
#define SCALELOOM_RUNTIME_WEIGHTS_REGEX_H

#include <string>

namespace scaleloom {

/// Python's `re.match`, on ASCII text. Throws, naming the pattern, if it is
/// invalid or takes too many steps.
bool matchesRegex(const std::string &pattern, const std::string &text);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_REGEX_H
