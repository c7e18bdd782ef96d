//===- Math.cpp - libm's functions, for generated loops -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A plan needs no CUDA toolkit, and so has no libdevice. These sum short series
// in f64, which leaves an f32 result correctly rounded in nearly every case.
//
//===----------------------------------------------------------------------===//

#include "Device.h"

using namespace scaleloom::gpu;

static constexpr double kLn2 = 0x1.62e42fefa39efp-1, kNaN = __builtin_nan(""),
                        kInfinity = __builtin_inf();

/// `2 atanh(x)`, for |x| up to 0.2.
static double sumLogSeries(double x) {
  double sum = 0;
  SL_UNROLL
  for (int term = 21; term > 0; term -= 2)
    sum = __builtin_fma(sum, x * x, 2.0 / term);
  return sum * x;
}

/// `x` is not subnormal, as it comes from an f32.
static double computeLog(double x) {
  if (!(x > 0) || x == kInfinity)
    return x == 0 ? -kInfinity : x < 0 ? kNaN : x;
  constexpr uint64_t rootHalf = 0x3FE6A09E667F3BCD;
  const auto bits = __builtin_bit_cast(uint64_t, x);
  const int64_t exponent = int64_t(bits - rootHalf) >> 52;
  const auto mantissa =
      __builtin_bit_cast(double, bits - (uint64_t(exponent) << 52));
  return double(exponent) * kLn2 +
         sumLogSeries((mantissa - 1) / (mantissa + 1));
}

static double computeExpm1(double x, double addend) {
  if (x != x)
    return x;
  x = min(max(x, -200.0), 200.0);
  const double whole = __builtin_rint(x / kLn2),
               rest = __builtin_fma(whole, -kLn2, x);
  double sum = 0;
  SL_UNROLL
  for (int term = 13; term > 0; --term)
    sum = (sum + 1) * (rest * (1.0 / term));
  const auto power =
      __builtin_bit_cast(double, uint64_t(int64_t(whole) + 1023) << 52);
  return sum * power + (power - (1 - addend));
}

/// Past 2^40 the reduction would lose the answer, which is then NaN.
static float computeSine(float x, int quarterTurns) {
  if (!(__builtin_fabsf(x) < 0x1p40F))
    return __builtin_nanf("");
  const double turns = __builtin_rint(x * 0x1.45f306dc9c883p-1);
  const double rest =
      __builtin_fma(turns, -0x1.1a62633145c07p-54,
                    __builtin_fma(turns, -0x1.921fb54442d18p0, x));
  const int64_t quarter = int64_t(turns) + quarterTurns;
  double sine = 1, cosine = 1;
  SL_UNROLL
  for (int term = 14; term > 0; term -= 2) {
    sine = 1 - sine * rest * rest * (1.0 / (term * (term + 1)));
    cosine = 1 - cosine * rest * rest * (1.0 / (term * (term - 1)));
  }
  return float((quarter & 2 ? -1 : 1) * (quarter & 1 ? cosine : sine * rest));
}

// NOLINTBEGIN(readability-identifier-naming): libm's names, behind a prefix.
extern "C" {
float sl_logf(float x) { return float(computeLog(x)); }
float sl_log1pf(float x) {
  return float(__builtin_fabsf(x) < 0.25F ? sumLogSeries(x / (2.0 + x))
                                          : computeLog(1.0 + x));
}
float sl_expm1f(float x) { return x == 0 ? x : float(computeExpm1(x, 0)); }
float sl_sinf(float x) { return x == 0 ? x : computeSine(x, 0); }
float sl_cosf(float x) { return computeSine(x, 1); }

float sl_powf(float x, float y) {
  const float base = __builtin_fabsf(x);
  if (y == 0 || x == 1 || (base == 1 && __builtin_isinf(y)))
    return 1;
  const bool isWhole = __builtin_truncf(y) == y,
             isOdd = isWhole && __builtin_truncf(y / 2) != y / 2;
  if (x < 0 && !isWhole && !__builtin_isinf(x))
    return __builtin_nanf("");
  const auto magnitude = float(computeExpm1(y * computeLog(base), 1));
  return isOdd ? __builtin_copysignf(magnitude, x) : magnitude;
}

float sl_fmodf(float x, float y) {
  if (!__builtin_isfinite(x) || y != y || y == 0)
    return __builtin_nanf("");
  // Long division by powers of two, in which every step is exact.
  double rest = __builtin_fabsf(x), divisor = __builtin_fabsf(y),
         step = divisor;
  while (step * 2 <= rest)
    step *= 2;
  for (; rest >= divisor; step /= 2)
    rest -= rest >= step ? step : 0;
  return __builtin_copysignf(float(rest), x);
}
}
// NOLINTEND(readability-identifier-naming)
