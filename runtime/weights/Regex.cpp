//===- Regex.cpp - Python's regular expressions ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Regex.h"
#include "support/Error.h"

// In this mode it is only headers, so there is nothing to cross-compile or to
// ship. It keeps its states on the heap, and gives up on a runaway match.
#define BOOST_REGEX_STANDALONE
#include <boost/regex.hpp>

#include <span>

using namespace scaleloom;

namespace {
/// Boost reads Perl's syntax. This translates one construct of Python's to it.
struct Respelling {
  boost::regex python;
  /// A format string, or null for what Python refuses.
  const char *perl;
};
} // namespace

/// The first rule that matches at `at`. `isInSet` means within `[...]`.
static const Respelling *findRespelling(const char *at, const char *end,
                                        bool isInSet, boost::cmatch &match) {
  using R = boost::regex;
  static const Respelling outside[] = {
      {R(R"(\\Z)"), R"(\\z)"},
      {R(R"(\\[ABz])"), "$&"},
      {R(R"(\(\?#[^)]*\))"), ""},
      {R(R"(\(\?P<)"), R"(\(\?<)"},
      {R(R"(\(\?P=(\w+)\))"), R"(\\k<$1>)"},
      {R(R"(\(\?\(([A-Za-z_]\w*)\))"), R"(\(\?\(<$1>\))"},
      {R(R"(\(\?[au]\))"), ""},
      {R(R"(\(\?([imsx]*)[au]([-imsx]*[:)]))"), R"(\(\?$1$2)"},
      {R(R"(\{,(\d*)\})"), "{0,$1}"},
      {R(R"(\{\d+(,\d*)?\})"), "$&"},
      {R(R"([{}])"), R"(\\$&)"}};
  static const Respelling anywhere[] = {
      {R(R"(\\v)"), R"(\\x0b)"},
      {R(R"(\\(?|u([[:xdigit:]]{4})|U([[:xdigit:]]{8})))"), R"(\\x{$1})"},
      {R(R"(\\([1-3][0-7]{2}))"), R"(\\0$1)"},
      {R(R"(\\([<>`']))"), "$1"},
      {R(R"(\\[^A-Za-z]|\\[abdDfnrsStwWx])"), "$&"},
      {R(R"(\\.)"), nullptr}};
  static const Respelling inside[] = {{R(R"(\[)"), R"(\\[)"}};
  using Rules = std::span<const Respelling>;
  for (Rules rules :
       {isInSet ? Rules(inside) : Rules(outside), Rules(anywhere)})
    for (const Respelling &rule : rules)
      if (boost::regex_search(at, end, match, rule.python,
                              boost::match_continuous))
        return &rule;
  return nullptr;
}

static std::string respellAsPerl(const std::string &pattern) {
  std::string perl;
  // Within `[...]`, where its members start. A `]` there is itself a member.
  const char *members = nullptr, *end = pattern.data() + pattern.size();
  boost::cmatch match;
  for (const char *at = pattern.data(); at != end;) {
    if (const Respelling *rule =
            std::string_view("\\([{}").find(*at) == std::string_view::npos
                ? nullptr
                : findRespelling(at, end, members != nullptr, match)) {
      if (!rule->perl)
        fail("the escape ", match.str(), " is not supported");
      perl += match.format(rule->perl);
      at += match.length();
      continue;
    }
    if (!members && *at == '[')
      members = at + (at[1] == '^' ? 2 : 1);
    else if (*at == ']' && at != members)
      members = nullptr;
    perl += *at++;
  }
  return perl;
}

bool scaleloom::matchesRegex(const std::string &pattern,
                             const std::string &text) {
  try {
    const boost::regex compiled(respellAsPerl(pattern),
                                boost::regex::perl | boost::regex::no_mod_m |
                                    boost::regex::no_mod_s);
    return boost::regex_search(text, compiled, boost::match_continuous);
  } catch (const std::runtime_error &error) {
    fail("the config's regular expression '", pattern.substr(0, 200),
         "' cannot be used: ", error.what());
  }
}
