//===- Producers.h - What each producer's tensors mean ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each function reads one weight as one library saves it. Its second argument
// is what the names of the weight's parts start with. Conventions.cpp picks the
// function; GPTQ's and AWQ's is in Gptq.h.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_PRODUCERS_H
#define SCALELOOM_RUNTIME_WEIGHTS_PRODUCERS_H

#include "weights/WeightBuilder.h"

namespace scaleloom {

/// `weight_packed` with `weight_scale`.
void readCompressedTensors(WeightBuilder &builder, const std::string &layer);
/// `weight` with its scales beside it. Model Optimizer, DeepSeek, MLX and
/// others use nearly the same names, so types and shapes tell them apart.
void readScaledWeight(WeightBuilder &builder, const std::string &layer);
/// MXFP4, as `blocks` with `scales`.
void readGptOss(WeightBuilder &builder, const std::string &prefix);
/// `qdata` and the parts that the file's metadata implies.
void readTorchao(WeightBuilder &builder, const std::string &prefix);
/// A GGUF tensor of ggml's blocks, with any global `scale`.
void readGgml(WeightBuilder &builder, const std::string &layer);

/// Whether a file stores `raw` under the name of an FP6 or FP8 element type.
bool isFp6Or8(const RawTensor &raw);
/// Whether `raw` may hold FP4 codes, which most files store as U8.
bool isFp4(const RawTensor &raw);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_PRODUCERS_H
