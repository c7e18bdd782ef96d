//===- StreamConfig.h - What a few-rows dot is specialised for --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_STREAMCONFIG_H
#define SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_STREAMCONFIG_H

#include "DlDotConfig.h"

namespace scaleloom::gpu {

/// A part is 16 elements of a row. In one trip, a lane reads one or two parts
/// of each of its wave's rows of weights. A stage is the activations of some
/// trips, in LDS.
struct StreamConfig {
  static constexpr int kWaveSize = 64, kWaves = 8,
                       kThreads = kWaves * kWaveSize;
  static constexpr int kMaxRows = 8, kMaxColumnsPerWave = 6, kMaxParts = 2;
  /// The indices of the extra words that a part of the activations has: see
  /// `StagedPart`.
  static constexpr int kFactor = 0, kStart = 1, kTotal = 2, kExtras = 3;

  /// What the activations become.
  DotWord word;
  int32_t partsPerTrip, tripsPerStage;

  /// The parts that a stage has of one row of the activations.
  constexpr int getStageParts() const {
    return tripsPerStage * partsPerTrip * kWaveSize;
  }
  constexpr int getStageBytes(int rows) const {
    return rows * getStageParts() * (dl::getWordsPerPart(word) + kExtras) * 4;
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_STREAMCONFIG_H
