//===- AvxVnni.cpp - Byte products for AVX-VNNI ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/KernelSets.h"

#include <immintrin.h>

#ifdef SCALELOOM_SIMDE
// For the tests, on a processor that has only AVX2.
SL_BEGIN_TARGET("avx2,fma,f16c")
#include <simde/x86/avx512/dpbusd.h>
#else
SL_BEGIN_TARGET("avx2,fma,f16c,avxvnni")
#endif
#include "cpu/x86/Avx2Layer.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

namespace {
struct AvxVnni : Avx2 {
  static constexpr const char *kName = "avx_vnni";
  static constexpr KernelTraits kTraits = {.sumsByteQuads = true};

  static SL_INLINE I32 addByteQuads(I32 sum, I32 a, I32 b) {
#ifdef SCALELOOM_SIMDE
    return I32(simde_mm256_dpbusd_epi32(simde__m256i(sum), simde__m256i(a),
                                        simde__m256i(b)));
#else
    return I32(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b)));
#endif
  }
};
} // namespace

const KernelSet &cpu::getAvxVnniKernels() {
  static const KernelSet set =
      Extension<AvxVnni, getAvx2Kernels, Method::Bytes>::makeKernels();
  return set;
}
SL_END_TARGET

bool cpu::hasAvxVnni() {
#ifdef SCALELOOM_SIMDE
  return true;
#else
  return __builtin_cpu_supports("avxvnni");
#endif
}
