//===- NormalizeText.cpp - Respell IR for MLIR's parser -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Driver.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

/// From `"> : tensor<4x4xi1>`, the number of elements. 0 for any other type.
static int64_t countBools(StringRef rest) {
  for (StringRef token : {"\"", ">", ":", "tensor<"})
    if (!(rest = rest.ltrim()).consume_front(token))
      return 0;
  int64_t count = 1;
  for (int64_t size = 0; !rest.consumeInteger(10, size);)
    if (llvm::MulOverflow(count, size, count) || !rest.consume_front("x"))
      return 0;
  return rest.starts_with("i1>") ? count : 0;
}

/// In a hexadecimal i1 constant, JAX's newer MLIR prints a byte for each
/// element, where ours expects a bit. Returns the text with such constants
/// packed and padded with spaces, or nothing if it has none.
static std::optional<std::string> packBools(StringRef text) {
  constexpr StringLiteral opening = "dense<\"0x";
  std::optional<std::string> packed;
  for (size_t at = text.find(opening); at != StringRef::npos;
       at = text.find(opening, at)) {
    at += opening.size();
    const StringRef digits = text.substr(at).take_while(llvm::isHexDigit);
    const int64_t count = countBools(text.substr(at + digits.size()));
    if (count < 2 || digits.size() != 2 * size_t(count))
      continue;
    std::string bits(llvm::divideCeil(count, 8), 0);
    for (auto [index, byte] : llvm::enumerate(llvm::fromHex(digits)))
      bits[index / 8] = char(bits[index / 8] | (byte != 0) << index % 8);
    std::string shorter = llvm::toHex(bits) + '"';
    shorter.resize(digits.size() + 1, ' ');
    if (!packed)
      packed = text.str();
    packed->replace(at, shorter.size(), shorter);
  }
  return packed;
}

std::unique_ptr<llvm::MemoryBuffer>
sl::normalizeText(std::unique_ptr<llvm::MemoryBuffer> source) {
  if (isBytecode(*source))
    return source;
  StringRef text = source->getBuffer();
  const bool hasMark = text.consume_front("\xEF\xBB\xBF");
  const std::optional<std::string> packed = packBools(text);
  if (!hasMark && !packed)
    return source;
  return llvm::MemoryBuffer::getMemBufferCopy(packed ? *packed : text,
                                              source->getBufferIdentifier());
}
