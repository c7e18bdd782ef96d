//===- CommandLine.h - Flags of the tools that have no LLVM ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// They are written as llvm::cl's are, so that all tools feel alike: with one
// dash or two, and a value after `=` or as the next argument.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_COMMANDLINE_H
#define SCALELOOM_RUNTIME_SUPPORT_COMMANDLINE_H

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace scaleloom {

struct Flag {
  const char *name;
  /// What the help calls its value, as in "FILE". Null if it takes none, and in
  /// brackets if the value may be left out.
  const char *value;
  const char *help;
};

struct Usage {
  /// In the form of llvm::cl's help.
  std::string getHelp() const;

  const char *overview;
  /// What follows the program's name. It may go on to further lines.
  std::string synopsis;
  std::span<const Flag> flags;
};

/// The flags that were given. Each can be taken once.
class CommandLine {
public:
  /// Throws for a flag that `usage` lacks. All tools have `--help`.
  CommandLine(const Usage &usage, int argc, char **argv);

  /// Names have no dashes. A flag with no value gives an empty string.
  std::vector<std::string> takeAll(const std::string &name);
  /// Throws if the flag is repeated.
  std::optional<std::string> take(const std::string &name);
  /// The last of a repeated flag wins.
  std::optional<std::string> takeLast(const std::string &name);
  std::string require(const std::string &name);
  /// Parses the flag's last value, which must be from `least` to `most`.
  std::optional<int64_t> takeCount(const std::string &name, int64_t least = 1,
                                   int64_t most = INT32_MAX);

  /// The next argument that is no flag. `what` names it if it is missing.
  std::string takePositional(const char *what);

  /// Throws if an argument has not been taken.
  void finish() const;

  /// The arguments that are no flags.
  std::vector<std::string> positionals;

private:
  std::multimap<std::string, std::string> given;
};

/// `--name`, or `-n` for a single letter.
std::string spellFlag(std::string_view name);

/// Throws unless `text`, of the flag `name`, is a number within the limits.
int64_t parseCount(std::string_view name, std::string_view text, int64_t least,
                   int64_t most = INT32_MAX);

/// The error message for the unknown flag `given`, which suggests the nearest
/// of `names`.
std::string describeUnknownFlag(std::string_view given,
                                const std::vector<std::string> &names);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_COMMANDLINE_H
