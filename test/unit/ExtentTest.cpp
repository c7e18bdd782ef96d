//===- ExtentTest.cpp - Formulas of extents -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/ExtentSolver.h"
#include "support/Error.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

using namespace scaleloom;

static Extent parseExtent(std::string_view text) {
  return Extent::parse(text).value_or(Extent::get("unparsed"));
}

TEST(Extent, EqualFormulasHaveOneText) {
  const std::pair<const char *, const char *> cases[] = {
      {"t*b", "b*t"},
      {"(t - 1)*b + b", "b*t"},
      {"(t + 1)^2", "2*t + t*t + 1"},
      {"1 - t", "-t + 1"},
      {"t - t", "0"},
      {"floordiv(4*t + 3, 2)", "2*t + 1"},
      {"floordiv(b*t + s, t)", "b + floordiv(s, t)"},
      {"mod(2*t + 1, 2)", "1"},
      {"max(t, 1)", "t"},
      {"min(t + 1, t)", "t"},
      {"max(t, b)", "max(b, t)"}};
  for (auto [text, canonical] : cases)
    EXPECT_EQ(parseExtent(text).toString(), canonical) << text;
}

TEST(Extent, RefusesWhatIsNoFormula) {
  for (const char *text : {"", "t +", "2t", "(t", "t / 2", "mod(t)", "t^99",
                           "(a+b+c+d+e+f)^8", "99999999999999999999"})
    EXPECT_FALSE(Extent::parse(text)) << text;
}

TEST(Extent, SolvesOnlyForAPolynomial) {
  EXPECT_EQ(parseExtent("64*x - 128*b*t").solve("x"), parseExtent("2*b*t"));
  EXPECT_EQ(parseExtent("b*x - b*t").solve("x"), parseExtent("t"));
  EXPECT_FALSE(parseExtent("2*x - t").solve("x"));
  EXPECT_FALSE(parseExtent("x*x - t").solve("x"));
  EXPECT_FALSE(parseExtent("x - mod(x, 2)").solve("x"));
}

/// A random formula, and its value as computed beside it in doubles.
static std::pair<Extent, double>
drawFormula(std::mt19937 &random, const ExtentValues &values, int depth) {
  if (depth == 0) {
    const auto &[name, value] =
        *std::next(values.begin(), int64_t(random() % values.size()));
    const int64_t constant = int64_t(random() % 9) - 3;
    return random() % 3 ? std::pair(Extent::get(name), double(value))
                        : std::pair(Extent(constant), double(constant));
  }
  const auto [a, x] = drawFormula(random, values, depth - 1);
  const auto [b, y] = drawFormula(random, values, int(random() % depth));
  switch (random() % (y == 0 ? 5 : 7)) {
  case 0:
    return {a + b, x + y};
  case 1:
    return {a - b, x - y};
  case 2:
    return {a * b, x * y};
  case 3:
    return {Extent::apply(Extent::Function::Min, a, b), std::min(x, y)};
  case 4:
    return {Extent::apply(Extent::Function::Max, a, b), std::max(x, y)};
  case 5:
    return {Extent::apply(Extent::Function::FloorDiv, a, b), std::floor(x / y)};
  default:
    return {Extent::apply(Extent::Function::Mod, a, b),
            x - y * std::floor(x / y)};
  }
}

TEST(Extent, SimplifyingKeepsTheValueAndRangesHoldIt) {
  std::mt19937 random(16);
  const ExtentValues bounds = {{"b", 4}, {"s", 9}, {"t", 12}};
  for (int round = 0; round < 3000; ++round) {
    ExtentValues values;
    for (const auto &[name, bound] : bounds)
      values[name] = 1 + int64_t(random() % bound);
    const auto [formula, value] = drawFormula(random, values, 3);
    SCOPED_TRACE(formula.toString());
    ASSERT_EQ(double(formula.evaluate(values)), value);
    ASSERT_EQ(Extent::parse(formula.toString()), formula);
    const Extent::Range range = formula.getRange(bounds);
    ASSERT_TRUE(double(range.min) <= value && value <= double(range.max));
  }
}

TEST(ExtentSolver, FindsANameInALaterArgument) {
  const TensorSpec matrix = {ElementType::F32, {-1, -1}};
  const std::vector<TensorSpec> specs = {matrix, matrix};
  const NamedExtents extents = {{{"b", 4}, {"t", 9}},
                                {},
                                {{parseExtent("b*t"), parseExtent("b + t")},
                                 {parseExtent("2*b"), parseExtent("t + 1")}},
                                {{parseExtent("t - b")}}};
  ExtentSolver solver(extents, specs);
  std::array<int64_t, 2> first = {15, 8}, second = {6, 6}, result = {7, -1};
  solver.setShape(0, first);
  solver.setShape(1, second);
  solver.solve();
  solver.resolve(0, result);
  EXPECT_EQ(result, (std::array<int64_t, 2>{7, 2}));
  first[1] = 9;
  EXPECT_THROW(solver.solve(), Error);
}
