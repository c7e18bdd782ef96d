//===- Math.cpp - libm's functions, for generated loops -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A plan needs no CUDA toolkit, and so has no libdevice. These sum short series
// in f64, which leaves an f32 result correctly rounded in nearly every case,
// and an f64 result within a few units in the last place.
//
//===----------------------------------------------------------------------===//

#include "Device.h"

using namespace scaleloom::gpu;

/// Each "Rest" is what its constant lacks of the true number.
static constexpr double kLn2 = 0x1.62e42fefa39efp-1,
                        kLn2Rest = 0x1.abc9e3b39803fp-56,
                        kHalfPi = 0x1.921fb54442d18p0,
                        kHalfPiRest = 0x1.1a62633145c07p-54,
                        kInverseRootPi = 0x1.20dd750429b6dp-1,
                        kNaN = __builtin_nan(""), kInfinity = __builtin_inf();

/// `atanh(x) / x - 1`, from the square of an x of up to 0.2. A negative square
/// gives the same of `atan`.
static double sumOddSeries(double square) {
  double sum = 0;
  SL_UNROLL
  for (int term = 21; term > 1; term -= 2)
    sum = __builtin_fma(sum, square, 1.0 / term);
  return sum * square;
}

/// `2 atanh(x)`
static double sumLogSeries(double x) {
  return 2 * __builtin_fma(x, sumOddSeries(x * x), x);
}

namespace {
/// A positive, finite number, with a mantissa between the roots of 1/2 and 2.
struct Parts {
  explicit Parts(double x) {
    constexpr uint64_t rootHalf = 0x3FE6A09E667F3BCD;
    const bool isSubnormal = x < 0x1p-1022;
    const auto bits =
        __builtin_bit_cast(uint64_t, isSubnormal ? x * 0x1p54 : x);
    const int64_t shift = int64_t(bits - rootHalf) >> 52;
    mantissa = __builtin_bit_cast(double, bits - (uint64_t(shift) << 52));
    exponent = double(shift - (isSubnormal ? 54 : 0));
  }

  double mantissa, exponent;
};
} // namespace

static double computeLog(double x) {
  if (!(x > 0) || x == kInfinity)
    return x == 0 ? -kInfinity : x < 0 ? kNaN : x;
  const Parts parts(x);
  return __builtin_fma(
      parts.exponent, kLn2,
      sumLogSeries((parts.mantissa - 1) / (parts.mantissa + 1)));
}

static double computeLog1p(double x) {
  if (__builtin_fabs(x) < 0.25)
    return __builtin_fabs(x) < 0x1p-60 ? x : sumLogSeries(x / (2 + x));
  const double sum = 1 + x;
  return computeLog(sum) + (sum > 0 && x < 0x1p60 ? (x - (sum - 1)) / sum : 0);
}

static double getPowerOfTwo(int64_t exponent) {
  return __builtin_bit_cast(double, uint64_t(exponent + 1023) << 52);
}

/// `exp(x + small) - subtrahend`, for a subtrahend of 0 or 1.
static double computeExp(double x, double small = 0, double subtrahend = 0) {
  if (!(__builtin_fabs(x) < 800))
    return x < 0 ? 0 - subtrahend : x * kInfinity;
  const double whole = __builtin_rint(x / kLn2);
  const double rest =
      __builtin_fma(whole, -kLn2, x) + __builtin_fma(whole, -kLn2Rest, small);
  double sum = 0;
  SL_UNROLL
  for (int term = 13; term > 1; --term)
    sum = (sum + 1) * (rest * (1.0 / term));
  sum = __builtin_fma(sum, rest, rest);
  // In two halves, the power of two reaches the subnormals and the last binade.
  const int64_t first = int64_t(whole) / 2, second = int64_t(whole) - first;
  const double power = getPowerOfTwo(first);
  return __builtin_fma(sum, power,
                       power - subtrahend * getPowerOfTwo(-second)) *
         getPowerOfTwo(second);
}

static double computeExpm1(double x) {
  return x == 0 ? x : computeExp(x, 0, 1);
}

/// `x` to the power of `y`, for an `x` that is not negative. The product with
/// `y` would magnify the logarithm's rounding, so that is kept as two numbers.
static double raiseExactly(double x, double y) {
  const double rough = y * computeLog(x);
  if (!(__builtin_fabs(rough) < 800))
    return computeExp(rough);
  const Parts parts(x);
  const double above = parts.mantissa - 1, below = parts.mantissa + 1,
               z = above / below;
  const double zRest =
      (__builtin_fma(-z, below, above) - z * (parts.mantissa - (below - 1))) /
      below;
  const double whole = parts.exponent * kLn2, sum = whole + 2 * z;
  const double rest = (whole - sum + 2 * z) +
                      __builtin_fma(parts.exponent, kLn2, -whole) +
                      parts.exponent * kLn2Rest +
                      2 * (zRest * (1 + z * z) + z * sumOddSeries(z * z));
  return computeExp(rough, __builtin_fma(y, sum, -rough) + y * rest);
}

template <typename Float> static Float computePow(Float x, Float y) {
  const double base = __builtin_fabs(x);
  if (y == 0 || x == 1 || (base == 1 && __builtin_isinf(y)))
    return 1;
  const bool isWhole = __builtin_trunc(y) == y,
             isOdd = isWhole && __builtin_trunc(y / 2) != y / 2;
  if (x < 0 && !isWhole && !__builtin_isinf(x))
    return Float(kNaN);
  const double magnitude = sizeof(Float) == sizeof(double)
                               ? raiseExactly(base, y)
                               : computeExp(y * computeLog(base));
  return Float(isOdd ? __builtin_copysign(magnitude, x) : magnitude);
}

/// Past 2^40 the reduction would lose the answer, which is then NaN.
template <typename Float> static double computeSine(Float x, int quarterTurns) {
  if (!(__builtin_fabs(x) < 0x1p40))
    return kNaN;
  if (x == 0 && quarterTurns == 0)
    return x;
  const double turns = __builtin_rint(x * (1 / kHalfPi));
  const double rest =
      __builtin_fma(turns, -kHalfPiRest, __builtin_fma(turns, -kHalfPi, x));
  const int64_t quarter = int64_t(turns) + quarterTurns;
  double sine = 1, cosine = 1;
  SL_UNROLL
  for (int term = sizeof(Float) == sizeof(double) ? 18 : 14; term > 0;
       term -= 2) {
    sine = 1 - sine * rest * rest * (1.0 / (term * (term + 1)));
    cosine = 1 - cosine * rest * rest * (1.0 / (term * (term - 1)));
  }
  return (quarter & 2 ? -1 : 1) * (quarter & 1 ? cosine : sine * rest);
}

static double computeAtan2(double y, double x) {
  if (x != x || y != y)
    return kNaN;
  const double up = __builtin_fabs(y), across = __builtin_fabs(x);
  const double ratio =
      up == across ? double(up != 0) : min(up, across) / max(up, across);
  // From the nearest quarter, whose angle is known.
  const double near = __builtin_rint(ratio * 4) / 4,
               z = (ratio - near) / __builtin_fma(ratio, near, 1);
  const double known = near == 0      ? 0
                       : near == 0.25 ? 0.24497866312686414
                       : near == 0.5  ? 0.4636476090008061
                       : near == 0.75 ? 0.6435011087932844
                                      : kHalfPi / 2;
  double angle = known + __builtin_fma(z, sumOddSeries(-z * z), z);
  if (up > across)
    angle = kHalfPi - (angle - kHalfPiRest);
  if (__builtin_signbit(x))
    angle = 2 * kHalfPi - (angle - 2 * kHalfPiRest);
  return __builtin_copysign(angle, y);
}

/// The other side of a right triangle whose hypotenuse is 1.
static double getOtherSide(double x) {
  return __builtin_sqrt(__builtin_fma(-x, x, 1));
}

/// `exp(x) / 2`, which is finite a little longer than `exp(x)`.
static double computeHalfExp(double x) {
  const double root = computeExp(x / 2);
  return root / 2 * root;
}

static double computeSinh(double x) {
  const double size = __builtin_fabs(x), excess = computeExpm1(size);
  return __builtin_copysign(size > 700 ? computeHalfExp(size)
                                       : (excess + excess / (excess + 1)) / 2,
                            x);
}

static double computeCosh(double x) {
  const double size = __builtin_fabs(x), power = computeExp(size);
  return size > 700 ? computeHalfExp(size) : (power + 1 / power) / 2;
}

static double computeTanh(double x) {
  const double size = __builtin_fabs(x), excess = computeExpm1(2 * size);
  return __builtin_copysign(size > 40 ? 1 : excess / (excess + 2), x);
}

static double computeAsinh(double x) {
  const double size = __builtin_fabs(x);
  return __builtin_copysign(
      size > 0x1p28
          ? computeLog(size) + kLn2
          : computeLog1p(size + x * x / (1 + __builtin_sqrt(1 + x * x))),
      x);
}

static double computeAcosh(double x) {
  return x < 1 ? kNaN
         : x > 0x1p28
             ? computeLog(x) + kLn2
             : computeLog1p(x - 1 + __builtin_sqrt(__builtin_fma(x, x, -1)));
}

static double computeAtanh(double x) {
  const double size = __builtin_fabs(x);
  return __builtin_copysign(computeLog1p(2 * size / (1 - size)) / 2, x);
}

static double computeCbrt(double x) {
  if (x == 0 || !__builtin_isfinite(x))
    return x;
  const double guess =
      __builtin_copysign(computeExp(computeLog(__builtin_fabs(x)) / 3), x);
  return guess - (guess - x / (guess * guess)) / 3;
}

/// `erf` by its power series, for |x| below 1.
static double sumErfSeries(double x) {
  double sum = 0;
  for (int term = 20; term > 0; --term)
    sum = (sum + 1.0 / (2 * term + 1)) * (-x * x / term);
  return 2 * kInverseRootPi * __builtin_fma(x, sum, x);
}

/// `erfc` by its continued fraction, for x from 1 on.
static double sumErfcFraction(double x) {
  if (x > 28)
    return 0;
  double fraction = x;
  for (int term = x < 2 ? 240 : 70; term > 0; --term)
    fraction = x + term / 2.0 / fraction;
  const double square = x * x;
  return computeExp(-square, __builtin_fma(-x, x, square)) *
         (kInverseRootPi / fraction);
}

static double computeFmod(double x, double y) {
  if (!__builtin_isfinite(x) || y != y || y == 0)
    return kNaN;
  // Long division by powers of two, in which every step is exact.
  double rest = __builtin_fabs(x), divisor = __builtin_fabs(y), step = divisor;
  while (step * 2 <= rest)
    step *= 2;
  for (; rest >= divisor; step /= 2)
    rest -= rest >= step ? step : 0;
  return __builtin_copysign(rest, x);
}

/// Defines a function for f64, and its twin for f32.
#define SL_UNARY(NAME, RESULT)                                                 \
  double sl_##NAME(double x) { return RESULT; }                                \
  float sl_##NAME##f(float x) { return float(RESULT); }
#define SL_BINARY(NAME, FUNCTION)                                              \
  double sl_##NAME(double x, double y) { return FUNCTION(x, y); }              \
  float sl_##NAME##f(float x, float y) { return float(FUNCTION(x, y)); }

// NOLINTBEGIN(readability-identifier-naming): libm's names, behind a prefix.
extern "C" {
SL_UNARY(acos, computeAtan2(getOtherSide(x), x))
SL_UNARY(acosh, computeAcosh(x))
SL_UNARY(asin, computeAtan2(x, getOtherSide(x)))
SL_UNARY(asinh, computeAsinh(x))
SL_UNARY(atan, computeAtan2(x, 1))
SL_UNARY(atanh, computeAtanh(x))
SL_UNARY(cbrt, computeCbrt(x))
SL_UNARY(cos, computeSine(x, 1))
SL_UNARY(cosh, computeCosh(x))
SL_UNARY(expm1, computeExpm1(x))
SL_UNARY(log, computeLog(x))
SL_UNARY(log1p, computeLog1p(x))
SL_UNARY(sin, computeSine(x, 0))
SL_UNARY(sinh, computeSinh(x))
SL_UNARY(tan, computeSine(x, 0) / computeSine(x, 1))
SL_BINARY(atan2, computeAtan2)
SL_BINARY(fmod, computeFmod)
SL_BINARY(pow, computePow)

// In f32, the compiler writes these four as polynomials.
double sl_exp(double x) { return computeExp(x); }
double sl_tanh(double x) { return computeTanh(x); }
double sl_erf(double x) {
  return __builtin_fabs(x) < 1
             ? sumErfSeries(x)
             : __builtin_copysign(1 - sumErfcFraction(__builtin_fabs(x)), x);
}
double sl_erfc(double x) {
  return __builtin_fabs(x) < 1 ? 1 - sumErfSeries(x)
         : x < 0               ? 2 - sumErfcFraction(-x)
                               : sumErfcFraction(x);
}
}
// NOLINTEND(readability-identifier-naming)
