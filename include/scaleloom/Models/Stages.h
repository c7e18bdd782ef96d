//===- Stages.h - A language model, one layer at a time ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_MODELS_STAGES_H
#define SCALELOOM_MODELS_STAGES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::sl {

/// One layer as a module of its own, which also returns its dots' inputs so
/// that a quantizer can calibrate on them. Values are numbered across the
/// stages, and the tokens are value 0.
struct Stage {
  /// A value that one or more dots take as their activations.
  struct Tap {
    /// The names of those dots' `sl.parameter`s.
    SmallVector<std::string> weights;
    int64_t input;
    /// For ragged dots, the value that holds each token's experts.
    std::optional<int64_t> ids;
  };

  OwningOpRef<ModuleOp> module;
  SmallVector<int64_t> arguments, results;
  SmallVector<Tap, 0> taps;
};

/// Cuts what `importLanguageModel` gave before each layer's first weight. The
/// embedding goes with the first layer, and the output layer's tap with the
/// last.
std::vector<Stage> splitIntoStages(ModuleOp model);

} // namespace mlir::sl

#endif // SCALELOOM_MODELS_STAGES_H
