//===- WideDot.h - The dot in f64, for extreme values ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_WIDEDOT_H
#define SCALELOOM_RUNTIME_CPU_WIDEDOT_H

#include "cpu/Panel.h"

namespace scaleloom::cpu {

struct WideRow {
  int64_t row;
  /// One for each lane of the panel.
  float *sums;
};

inline constexpr int64_t kMaxWideRows = 128;

/// Overwrites the sums of `rows` with their finished values, every scale
/// applied. Far slower than the kernels: see Range.h for when it is used.
void multiplyWide(const ScaledMatrix &lhs, const PanelReader &panel,
                  std::span<const WideRow> rows);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_WIDEDOT_H
