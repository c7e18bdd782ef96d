//===- MLIRTool.h - What the tools that link MLIR share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TOOLS_MLIRTOOL_H
#define SCALELOOM_TOOLS_MLIRTOOL_H

#include "support/CommandLine.h"
#include "support/Error.h"
#include "support/Spelling.h"
#include "support/Tool.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/raw_ostream.h"

#include <unistd.h>

namespace scaleloom {

/// The parser of a flag with `cl::values`. Unlike llvm::cl's, it suggests the
/// nearest value for a misspelt one.
template <typename Enum> struct ChoiceParser : llvm::cl::parser<Enum> {
  using llvm::cl::parser<Enum>::parser;

  bool parse(llvm::cl::Option &option, llvm::StringRef name,
             llvm::StringRef text, Enum &value) {
    std::vector<std::string> choices(this->getNumOptions());
    for (auto [index, choice] : llvm::enumerate(choices))
      choice = this->getOption(index);
    if (llvm::is_contained(choices, text))
      return llvm::cl::parser<Enum>::parse(option, name, text, value);
    return option.error("'" + text + "' is not one of " +
                        llvm::join(choices, ", ") + suggest(text, choices));
  }
};

/// Parses with llvm::cl, and throws its first complaint in the words that the
/// other tools use. The help shows only `category`.
inline void parseFlags(int argc, char **argv, const char *overview,
                       llvm::cl::OptionCategory &category) {
  llvm::cl::HideUnrelatedOptions(category);
  std::string errors;
  llvm::raw_string_ostream stream(errors);
  if (llvm::cl::ParseCommandLineOptions(argc, argv, overview, &stream))
    return;
  // Each line starts with the program's name.
  llvm::StringRef first =
      llvm::StringRef(errors).split('\n').first.split(": ").second;
  if (first.starts_with("Not enough positional"))
    fail("expected a file to read; see --help");
  // A bad value has been reported already, to the standard error.
  if (!first.consume_front("Unknown command line argument '"))
    fail(first.empty() ? "a flag has a bad value" : first.rtrim("!").str(),
         "; see --help");
  std::vector<std::string> names;
  for (const auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (option->getOptionHiddenFlag() == llvm::cl::NotHidden)
      names.push_back(name.str());
  llvm::sort(names);
  fail(describeUnknownFlag(first.split('\'').first, names));
}

/// Like `runTool`, but exits at once if memory runs out, since LLVM cannot
/// unwind and would abort. Outputs have no names until they are committed, so
/// that leaves no partial file.
template <typename Body> int runMLIRTool(const char *name, Body body) noexcept {
  auto leave = [](void *tool, const char *, bool) {
    dprintf(STDERR_FILENO, "%s: error: out of memory\n",
            static_cast<const char *>(tool));
    _exit(1);
  };
  llvm::install_bad_alloc_error_handler(leave, const_cast<char *>(name));
  std::set_new_handler([] { llvm::report_bad_alloc_error(""); });
  return runTool(name, [&] {
    const int status = body();
    llvm::outs().flush();
    if (const std::error_code error = llvm::outs().error()) {
      llvm::outs().clear_error();
      fail("cannot write the standard output: ", error.message());
    }
    return status;
  });
}

} // namespace scaleloom

#endif // SCALELOOM_TOOLS_MLIRTOOL_H
