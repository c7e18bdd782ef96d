//===- Scanner.h - Reading formats and layouts from text ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_LAYOUT_SCANNER_H
#define SCALELOOM_RUNTIME_LAYOUT_SCANNER_H

#include "scaleloom/Layout/ElementType.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>

namespace scaleloom {

/// Keeps the first error, and matches nothing after it. So a parser needs to
/// check for errors only once, at its end.
class Scanner {
public:
  static constexpr int64_t kMaxNumber = 1 << 30;

  explicit Scanner(std::string_view text) : rest(text) {}

  const std::string &getError() const { return error; }
  void fail(const std::string &message) {
    if (error.empty())
      error = message;
    rest = {};
  }
  void expected(std::string_view what) {
    fail("expected " + std::string(what) +
         (isAtEnd() ? " at the end"
                    : " at '" + std::string(rest.substr(0, 24)) + "'"));
  }

  bool isAtEnd() {
    while (!rest.empty() && std::isspace(uint8_t(rest.front())))
      rest.remove_prefix(1);
    return rest.empty();
  }

  /// A token that is a word must be a whole one.
  bool consume(std::string_view token) {
    if (isAtEnd() ||
        !(isInWord(token[0]) ? peekWord() == token : rest.starts_with(token)))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!consume(token))
      expected("'" + std::string(token) + "'");
  }

  std::string_view readWord() {
    std::string_view word = isAtEnd() ? "" : peekWord();
    if (word.empty())
      expected("a name");
    else
      rest.remove_prefix(word.size());
    return word;
  }

  int64_t readNumber(int64_t least = 1) {
    int64_t value = 0;
    const char *begin = isAtEnd() ? "" : rest.data();
    auto [end, status] = std::from_chars(begin, begin + rest.size(), value);
    if (status != std::errc() || value < least || value > kMaxNumber) {
      expected("a number from " + std::to_string(least) + " to " +
               std::to_string(kMaxNumber));
      return 1;
    }
    rest.remove_prefix(end - begin);
    return value;
  }

  ElementType readType() {
    for (int index = 0; index < kNumElementTypes; ++index)
      if (consume(getSignedName(ElementType(index))))
        return ElementType(index);
    expected("a type such as si4, ui8, f8E4M3FN or f32");
    return ElementType::F32;
  }

  /// What stands before `end`, which is consumed too.
  std::string_view readUntil(char end) {
    std::string_view text = rest.substr(0, rest.find(end));
    rest.remove_prefix(text.size());
    expect({&end, 1});
    return text;
  }

private:
  static bool isInWord(char c) { return std::isalnum(uint8_t(c)) || c == '_'; }
  std::string_view peekWord() const {
    return {rest.begin(), std::ranges::find_if_not(rest, isInWord)};
  }

  std::string_view rest;
  std::string error;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_LAYOUT_SCANNER_H
