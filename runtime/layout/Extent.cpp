//===- Extent.cpp - Sizes that each call chooses --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Extent.h"

#include "layout/Scanner.h"
#include "scaleloom/Layout/Signature.h"

#include <array>

using namespace scaleloom;
using ExtentFunction = Extent::Function;

static constexpr std::array<std::string_view, 4> kFunctionNames = {
    "floordiv", "mod", "min", "max"};

//===----------------------------------------------------------------------===//
// Numbers and ranges
//===----------------------------------------------------------------------===//

namespace {
struct NumberAlgebra {
  static constexpr int64_t kLimit = (int64_t(1) << 62) - 1;

  static int64_t constant(int64_t value) { return value; }
  int64_t name(const std::string &text) const { return values.at(text); }
  static int64_t add(int64_t a, int64_t b) {
    return std::clamp(a + b, -kLimit, kLimit);
  }
  static int64_t multiply(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product))
      return (a < 0) == (b < 0) ? kLimit : -kLimit;
    return std::clamp(product, -kLimit, kLimit);
  }
  /// Dividing by zero gives the quotient 0 and the remainder `a`.
  static int64_t apply(ExtentFunction function, int64_t a, int64_t b) {
    if (function == ExtentFunction::Min || function == ExtentFunction::Max)
      return function == ExtentFunction::Min ? std::min(a, b) : std::max(a, b);
    const int64_t quotient =
        b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    return function == ExtentFunction::FloorDiv ? quotient : a - quotient * b;
  }

  const ExtentValues &values;
};

/// Interval arithmetic.
struct RangeAlgebra {
  using Range = Extent::Range;

  static Range constant(int64_t value) { return {value, value}; }
  Range name(const std::string &text) const {
    const auto bound = bounds.find(text);
    return {least, bound == bounds.end() ? kMaxDynamicExtent : bound->second};
  }
  static Range add(Range a, Range b) {
    return {NumberAlgebra::add(a.min, b.min), NumberAlgebra::add(a.max, b.max)};
  }
  /// For a function that is monotonic in each operand.
  static Range spanCorners(Range a, Range b, auto function) {
    const auto [min, max] =
        std::minmax({function(a.min, b.min), function(a.min, b.max),
                     function(a.max, b.min), function(a.max, b.max)});
    return {min, max};
  }
  static Range multiply(Range a, Range b) {
    return spanCorners(a, b, NumberAlgebra::multiply);
  }
  static Range apply(ExtentFunction function, Range a, Range b) {
    if (function <= ExtentFunction::Mod && b.min < 1)
      return {-NumberAlgebra::kLimit, NumberAlgebra::kLimit};
    if (function == ExtentFunction::Mod)
      return {0, a.min >= 0 ? std::min(a.max, b.max - 1) : b.max - 1};
    return spanCorners(a, b, [&](int64_t x, int64_t y) {
      return NumberAlgebra::apply(function, x, y);
    });
  }

  const ExtentValues &bounds;
  int64_t least;
};

struct SubstitutionAlgebra {
  static Extent constant(int64_t value) { return value; }
  Extent name(const std::string &text) const {
    if (names)
      names->insert(text);
    const auto found = formulas.find(text);
    return found == formulas.end() ? Extent::get(text) : found->second;
  }
  static Extent add(const Extent &a, const Extent &b) { return a + b; }
  static Extent multiply(const Extent &a, const Extent &b) { return a * b; }
  static constexpr auto apply = Extent::apply;

  const std::map<std::string, Extent> &formulas;
  /// If not null, this collects the formula's names.
  std::set<std::string> *names = nullptr;
};
} // namespace

Extent::Range Extent::getRange(const ExtentValues &bounds,
                               int64_t least) const {
  return fold(RangeAlgebra{bounds, least});
}

int64_t Extent::evaluate(const ExtentValues &values) const {
  return fold(NumberAlgebra{values});
}

Extent Extent::substitute(const std::map<std::string, Extent> &formulas) const {
  return fold(SubstitutionAlgebra{formulas});
}

std::set<std::string> Extent::getNames() const {
  std::set<std::string> names;
  fold(SubstitutionAlgebra{{}, &names});
  return names;
}

//===----------------------------------------------------------------------===//
// Algebra
//===----------------------------------------------------------------------===//

Extent::Extent(int64_t constant) {
  add({{},
       std::clamp(constant, -NumberAlgebra::kLimit, NumberAlgebra::kLimit)});
}

Extent Extent::get(const std::string &name) {
  Extent extent;
  extent.add({{std::make_shared<Factor>(Factor{name, {}, {}})}, 1});
  return extent;
}

void Extent::add(Term term) {
  std::ranges::sort(term.factors, {},
                    [](const auto &factor) { return factor->text; });
  std::string key;
  for (const auto &factor : term.factors)
    key += (key.empty() ? "" : "*") + factor->text;
  Term &sum = terms.try_emplace(key, Term{term.factors, 0}).first->second;
  sum.coefficient = NumberAlgebra::add(sum.coefficient, term.coefficient);
  if (sum.coefficient == 0)
    terms.erase(key);
}

Extent Extent::operator+(const Extent &other) const {
  Extent sum = *this;
  for (const auto &[key, term] : other.terms)
    sum.add(term);
  return sum;
}

Extent Extent::operator*(const Extent &other) const {
  Extent product;
  for (const auto &[key, left] : terms)
    for (auto [otherKey, term] : other.terms) {
      term.factors.insert(term.factors.end(), left.factors.begin(),
                          left.factors.end());
      term.coefficient =
          NumberAlgebra::multiply(term.coefficient, left.coefficient);
      product.add(term);
    }
  return product;
}

bool Extent::operator==(const Extent &other) const {
  return std::ranges::equal(terms, other.terms, [](auto &a, auto &b) {
    return a.first == b.first && a.second.coefficient == b.second.coefficient;
  });
}

std::optional<Extent> Extent::divideExactly(const Extent &divisor) const {
  if (divisor.terms.size() != 1)
    return std::nullopt;
  const Term &by = divisor.terms.begin()->second;
  Extent quotient;
  for (auto [key, term] : terms) {
    if (term.coefficient % by.coefficient != 0)
      return std::nullopt;
    term.coefficient /= by.coefficient;
    for (const auto &factor : by.factors) {
      const auto found =
          std::ranges::find(term.factors, factor->text, &Factor::text);
      if (found == term.factors.end())
        return std::nullopt;
      term.factors.erase(found);
    }
    quotient.add(term);
  }
  return quotient;
}

Extent Extent::apply(Function function, const Extent &a, const Extent &b) {
  const std::optional<int64_t> x = a.getConstant(), y = b.getConstant();
  if (x && y)
    return NumberAlgebra::apply(function, *x, *y);
  auto call = [&](const Extent &first, const Extent &second) {
    const std::string text = std::string(kFunctionNames[size_t(function)]) +
                             "(" + first.toString() + ", " + second.toString() +
                             ")";
    Extent extent;
    extent.add(
        {{std::make_shared<Factor>(Factor{text, function, {first, second}})},
         1});
    return extent;
  };
  if (function >= Function::Min) {
    if ((a - b).getRange().min >= 0)
      return function == Function::Max ? a : b;
    if ((b - a).getRange().min >= 0)
      return function == Function::Max ? b : a;
    return a.toString() < b.toString() ? call(a, b) : call(b, a);
  }
  if (b.getRange().min < 1)
    return call(a, b);

  // The terms that `b` divides move out of the call.
  Extent quotient, rest;
  for (const auto &[key, term] : a.terms) {
    Extent part;
    part.add(term);
    if (const std::optional<Extent> divided = part.divideExactly(b))
      quotient = quotient + *divided;
    else
      rest = rest + part;
  }
  if (function == Function::Mod)
    quotient = 0;
  if (const std::optional<int64_t> left = rest.getConstant();
      left && (y || left == 0))
    return quotient + NumberAlgebra::apply(function, *left, y.value_or(1));
  return quotient + call(rest, b);
}

std::optional<int64_t> Extent::getConstant() const {
  if (terms.empty())
    return 0;
  if (terms.size() == 1 && terms.contains(""))
    return terms.at("").coefficient;
  return std::nullopt;
}

const std::string *Extent::getName() const {
  if (terms.size() != 1)
    return nullptr;
  const auto &[key, term] = *terms.begin();
  return term.coefficient == 1 && term.factors.size() == 1 &&
                 term.factors[0]->operands.empty()
             ? &key
             : nullptr;
}

std::optional<std::pair<Extent, Extent>>
Extent::match(Function function) const {
  if (terms.size() != 1)
    return std::nullopt;
  const Term &term = terms.begin()->second;
  if (term.coefficient != 1 || term.factors.size() != 1 ||
      term.factors[0]->operands.empty() ||
      term.factors[0]->function != function)
    return std::nullopt;
  return std::pair(term.factors[0]->operands[0], term.factors[0]->operands[1]);
}

std::optional<Extent> Extent::solve(const std::string &name) const {
  // As `name * factor + rest`, where neither of those two has the name.
  Extent factor, rest;
  for (const auto &[key, term] : terms) {
    Extent part;
    part.add(term);
    if (const std::optional<Extent> divided = part.divideExactly(get(name)))
      factor = factor + *divided;
    else
      rest = rest + part;
  }
  if (factor.getNames().contains(name) || rest.getNames().contains(name) ||
      (factor * factor).getRange().min < 1)
    return std::nullopt;
  return (rest * -1).divideExactly(factor);
}

std::optional<Extent::Line> Extent::getLine() const {
  const auto constant = terms.find("");
  const int64_t offset =
      constant == terms.end() ? 0 : constant->second.coefficient;
  if (terms.size() != size_t(1 + (offset != 0)))
    return std::nullopt;
  const auto &[key, term] = *terms.rbegin();
  if (term.coefficient < 1 || term.factors.size() != 1 ||
      !term.factors[0]->operands.empty())
    return std::nullopt;
  return Line{key, term.coefficient, offset};
}

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

std::string Extent::toString() const {
  std::string text;
  auto print = [&](const std::string &key, int64_t coefficient) {
    if (coefficient < 0)
      text += text.empty() ? "-" : " - ";
    else if (!text.empty())
      text += " + ";
    if (key.empty() || std::abs(coefficient) != 1)
      text += std::to_string(std::abs(coefficient)) + (key.empty() ? "" : "*");
    text += key;
  };
  for (const auto &[key, term] : terms)
    if (!key.empty())
      print(key, term.coefficient);
  if (terms.empty() || terms.contains(""))
    print("", terms.empty() ? 0 : terms.at("").coefficient);
  return text;
}

namespace {
class ExtentParser : public Scanner {
public:
  using Scanner::Scanner;

  Extent parseSum() {
    Extent sum = consume("-") ? parseProduct() * -1 : parseProduct();
    for (bool isPlus = false; (isPlus = consume("+")) || consume("-");)
      sum = sum + parseProduct() * (isPlus ? 1 : -1);
    return sum;
  }

private:
  Extent parseProduct() {
    constexpr int64_t maxPower = 8;
    Extent product = 1;
    do {
      const Extent factor = parseFactor();
      int64_t power = consume("^") ? readNumber() : 1;
      for (; power > 0 && getError().empty(); --power) {
        product = product * factor;
        if (power > maxPower || product.toString().size() > Extent::kMaxLength)
          fail("it is too large");
      }
    } while (consume("*"));
    return product;
  }

  Extent parseFactor() {
    if (consume("(")) {
      Extent inner = parseSum();
      expect(")");
      return inner;
    }
    const std::string word(readWord());
    if (word.empty())
      return 0;
    if (std::isdigit(uint8_t(word[0]))) {
      int64_t number = 0;
      const char *end = word.data() + word.size();
      if (auto [last, status] = std::from_chars(word.data(), end, number);
          last != end || status != std::errc())
        expected("a number");
      return number;
    }
    const auto *function = std::ranges::find(kFunctionNames, word);
    if (function == kFunctionNames.end() || !consume("("))
      return Extent::get(word);
    const Extent first = parseSum();
    expect(",");
    const Extent second = parseSum();
    expect(")");
    return Extent::apply(ExtentFunction(function - kFunctionNames.begin()),
                         first, second);
  }
};
} // namespace

std::optional<Extent> Extent::parse(std::string_view text) {
  if (text.size() > Extent::kMaxLength)
    return std::nullopt;
  ExtentParser parser(text);
  Extent extent = parser.parseSum();
  if (!parser.isAtEnd() || !parser.getError().empty())
    return std::nullopt;
  return extent;
}

std::optional<ExtentCondition> ExtentCondition::parse(std::string_view text) {
  const size_t at = std::min(text.find(">="), text.find("=="));
  if (at == std::string_view::npos)
    return std::nullopt;
  const std::optional<Extent> lhs = Extent::parse(text.substr(0, at)),
                              rhs = Extent::parse(text.substr(at + 2));
  if (!lhs || !rhs)
    return std::nullopt;
  return ExtentCondition{*lhs, *rhs, text[at] == '='};
}

std::string ExtentCondition::toString() const {
  return lhs.toString() + (isEquality ? " == " : " >= ") + rhs.toString();
}

bool ExtentCondition::holds(const ExtentValues &values) const {
  const int64_t left = lhs.evaluate(values), right = rhs.evaluate(values);
  return isEquality ? left == right : left >= right;
}
