//===- CommandLine.cpp - Flags of the tools that have no LLVM -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/CommandLine.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <algorithm>
#include <charconv>
#include <getopt.h>

using namespace scaleloom;

static constexpr Flag kHelp = {"help", nullptr, "Display available options"};

std::string scaleloom::spellFlag(std::string_view name) {
  return (name.size() == 1 ? "-" : "--") + std::string(name);
}

std::string
scaleloom::describeUnknownFlag(std::string_view given,
                               const std::vector<std::string> &names) {
  given = given.substr(0, given.find('='));
  const std::string_view word =
      given.substr(std::min(given.find_first_not_of('-'), given.size()));
  // A word of one or two letters is near too many flags to suggest one.
  std::string hint = word.size() > 2 ? suggest(word, names) : "";
  if (!hint.empty())
    hint.insert(hint.find('\'') + 1, "--");
  return "unknown option '" + std::string(given) + "'" +
         (hint.empty() ? "; see --help" : hint);
}

std::string Usage::getHelp() const {
  std::map<std::string_view, std::pair<std::string, const char *>> rows;
  size_t width = 0;
  auto addRow = [&](const Flag &flag) {
    std::string text = spellFlag(flag.name);
    if (const std::string value = flag.value ? flag.value : "";
        value.starts_with('['))
      text += "[=<" + value.substr(1, value.size() - 2) + ">]";
    else if (flag.value)
      text += (text.size() == 2 ? " <" : "=<") + value + ">";
    width = std::max(width, text.size());
    rows[flag.name] = {text, flag.help};
  };
  std::ranges::for_each(flags, addRow);
  addRow(kHelp);
  std::string help = "OVERVIEW: " + std::string(overview) +
                     "\n\nUSAGE: " + synopsis + "\n\nOPTIONS:\n\n";
  for (const auto &[name, row] : rows)
    help += "  " + row.first + std::string(width - row.first.size(), ' ') +
            " - " + row.second + "\n";
  return help;
}

CommandLine::CommandLine(const Usage &usage, int argc, char **argv) {
  // getopt gives 1 for a positional argument, and characters for errors.
  constexpr int firstFlag = 256;
  std::vector<option> options;
  std::vector<std::string> names;
  auto add = [&](const char *spelling, const Flag &flag) {
    options.push_back({spelling,
                       flag.value && *flag.value != '[' ? required_argument
                                                        : optional_argument,
                       nullptr, firstFlag + int(names.size())});
    names.emplace_back(flag.name);
  };
  for (const Flag &flag : usage.flags)
    add(flag.name, flag);
  add("help", kHelp);
  add("h", kHelp);
  options.push_back({});

  std::vector<std::string> errors;
  optind = 0;
  for (int found; (found = getopt_long_only(argc, argv, "-:", options.data(),
                                            nullptr)) >= 0;) {
    if (found == 1) {
      positionals.emplace_back(optarg);
    } else if (found >= firstFlag) {
      const size_t index = found - firstFlag;
      const std::string value = optarg ? optarg : "";
      // As in llvm::cl, a switch may be written --name=1 or --name=true.
      if (optarg && index < usage.flags.size() && !usage.flags[index].value &&
          value != "1" && value != "true")
        errors.push_back(spellFlag(names[index]) + " takes no value");
      given.emplace(names[index], value);
    } else {
      const std::string word = argv[optind - 1];
      errors.push_back(found == ':' ? "'" + word + "' needs a value"
                                    : describeUnknownFlag(word, names));
    }
  }
  if (!errors.empty() && !given.contains("help"))
    fail(errors.front());
  positionals.insert(positionals.end(), argv + optind, argv + argc);
}

std::vector<std::string> CommandLine::takeAll(const std::string &name) {
  std::vector<std::string> values;
  for (auto [at, end] = given.equal_range(name); at != end; ++at)
    values.push_back(at->second);
  given.erase(name);
  return values;
}

std::optional<std::string> CommandLine::take(const std::string &name) {
  const std::vector<std::string> values = takeAll(name);
  if (values.size() > 1)
    fail(spellFlag(name), " is given twice: '", values[0], "' and '", values[1],
         "'");
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

std::optional<std::string> CommandLine::takeLast(const std::string &name) {
  const std::vector<std::string> values = takeAll(name);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

std::string CommandLine::require(const std::string &name) {
  std::optional<std::string> value = take(name);
  if (!value)
    fail("this command needs ", spellFlag(name), "; see --help");
  return *value;
}

int64_t scaleloom::parseCount(std::string_view name, std::string_view text,
                              int64_t least, int64_t most) {
  int64_t value = 0;
  auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc() || end != text.end() || value < least ||
      value > most)
    fail(spellFlag(name), " takes a ", least > 0 ? "positive " : "",
         "whole number, not '", text, "'");
  return value;
}

std::optional<int64_t> CommandLine::takeCount(const std::string &name,
                                              int64_t least, int64_t most) {
  const std::optional<std::string> text = takeLast(name);
  return text ? std::optional(parseCount(name, *text, least, most))
              : std::nullopt;
}

std::string CommandLine::takePositional(const char *what) {
  if (positionals.empty())
    fail("expected ", what, "; see --help");
  std::string first = positionals.front();
  positionals.erase(positionals.begin());
  return first;
}

void CommandLine::finish() const {
  if (!positionals.empty())
    fail("this command does not take '", positionals[0], "'; see --help");
  if (!given.empty())
    fail("this command does not take ", spellFlag(given.begin()->first),
         "; see --help");
}
