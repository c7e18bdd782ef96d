//===- Ptx.cpp - The text of a PTX module, parsed -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Ptx.h"
#include "scaleloom/Layout/Format.h"
#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <charconv>

using namespace scaleloom;
using namespace scaleloom::sim;

using Text = std::string_view;

static bool isWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) ||
         Text("_$%.").find(c) != Text::npos;
}

namespace {
class Lexer {
public:
  explicit Lexer(Text text) : rest(text) { advance(); }

  Text peek() const { return token; }
  int getLine() const { return line; }

  Text take() {
    if (token.empty())
      fail("the text ends too soon");
    Text taken = token;
    advance();
    return taken;
  }
  bool accept(Text expected) { return token == expected && !take().empty(); }
  void expect(Text expected) {
    if (!accept(expected))
      fail("expected '", expected, "', not '", token, "'");
  }

  bool isAtNumber() const {
    return token == "-" || (!token.empty() &&
                            std::isdigit(static_cast<unsigned char>(token[0])));
  }
  /// An integer, or the bits of a float such as `0f3F800000`.
  uint64_t takeNumber() {
    if (accept("-"))
      return -takeNumber();
    Text digits = take();
    bool isHex = digits.size() > 2 && digits[0] == '0' &&
                 Text("xXfFdD").find(digits[1]) != Text::npos;
    uint64_t value = 0;
    auto [end, status] = std::from_chars(digits.begin() + (isHex ? 2 : 0),
                                         digits.end(), value, isHex ? 16 : 10);
    if (status != std::errc() ||
        (end != digits.end() && Text(end, digits.end()) != "U"))
      fail("'", digits, "' is not a number");
    return value;
  }
  int64_t takeSize() {
    uint64_t size = takeNumber();
    if (size > 1 << 24)
      fail("the size ", size, " is too large");
    return int64_t(size);
  }

private:
  void skip(size_t count) {
    count = std::min(count, rest.size());
    line += int(std::count(rest.begin(), rest.begin() + count, '\n'));
    rest.remove_prefix(count);
  }

  void advance() {
    for (skip(rest.find_first_not_of(" \t\r\n"));
         rest.starts_with("//") || rest.starts_with("/*");
         skip(rest.find_first_not_of(" \t\r\n")))
      skip(rest[1] == '/' ? rest.find('\n')
                          : std::min(rest.find("*/"), rest.size()) + 2);
    size_t length = 0;
    while (length < rest.size() && (isWordCharacter(rest[length]) ||
                                    rest.substr(length).starts_with("::")))
      length += rest[length] == ':' ? 2 : 1;
    token = rest.substr(0, std::max<size_t>(length, 1));
    rest.remove_prefix(token.size());
  }

  Text rest, token;
  int line = 1;
};

struct Variable {
  std::string name;
  int64_t bytes, alignment;
  std::vector<uint8_t> initial;
};

class Parser {
public:
  Parser(Text text, ModuleText &module, GlobalMemory &memory)
      : lexer(text), module(module), memory(memory) {}

  void parseModule();
  int getLine() const { return lexer.getLine(); }

private:
  /// Inline assembly opens scopes, whose registers and labels hide outer ones.
  struct Scope {
    std::map<std::string, Operand, std::less<>> names;
    /// Uses of labels that are not yet known: the name, statement and operand.
    std::vector<std::tuple<Text, size_t, size_t>> jumps;
    /// The labels of each `.branchtargets`.
    std::map<Text, std::vector<Text>> tables;
  };

  Variable parseVariable();
  void parseKernel();
  void parseTuning(Text directive);
  void parseScope();
  void parseRegisters();
  void parseStatement(Text first);
  void parseLabel(Text name);
  void parseIndexedBranch();
  Operand parseOperand();
  Operand parseValue();
  std::optional<Operand> lookUp(Text name);
  Operand getConstant(uint64_t value);
  void placeShared(const Variable &variable);

  Lexer lexer;
  ModuleText &module;
  GlobalMemory &memory;
  std::map<std::string, uint64_t, std::less<>> globals;
  /// The module's shared variables. One takes room in a kernel only once the
  /// kernel names it. Dynamic ones have a size of 0.
  std::map<std::string, Variable, std::less<>> shared;
  int64_t dynamicAlignment = 1;
  KernelText *kernel = nullptr;
  std::vector<Scope> scopes;
};
} // namespace

static int getTypeBits(Text type) {
  int bits = type == ".pred" ? 1 : 0;
  std::from_chars(type.begin() + std::min<size_t>(type.size(), 2), type.end(),
                  bits);
  if (!type.starts_with('.') || bits < 1 || bits > 128 ||
      !std::has_single_bit(unsigned(bits)))
    fail("unknown type '", type, "'");
  return bits;
}

Variable Parser::parseVariable() {
  int64_t alignment = lexer.accept(".align") ? lexer.takeSize() : 1;
  const int width = std::clamp(getTypeBits(lexer.take()) / 8, 1, 8);
  if (lexer.accept(".ptr")) {
    lexer.accept(".global");
    if (lexer.accept(".align"))
      lexer.takeSize();
  }
  Variable variable = {std::string(lexer.take()),
                       width,
                       std::max<int64_t>(alignment, width),
                       {}};
  if (lexer.accept("[")) {
    variable.bytes *= lexer.peek() == "]" ? 0 : lexer.takeSize();
    lexer.expect("]");
  }
  if (!lexer.accept("="))
    return variable;
  bool isList = lexer.accept("{");
  do {
    auto bytes = std::bit_cast<std::array<uint8_t, 8>>(lexer.takeNumber());
    variable.initial.insert(variable.initial.end(), bytes.begin(),
                            bytes.begin() + width);
  } while (isList && lexer.accept(","));
  if (isList)
    lexer.expect("}");
  return variable;
}

Operand Parser::getConstant(uint64_t value) {
  auto [entry, isNew] = kernel->constants.emplace(value, kernel->numSlots);
  kernel->numSlots += isNew;
  return {.slot = entry->second};
}

void Parser::placeShared(const Variable &variable) {
  if (variable.bytes == 0) {
    dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
    scopes[0].names[variable.name] = *lookUp("%dynamic_smem_base");
    return;
  }
  int64_t address = roundUp(kernel->dynamicShared, variable.alignment);
  kernel->dynamicShared = address + variable.bytes;
  scopes[0].names[variable.name] =
      *lookUp(std::string(kStaticShared) + std::to_string(address));
}

std::optional<Operand> Parser::lookUp(Text name) {
  for (size_t depth = scopes.size(); depth-- > 0;)
    if (auto found = scopes[depth].names.find(name);
        found != scopes[depth].names.end())
      return found->second.kind == Operand::Kind::Label
                 ? std::nullopt
                 : std::optional(found->second);
  if (auto found = globals.find(name); found != globals.end())
    return getConstant(found->second);
  if (auto found = shared.find(name); found != shared.end()) {
    placeShared(found->second);
    return lookUp(name);
  }
  if (name != "_" && !name.starts_with('%'))
    return std::nullopt;
  auto [entry, isNew] = kernel->specials.emplace(name, kernel->numSlots);
  kernel->numSlots += isNew;
  return Operand{.slot = entry->second, .bits = 32};
}

Operand Parser::parseValue() {
  if (lexer.isAtNumber())
    return getConstant(lexer.takeNumber());
  bool isNegated = lexer.accept("!");
  Text name = lexer.take();
  std::optional<Operand> value = lookUp(name);
  if (!value)
    fail("'", name, "' is not declared");
  value->isNegated = isNegated;
  return *value;
}

Operand Parser::parseOperand() {
  Operand list = {Operand::Kind::List};
  if (lexer.accept("{")) {
    do
      list.items.push_back(parseValue());
    while (lexer.accept(","));
    lexer.expect("}");
    return list;
  }
  if (lexer.accept("[")) {
    Operand address = parseValue();
    address.kind = Operand::Kind::Address;
    if (lexer.accept("+") || lexer.peek() == "-")
      address.offset = int64_t(lexer.takeNumber());
    if (lexer.accept(",") && lexer.peek() == "{")
      address.items = parseOperand().items;
    lexer.expect("]");
    return address;
  }
  list.items = {parseValue()};
  if (!lexer.accept("|"))
    return list.items[0];
  list.items.push_back(parseValue());
  return list;
}

void Parser::parseStatement(Text first) {
  Statement statement = {lexer.getLine(), std::string(first), {}, {}};
  if (first == "@") {
    statement.guard = parseValue();
    statement.opcode = lexer.take();
  }
  while (!lexer.accept(";")) {
    if (!statement.operands.empty())
      lexer.expect(",");
    bool isJump = statement.opcode.starts_with("bra");
    if (isJump)
      scopes.back().jumps.emplace_back(lexer.take(), kernel->statements.size(),
                                       statement.operands.size());
    statement.operands.push_back(isJump ? Operand() : parseOperand());
  }
  kernel->statements.push_back(std::move(statement));
}

void Parser::parseLabel(Text name) {
  if (!lexer.accept(".branchtargets")) {
    scopes.back().names[std::string(name)] = {
        Operand::Kind::Label, uint32_t(kernel->statements.size())};
    return;
  }
  do
    scopes.back().tables[name].push_back(lexer.take());
  while (lexer.accept(","));
}

/// Expands `brx.idx` into a comparison and a branch for each case, and a trap
/// for an index that is out of range.
void Parser::parseIndexedBranch() {
  const int line = lexer.getLine();
  const Operand index = parseValue(),
                matches = {.slot = kernel->numSlots++, .bits = 1};
  lexer.expect(",");
  const Text name = lexer.take();
  auto table = scopes.back().tables.find(name);
  if (table == scopes.back().tables.end())
    fail("'", name, "' is not declared");
  auto append = [&](const char *opcode) -> Statement & {
    return kernel->statements.emplace_back(Statement{line, opcode, {}, {}});
  };
  for (uint64_t number = 0; Text label : table->second) {
    append("setp.eq.u32").operands = {matches, index, getConstant(number++)};
    scopes.back().jumps.emplace_back(label, kernel->statements.size(), 0);
    Statement &branch = append("bra");
    branch.guard = matches;
    branch.operands.emplace_back();
  }
  append("trap");
}

void Parser::parseRegisters() {
  const int bits = getTypeBits(lexer.take());
  auto declare = [&](const std::string &name) {
    scopes.back().names[name] = {.slot = kernel->numSlots, .bits = bits};
    kernel->numSlots += bits > 64 ? 2 : 1;
  };
  do {
    std::string name(lexer.take());
    if (!lexer.accept("<")) {
      declare(name);
      continue;
    }
    for (int64_t index = 0, count = lexer.takeSize(); index < count; ++index)
      declare(name + std::to_string(index));
    lexer.expect(">");
  } while (lexer.accept(","));
  lexer.expect(";");
}

void Parser::parseScope() {
  constexpr size_t maxDepth = 64;
  if (scopes.emplace_back(); scopes.size() > maxDepth)
    fail("scopes nest more than ", maxDepth, " deep");
  for (Text word = lexer.take(); word != "}"; word = lexer.take()) {
    if (word == "{") {
      parseScope();
    } else if (word == ".reg") {
      parseRegisters();
    } else if (word == ".shared") {
      placeShared(parseVariable());
    } else if (word == ".local") {
      Variable variable = parseVariable();
      int64_t address = roundUp(kernel->localBytes, variable.alignment);
      kernel->localBytes = address + variable.bytes;
      scopes.back().names[variable.name] = getConstant(address);
    } else if (word == ".pragma") {
      while (lexer.take() != ";") {
      }
    } else if (lexer.accept(":")) {
      parseLabel(word);
    } else if (word == "brx.idx") {
      parseIndexedBranch();
    } else if (word != ";") {
      parseStatement(word);
    }
  }

  Scope closed = std::move(scopes.back());
  scopes.pop_back();
  for (const auto &[name, statement, operand] : closed.jumps) {
    if (auto label = closed.names.find(name); label != closed.names.end())
      kernel->statements[statement].operands[operand] = label->second;
    else
      scopes.back().jumps.emplace_back(name, statement, operand);
  }
}

/// Parses a performance-tuning directive between a kernel's parameters and its
/// body, such as `.maxntid`.
void Parser::parseTuning(Text directive) {
  if (directive == ".explicitcluster")
    return;
  Dim3 sizes = {1, 1, 1};
  int64_t product = 1;
  for (size_t dim = 0; dim < sizes.size() && (dim == 0 || lexer.accept(","));
       ++dim) {
    sizes[dim] = uint32_t(lexer.takeSize());
    product = std::min(product * sizes[dim], int64_t(1) << 24);
  }
  if (directive == ".maxntid" || directive == ".reqntid")
    kernel->maxThreads = product;
  else if (directive == ".minnctapersm")
    kernel->minBlocks = std::max<int64_t>(product, 1);
  else if (directive == ".maxnreg")
    kernel->maxRegisters = product;
  else if (directive == ".reqnctapercluster")
    kernel->cluster = sizes;
  else
    fail("unknown directive '", directive, "'");
}

void Parser::parseKernel() {
  kernel = &module.kernels.emplace_back();
  kernel->line = lexer.getLine();
  kernel->name = lexer.take();
  scopes = {{}};
  dynamicAlignment = 1;
  lexer.expect("(");
  for (int64_t end = 0; lexer.accept(".param"); lexer.accept(",")) {
    Variable variable = parseVariable();
    kernel->parameters.push_back(
        {roundUp(end, variable.alignment), variable.bytes});
    end = kernel->parameters.back().offset + variable.bytes;
    scopes[0].names[variable.name] =
        getConstant(kernel->parameters.back().offset);
  }
  lexer.expect(")");
  for (Text word = lexer.take(); word != "{"; word = lexer.take())
    parseTuning(word);
  parseScope();
  if (!scopes[0].jumps.empty())
    fail("the label '", std::get<0>(scopes[0].jumps[0]), "' is not declared");
  kernel->dynamicShared = roundUp(kernel->dynamicShared, dynamicAlignment);
}

void Parser::parseModule() {
  while (!lexer.peek().empty()) {
    Text word = lexer.take();
    if (word == ".version" || word == ".address_size") {
      lexer.take();
    } else if (word == ".target") {
      module.target = lexer.take();
    } else if (word == ".entry") {
      parseKernel();
    } else if (word == ".shared") {
      Variable variable = parseVariable();
      shared.emplace(variable.name, variable);
    } else if (word == ".global" || word == ".const") {
      Variable variable = parseVariable();
      variable.initial.resize(std::max<int64_t>(variable.bytes, 1));
      uint64_t address = globals[variable.name] =
          memory.allocate(std::ssize(variable.initial));
      module.allocations.push_back(address);
      std::ranges::copy(variable.initial,
                        memory.write(address, std::ssize(variable.initial)));
    } else if (word != ".visible" && word != ".extern" && word != ".weak" &&
               word != ";") {
      fail("unknown directive '", word, "'");
    }
  }
}

ModuleText::ModuleText(std::string_view text, GlobalMemory &memory) {
  Parser parser(text, *this, memory);
  try {
    parser.parseModule();
  } catch (const Error &error) {
    fail("PTX line ", parser.getLine(), ": ", error.what());
  }
}
