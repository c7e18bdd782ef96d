//===- Decoder.cpp - From a statement to its handler ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"

#include <charconv>

using namespace scaleloom;
using namespace scaleloom::sim;

Decoder::Decoder(const Statement &statement, const Chip &chip)
    : statement(statement), chip(chip) {
  for (std::string_view rest = statement.opcode; !rest.empty();) {
    modifiers.push_back(rest.substr(0, rest.find('.')));
    rest.remove_prefix(std::min(rest.size(), modifiers.back().size() + 1));
  }
  name = takeNext();
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::string_view Decoder::takeAny(Names choices) {
  for (std::string_view choice : choices)
    if (take(choice))
      return choice;
  return {};
}

void Decoder::require(Names required) {
  for (std::string_view modifier : required)
    if (!take(modifier))
      refuse();
}

std::string_view Decoder::takeNext() {
  if (modifiers.empty())
    refuse();
  std::string_view next = modifiers.front();
  modifiers.erase(modifiers.begin());
  return next;
}

Type Decoder::takeType() {
  if (take("pred"))
    return {'p', 1};
  for (std::string_view modifier : modifiers) {
    int bits = 0;
    if (modifier.size() > 1 &&
        std::string_view("busf").find(modifier[0]) != std::string_view::npos &&
        std::from_chars(modifier.begin() + 1, modifier.end(), bits).ptr ==
            modifier.end() &&
        bits >= 8 && bits <= 128 && std::has_single_bit(unsigned(bits))) {
      take(modifier);
      return {modifier[0], bits};
    }
  }
  refuse();
}

Space Decoder::takeSpace() {
  if (take("shared::cluster")) {
    isClusterWide = true;
    return Space::Shared;
  }
  if (!takeAny({"shared", "shared::cta"}).empty())
    return Space::Shared;
  if (!takeAny({"global", "const"}).empty())
    return Space::Global;
  if (!takeAny({"param", "param::entry"}).empty())
    return Space::Parameter;
  return take("local") ? Space::Local : Space::Generic;
}

Semantics Decoder::takeSemantics() {
  const std::string_view order =
      takeAny({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  // A block's scope orders nothing between blocks.
  const bool isWide = takeAny({"cta", "cluster", "gpu", "sys"}) != "cta";
  return {isWide && (name == "atom" || name == "red" ||
                     (!order.empty() && order != "weak")),
          isWide && (order == "acquire" || order == "acq_rel"),
          isWide && (order == "release" || order == "acq_rel"), take("nc")};
}

void Decoder::takeCacheHints() {
  takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  takeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
           "L1::evict_last", "L1::no_allocate"});
  takeAny({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  takeAny({"L2::64B", "L2::128B", "L2::256B"});
  take("L2::cache_hint");
}

void Decoder::requireFeature(std::string_view feature) const {
  if (std::ranges::find(chip.features, feature) == chip.features.end())
    fail(chip.name, " lacks this instruction: it has no ", feature);
}

const Operand &Decoder::get(size_t index, Operand::Kind kind) const {
  if (index >= size() || statement.operands[index].kind != kind)
    fail("operand ", index, " is missing, or of the wrong kind");
  return statement.operands[index];
}

std::span<const Operand> Decoder::list(size_t index, size_t count) const {
  std::span<const Operand> items =
      index < size() && statement.operands[index].kind == Operand::Kind::List
          ? std::span(statement.operands[index].items)
          : std::span(&value(index), 1);
  if (count != 0 && items.size() != count)
    fail("operand ", index, " needs ", count, " registers");
  return items;
}

static Handler decodeStatement(Decoder &decoder) {
  for (auto family :
       {decodeArithmetic, decodeConversion, decodeLoadStore, decodeControl,
        decodeBarrier, decodeLaneExchange, decodeAsyncCopy, decodeWarpMma,
        decodeWgmma, decodeTcgen05})
    if (Handler handler = family(decoder))
      return decoder.isDone() ? handler : nullptr;
  return nullptr;
}

Kernel sim::decodeKernel(KernelText text, const Chip &chip) {
  // Handlers point into the statements, which stay put when the kernel moves.
  Kernel kernel = {std::move(text), {}};
  for (const Statement &statement : kernel.text.statements) {
    try {
      Decoder decoder(statement, chip);
      if (!kernel.handlers.emplace_back(decodeStatement(decoder)))
        decoder.refuse();
    } catch (const Error &error) {
      fail("PTX line ", statement.line, ", ", statement.opcode, ": ",
           error.what());
    }
  }
  return kernel;
}
