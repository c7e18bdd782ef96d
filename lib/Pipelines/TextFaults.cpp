//===- TextFaults.cpp - Text that MLIR's parser cannot survive ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Driver.h"

#include "mlir/Bytecode/BytecodeReader.h"

using namespace mlir;

/// The parser recurses on each bracket, and has no limit of its own.
static constexpr int kMaxNesting = 200;

static StringRef skipSpacesAndComments(StringRef text) {
  while ((text = text.ltrim()).starts_with("//"))
    text = text.split('\n').second;
  return text;
}

/// Whether `text` starts with a malformed `permutation = [...]` or
/// `dimensions = [...]`. The parsers of linalg's transpose, broadcast and
/// reduce ignore a failure in that list, and go on without it.
static bool startsWithBadList(StringRef text) {
  auto take = [&](StringRef token) {
    text = skipSpacesAndComments(text);
    return text.consume_front(token);
  };
  if (!(take("permutation") || take("dimensions")) || !take("="))
    return false;
  if (!take("["))
    return true;
  for (bool isFirst = true; !take("]"); isFirst = false) {
    if (!isFirst && !take(","))
      return true;
    if (int64_t number; !take("") || text.consumeInteger(10, number))
      return true;
  }
  return false;
}

/// Recognises the other formats that JAX and XLA write, and returns advice with
/// the Python that converts the file to StableHLO text.
static std::optional<std::string> findOtherFormat(StringRef text) {
  auto advise = [](StringRef what, StringRef imports, StringRef module) {
    return ("is " + what + ", not StableHLO text. Convert it in Python:\n  " +
            imports + "print(" + module + ")")
        .str();
  };
  const std::string
      imports = "import jax.extend.mlir as m, jax.interpreters.mlir as i; ",
      read = "m.deserialize_portable_artifact(",
      context = ", i.make_ir_context())";
  const bool hasStableHLO = text.contains("StableHLO_v") ||
                            text.contains(StringRef("stablehlo\0", 10));
  if (isBytecode(llvm::MemoryBufferRef(text, "")) && hasStableHLO)
    return advise("StableHLO bytecode", imports,
                  read + "open(path, 'rb').read()" + context);
  if (text.contains("ML\xefR") && text.contains('\0') && hasStableHLO)
    return advise("a serialized jax.export", "import jax; ",
                  "jax.export.deserialize(bytearray(open(path, 'rb').read()))"
                  ".mlir_module()");
  text.consume_front("\xEF\xBB\xBF");
  if (skipSpacesAndComments(text).starts_with("HloModule"))
    return advise("HLO text", imports + "from jaxlib.xla_client import hlo; ",
                  read +
                      "m.hlo_to_stablehlo(hlo.hlo_module_from_text("
                      "open(path).read()).as_serialized_hlo_module_proto())" +
                      context);
  return std::nullopt;
}

std::optional<std::string> sl::findTextFault(StringRef text) {
  if (std::optional<std::string> advice = findOtherFormat(text))
    return advice;
  if (isBytecode(llvm::MemoryBufferRef(text, "")))
    return std::nullopt;
  int depth = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (isInString) {
      at += c == '\\';
      isInString = c != '"' && c != '\n';
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find('\n', at), text.size());
    } else if (text.substr(at).starts_with("->")) {
      ++at;
    } else {
      isInString = c == '"';
      depth += int(StringRef("([{<").contains(c)) -
               int(StringRef(")]}>").contains(c));
      // The `>=` of an integer set closes nothing.
      depth = std::max(depth, 0);
      if (depth > kMaxNesting)
        return "nests brackets more than " + std::to_string(kMaxNesting) +
               " deep";
      if (c == ')' && startsWithBadList(text.substr(at + 1)))
        return "needs a list of integers, as in [1, 0], after line " +
               std::to_string(text.take_front(at).count('\n') + 1) +
               "'s operands";
    }
  }
  return std::nullopt;
}
