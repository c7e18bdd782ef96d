//===- FloatEnvironment.h - IEEE arithmetic, whatever the host set --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_FLOATENVIRONMENT_H
#define SCALELOOM_RUNTIME_SUPPORT_FLOATENVIRONMENT_H

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace scaleloom {

/// Rounds to nearest, keeps subnormals and masks traps while it lives. A host
/// that flushes subnormals would otherwise change results silently.
class FloatEnvironment {
public:
  FloatEnvironment(const FloatEnvironment &) = delete;
  FloatEnvironment &operator=(const FloatEnvironment &) = delete;

#ifdef __x86_64__
  FloatEnvironment() : saved(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~FloatEnvironment() { _mm_setcsr(saved); }

private:
  unsigned saved;
#else
  FloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~FloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
#endif
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_FLOATENVIRONMENT_H
