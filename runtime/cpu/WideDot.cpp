//===- WideDot.cpp - The dot in f64, for extreme values -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/WideDot.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::cpu;

void cpu::multiplyWide(const ScaledMatrix &lhs, const PanelReader &panel,
                       std::span<const WideRow> rows) {
  constexpr int64_t step = 64;
  using Lanes = std::array<double, kPanelRows>;
  std::array<Lanes, kMaxWideRows> sums = {};
  std::array<Lanes, step> weights;
  std::array<double, step> activations;

  for (int64_t begin = 0; begin < lhs.columns; begin += step) {
    int64_t count = std::min(step, lhs.columns - begin);
    for (int64_t k = 0; k < count; ++k)
      panel.decodeColumn(begin + k, weights[k]);
    for (size_t index = 0; index < rows.size(); ++index) {
      lhs.decodeRow(rows[index].row, begin,
                    std::span(activations).first(count));
      for (int64_t k = 0; k < count; ++k)
        for (int lane = 0; lane < kPanelRows; ++lane)
          sums[index][lane] += activations[k] * weights[k][lane];
    }
  }
  for (size_t index = 0; index < rows.size(); ++index)
    for (int lane = 0; lane < kPanelRows; ++lane)
      rows[index].sums[lane] = float(sums[index][lane]);
}
