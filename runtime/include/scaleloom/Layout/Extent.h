//===- Extent.h - Sizes that each call chooses ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A function names its free sizes, such as `b` and `t`. Every other dynamic
// size is a formula of those: `b*t` after a reshape, `t - 1` after a slice.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_EXTENT_H
#define SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_EXTENT_H

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace scaleloom {

/// A number for each name.
using ExtentValues = std::map<std::string, int64_t, std::less<>>;

/// A polynomial with integer coefficients, whose factors are names and calls of
/// `floordiv`, `mod`, `min` and `max`. It is kept in one canonical form, so
/// equal formulas mean equal sizes. Arithmetic saturates at 2^62.
class Extent {
public:
  enum class Function : uint8_t { FloorDiv, Mod, Min, Max };

  /// Limits a formula's text, and so its nesting and its expanded products.
  static constexpr size_t kMaxLength = 512;

  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix in numbers.
  Extent(int64_t constant = 0);
  static Extent get(const std::string &name);
  /// `function(a, b)`, simplified on the assumption that each name is at
  /// least 1.
  static Extent apply(Function function, const Extent &a, const Extent &b);
  /// Reads what `toString` writes, as well as parentheses and JAX's `t^2`.
  static std::optional<Extent> parse(std::string_view text);
  std::string toString() const;

  Extent operator+(const Extent &other) const;
  Extent operator-(const Extent &other) const { return *this + other * -1; }
  Extent operator*(const Extent &other) const;
  bool operator==(const Extent &other) const;
  /// Nothing unless `divisor` is a single term that divides every term here.
  std::optional<Extent> divideExactly(const Extent &divisor) const;

  std::optional<int64_t> getConstant() const;
  /// Null unless the formula is one name.
  const std::string *getName() const;
  std::set<std::string> getNames() const;
  /// The operands, if the formula is one call of `function`.
  std::optional<std::pair<Extent, Extent>> match(Function function) const;
  /// Replaces names by their formulas. Those that `formulas` lacks are kept.
  Extent substitute(const std::map<std::string, Extent> &formulas) const;
  /// Solves `*this == 0` for `name`. Nothing unless the answer is a polynomial.
  std::optional<Extent> solve(const std::string &name) const;

  /// The formula `factor*name + offset`, with a positive factor.
  struct Line {
    std::string name;
    int64_t factor, offset;
  };
  std::optional<Line> getLine() const;

  struct Range {
    int64_t min, max;
  };
  /// Bounds the formula's value, given that each name is from `least` to its
  /// bound. A name that `bounds` lacks may be up to kMaxDynamicExtent.
  Range getRange(const ExtentValues &bounds = {}, int64_t least = 1) const;
  /// `values` must have every name. Allocates nothing.
  int64_t evaluate(const ExtentValues &values) const;

  /// Computes the formula in the arithmetic of `algebra`, which has `constant`,
  /// `name`, `add`, `multiply` and `apply`.
  template <typename Algebra>
  auto fold(Algebra &&algebra) const -> decltype(algebra.constant(0));

private:
  struct Factor;
  struct Term {
    /// Sorted by their text.
    std::vector<std::shared_ptr<const Factor>> factors;
    int64_t coefficient;
  };
  void add(Term term);

  /// Keyed by the text of their factors. No coefficient is zero.
  std::map<std::string, Term> terms;
};

/// A name, which has no operands, or a call.
struct Extent::Factor {
  std::string text;
  Function function;
  std::vector<Extent> operands;
};

template <typename Algebra>
auto Extent::fold(Algebra &&algebra) const -> decltype(algebra.constant(0)) {
  auto sum = algebra.constant(0);
  for (const auto &[key, term] : terms) {
    auto product = algebra.constant(term.coefficient);
    for (const std::shared_ptr<const Factor> &factor : term.factors) {
      if (factor->operands.empty()) {
        product = algebra.multiply(algebra.name(factor->text), product);
        continue;
      }
      const auto first = factor->operands[0].fold(algebra),
                 second = factor->operands[1].fold(algebra);
      product = algebra.multiply(algebra.apply(factor->function, first, second),
                                 product);
    }
    sum = algebra.add(product, sum);
  }
  return sum;
}

/// What a call's extents must satisfy: `t >= 3`, or `a*b == c`.
struct ExtentCondition {
  static std::optional<ExtentCondition> parse(std::string_view text);
  std::string toString() const;
  bool holds(const ExtentValues &values) const;
  bool operator==(const ExtentCondition &) const = default;

  Extent lhs, rhs;
  bool isEquality = false;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_EXTENT_H
