//===- CodeTables.h - Codes that index a table ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Kernels take the values from here and assume nothing else of them, so another
// table needs no kernel; docs/guides/add-a-format.md has the steps. In IR, a
// tensor of such codes is one of i4.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_CODETABLES_H
#define SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_CODETABLES_H

#include "scaleloom/Layout/Enums.h"

namespace scaleloom {

/// The values of 16 codes, in ascending order.
struct CodeTable {
  ElementType type;
  float values[16];
};

inline constexpr CodeTable kCodeTables[] = {
    // QLoRA's NormalFloat, as bitsandbytes has it.
    {ElementType::NF4,
     {-1.0F, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
      -0.091050036F, 0.0F, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F,
      0.44070983F, 0.562617F, 0.72295684F, 1.0F}},
    // The same after a cast, as a model in bf16 or f16 holds it.
    {ElementType::NF4AsBF16,
     {-1.0F, -0.6953125F, -0.5234375F, -0.39453125F, -0.28515625F, -0.18457031F,
      -0.09082031F, 0.0F, 0.079589844F, 0.16113281F, 0.24609375F, 0.33789062F,
      0.44140625F, 0.5625F, 0.72265625F, 1.0F}},
    {ElementType::NF4AsF16,
     {-1.0F, -0.69628906F, -0.52490234F, -0.39501953F, -0.28442383F,
      -0.18481445F, -0.09106445F, 0.0F, 0.079589844F, 0.16088867F, 0.24609375F,
      0.33789062F, 0.44067383F, 0.5625F, 0.72314453F, 1.0F}},
    // ggml's, for IQ4_NL and IQ4_XS. Integer kernels take these as bytes.
    {ElementType::IQ4,
     {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89,
      113}},
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_CODETABLES_H
