//===- SpecialFunctions.cpp - CHLO's functions that `math` lacks ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each is written out in scalar ops, with no branch. Poles and arguments
// outside the domain give what XLA gives. All but `erf_inv` are computed in
// f64, where their series do not cancel away an f32's digits. The formulas'
// numbers are those of NIST's Digital Library of Mathematical Functions (DLMF).
//
//===----------------------------------------------------------------------===//

#include "Scalars.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::sl;

namespace {
/// A scalar, with C++'s operators.
struct Real {
  Real with(Value other) const { return {scalars, other}; }
  Real with(double number) const { return with(scalars->constant(number)); }
  Real with(Real other) const { return other; }

  template <typename Op> Real apply(auto... others) const {
    return with(scalars->make<Op>(value, with(others).value...));
  }
  template <arith::CmpFPredicate Test> Real compare(auto other) const {
    return with(scalars->make<arith::CmpFOp>(Test, value, with(other).value));
  }

  Real operator-() const { return apply<arith::NegFOp>(); }
  Real operator+(auto other) const { return apply<arith::AddFOp>(other); }
  Real operator-(auto other) const { return apply<arith::SubFOp>(other); }
  Real operator*(auto other) const { return apply<arith::MulFOp>(other); }
  Real operator/(auto other) const { return apply<arith::DivFOp>(other); }
  Real invert() const { return with(1.0) / *this; }
  Real abs() const { return apply<math::AbsFOp>(); }
  Real log() const { return apply<math::LogOp>(); }
  Real sqrt() const { return apply<math::SqrtOp>(); }

  /// These give conditions, which the next two take.
  Real isBelow(auto other) const {
    return compare<arith::CmpFPredicate::OLT>(other);
  }
  Real is(auto other) const {
    return compare<arith::CmpFPredicate::OEQ>(other);
  }
  Real isWhole() const { return is(apply<math::FloorOp>()); }
  Real isEven() const { return (*this * 0.5).isWhole(); }
  Real operator|(Real other) const { return apply<arith::OrIOp>(other); }
  Real choose(auto yes, auto no) const {
    const Real first = with(yes), second = with(no);
    return apply<arith::SelectOp>(first, second);
  }

  const Scalars *scalars;
  Value value;
};
} // namespace

static constexpr double kPi = std::numbers::pi,
                        kInfinity = std::numeric_limits<double>::infinity(),
                        kNaN = std::numeric_limits<double>::quiet_NaN();

/// The Bernoulli numbers B2, B4 and so on.
static constexpr double kBernoulli[] = {
    1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
    -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};
/// From this argument on, a series in them is exact in f64.
static constexpr int kAsymptotic = 10;

/// Applies `function` to `x` in the type `wide`.
template <typename... Reals>
static Value computeIn(ElementType wide, const Scalars &s, ValueRange x,
                       Real (*function)(Reals...)) {
  const Scalars inner = {s.builder, s.location, wide};
  std::array<Real, sizeof...(Reals)> arguments;
  for (auto [argument, value] : llvm::zip_equal(arguments, x))
    argument = {&inner,
                createFloatCast(s.builder, s.location, value,
                                getScalarType(value.getContext(), wide))};
  return createFloatCast(s.builder, s.location,
                         std::apply(function, arguments).value, x[0].getType());
}

/// The sum of `getCoefficient(n) * x^n`, for `n` below `count`.
static Real sumSeries(Real x, int count,
                      function_ref<double(int)> getCoefficient) {
  Real sum = x.with(getCoefficient(count - 1));
  for (int n = count - 2; n >= 0; --n)
    sum = sum * x + getCoefficient(n);
  return sum;
}

/// The highest power is first.
static Real evaluatePolynomial(Real x, ArrayRef<double> coefficients) {
  const auto count = int(coefficients.size());
  return sumSeries(x, count,
                   [&](int n) { return coefficients[count - 1 - n]; });
}

/// The distance from the nearest integer, which is exact, times pi.
static Real getAngle(Real x) {
  return (x - x.apply<math::RoundEvenOp>()) * kPi;
}

/// Stirling's series (DLMF 5.11.1), and reflection (5.5.3).
static Real lgammaOf(Real x) {
  const Real isNegative = x.isBelow(0.0), y = isNegative.choose(-x + 1.0, x),
             isSmall = y.isBelow(double(kAsymptotic));
  Real product = y;
  for (int step = 1; step < kAsymptotic; ++step)
    product = product * (y + double(step));
  const Real z = isSmall.choose(y + double(kAsymptotic), y), r = z.invert();
  const Real tail = sumSeries(r * r, std::size(kBernoulli), [](int n) {
    return kBernoulli[n] / ((2 * n + 2) * (2 * n + 1));
  });
  const Real positive = (z - 0.5) * (z.log() - 1.0) +
                        (std::log(2 * kPi) - 1) / 2 + tail * r -
                        isSmall.choose(product, 1.0).log();
  const Real reflected =
      -getAngle(x).apply<math::SinOp>().abs().log() + std::log(kPi) - positive;
  const Real result = isNegative.choose(reflected, positive);
  return x.abs().is(kInfinity).choose(
      kInfinity, (x.is(1.0) | x.is(2.0)).choose(0.0, result));
}

/// DLMF 5.11.2, and reflection (5.5.4).
static Real digammaOf(Real x) {
  const Real isNegative = x.isBelow(0.0), y = isNegative.choose(-x + 1.0, x);
  const Real z = y + double(kAsymptotic), r = z.invert();
  const Real tail = sumSeries(r * r, std::size(kBernoulli), [](int n) {
    return kBernoulli[n] / (2 * n + 2);
  });
  Real positive = z.log() - r * (tail * r + 0.5);
  for (int step = kAsymptotic - 1; step >= 0; --step)
    positive = positive - (y + double(step)).invert();
  const Real reflected =
      positive - x.with(kPi) / getAngle(x).apply<math::TanOp>();
  return (isNegative | x.is(0.0))
      .choose(x.isWhole().choose(kNaN, reflected), positive);
}

/// Hurwitz's zeta function, by the Euler-Maclaurin formula (DLMF 25.11.7),
/// where `a` is positive.
static Real sumZeta(Real s, Real a) {
  const Real z = a + double(kAsymptotic), r = z.invert();
  Real tail = s.with(0.0);
  for (int n = std::size(kBernoulli) - 1; n >= 0; --n)
    tail = (tail * (s + (2.0 * n + 1)) * (s + (2.0 * n + 2)) * r * r +
            kBernoulli[n]) /
           double((2 * n + 1) * (2 * n + 2));
  const Real power = z.apply<math::PowFOp>(-s);
  Real sum =
      power.is(0.0).choose(0.0, power * (z / (s - 1.0) + 0.5 + tail * s * r));
  for (int step = kAsymptotic - 1; step >= 0; --step)
    sum = sum + (a + double(step)).apply<math::PowFOp>(-s);
  return sum;
}

static Real zetaOf(Real s, Real a) {
  // Below 0 the terms from `a` to its fraction are a finite sum, and so the
  // difference of two values at positive arguments.
  const Real isPositive = a.with(0.0).isBelow(a),
             fraction = a - a.apply<math::FloorOp>();
  const Real upper = sumZeta(s, isPositive.choose(a, fraction)),
             lower = sumZeta(s, -fraction + 1.0) - sumZeta(s, -a + 1.0);
  const Real negative = a.isWhole().choose(
      s.isEven().choose(kInfinity, kNaN),
      s.isWhole().choose(upper + s.isEven().choose(lower, -lower), kNaN));
  return s.is(1.0).choose(
      kInfinity,
      s.isBelow(1.0).choose(kNaN, isPositive.choose(upper, negative)));
}

/// DLMF 25.11.12.
static Real polygammaOf(Real n, Real x) {
  const Real size = lgammaOf(n + 1.0).apply<math::ExpOp>() * zetaOf(n + 1.0, x);
  const Real result =
      n.is(0.0).choose(digammaOf(x), n.isEven().choose(-size, size));
  return n.isBelow(0.0).choose(kNaN, n.isWhole().choose(result, kNaN));
}

/// The power series (DLMF 10.25.2) up to 20, and Hankel's expansion (10.40.1)
/// from there.
static Real besselI1eOf(Real x) {
  const Real size = x.abs();
  const Real near = sumSeries(size * size * 0.25, 38, [](int n) {
    return 0.5 / (std::tgamma(n + 1) * std::tgamma(n + 2));
  });
  const Real far = sumSeries(size.invert(), 28, [](int n) {
    double product = 1 / std::sqrt(2 * kPi);
    for (int k = 1; k <= n; ++k)
      product *= ((2.0 * k - 1) * (2 * k - 1) - 4) / (8 * k);
    return product;
  });
  return size.isBelow(20.0)
      .choose(near * size * (-size).apply<math::ExpOp>(), far / size.sqrt())
      .apply<math::CopySignOp>(x);
}

// The polynomials of M. Giles, "Approximating the erfinv function" (2011).
// XLA has the same, so `jax.random.normal` agrees to the last few bits.
// clang-format off
static constexpr double kCentralF32[] = {
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06,
    0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941};
static constexpr double kTailF32[] = {
    -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844,
    0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682};
// clang-format on

/// Within 3 units in the last place of an f32, for an f32.
static Real erfInvOf(Real x) {
  const Real w = -(x * -x).apply<math::Log1pOp>();
  const Real ratio =
      w.isBelow(5.0).choose(evaluatePolynomial(w - 2.5, kCentralF32),
                            evaluatePolynomial(w.sqrt() - 3.0, kTailF32));
  return x * x.abs().is(1.0).choose(kInfinity, ratio);
}

/// Halley's method triples the digits of a first guess with each step.
static Real refinedErfInvOf(Real x) {
  const Real size = x.abs(), rest = -size + 1.0, w = -rest.log();
  // The polynomials end where f32 does. Past that, erfc(y) is nearly
  // exp(-y^2) / (y sqrt(pi)).
  Real y = w.isBelow(15.0).choose(erfInvOf(size),
                                  (w - (w * kPi).log() * 0.5).sqrt());
  for (int step = 0; step < 3; ++step) {
    const Real excess = size.isBelow(0.5).choose(
        y.apply<math::ErfOp>() - size, rest - y.apply<math::ErfcOp>());
    const Real ratio =
        excess * (y * y).apply<math::ExpOp>() * (std::sqrt(kPi) / 2);
    y = y - ratio / (y * ratio + 1.0);
  }
  return size.is(1.0).choose(kInfinity, y).apply<math::CopySignOp>(x);
}

Value sl::computeErfInv(const Scalars &s, ValueRange x) {
  return s.type == ElementType::F64
             ? computeIn(ElementType::F64, s, x, refinedErfInvOf)
             : computeIn(ElementType::F32, s, x, erfInvOf);
}
Value sl::computeBesselI1e(const Scalars &s, ValueRange x) {
  return computeIn(ElementType::F64, s, x, besselI1eOf);
}
Value sl::computeDigamma(const Scalars &s, ValueRange x) {
  return computeIn(ElementType::F64, s, x, digammaOf);
}
Value sl::computeLgamma(const Scalars &s, ValueRange x) {
  return computeIn(ElementType::F64, s, x, lgammaOf);
}
Value sl::computePolygamma(const Scalars &s, ValueRange x) {
  return computeIn(ElementType::F64, s, x, polygammaOf);
}
Value sl::computeZeta(const Scalars &s, ValueRange x) {
  return computeIn(ElementType::F64, s, x, zetaOf);
}
