//===- LanguageModel.h - From a checkpoint to IR ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_MODELS_LANGUAGEMODEL_H
#define SCALELOOM_MODELS_LANGUAGEMODEL_H

#include "scaleloom/Dialect/SL/Utils/WeightSource.h"

#include "mlir/IR/OwningOpRef.h"

namespace mlir::sl {

struct ModelOptions {
  /// What the activations of quantized layers become. Empty for what each
  /// layer's config or format implies.
  std::string activations;
  /// 0 for the model's own, up to `kDefaultContext`.
  int64_t maxContext = 0;
  /// The tokens that run at one time; 0 for `kDefaultChunk`, or with experts
  /// for `kDefaultExpertChunk`.
  int64_t chunk = 0;
  /// Whether the caller will choose the type of the KV cache.
  bool hasCacheType = false;
  /// Whether int8 activations have one scale for each super-block of a K-quant.
  bool scalesSuperBlocks = false;

  static constexpr int64_t kDefaultContext = 4096, kDefaultChunk = 256;
  /// Larger, since each expert sees only some of a chunk's tokens.
  static constexpr int64_t kDefaultExpertChunk = 512;
};

/// Whether `path` is a folder, a GGUF file or a safetensors file.
bool isCheckpoint(StringRef path);

/// A function from `i32` tokens `[?]` to `f32` logits `[?, vocabulary]`, for
/// the families of docs/models.md. Reports an error, and returns null, for
/// anything else.
OwningOpRef<ModuleOp> importLanguageModel(MLIRContext *context,
                                          const WeightSource &source,
                                          const ModelOptions &options);

} // namespace mlir::sl

#endif // SCALELOOM_MODELS_LANGUAGEMODEL_H
