//===- LayerNames.h - What a layer's name says of it ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_LAYERNAMES_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_LAYERNAMES_H

#include "weights/Checkpoint.h"

namespace scaleloom::weights {

/// How tensor parallelism splits a layer.
struct Split {
  Axis axis;
  /// 2 if the axis is gate and then up. A rank gets its share of each.
  int64_t sections = 1;
  /// Gate and up alternate along the axis, and no pair may be cut.
  bool hasPairs = false;
};

/// Nothing for a layer that every rank holds whole.
std::optional<Split> getSplit(const Checkpoint &checkpoint,
                              const Weight &weight);

/// The format of a weight once it is split. A scale for each expert becomes one
/// for each rank's rows.
Format getSplitFormat(const Tensor &tensor, const Split &split, int64_t ranks);
std::optional<std::string> findSplitFault(const Weight &weight,
                                          const Split &split, int64_t ranks);

/// Whether the rows are q, k and v, whose sizes the name does not give.
bool fusesAttention(const std::string &name);

/// Whether it is a matrix of a mixture of experts, one for each.
bool isExpertStack(const Weight &weight);
/// Whether such a stack is [E, K, N], and not [E, N, K].
bool isTransposedStack(const Checkpoint &checkpoint, const Weight &weight);

/// Whether it has two dimensions or more, but is no linear layer's weight.
bool isNormOrConvolution(const std::string &name);
/// Whether it belongs to the part of a model that takes images or sound.
bool isInTower(const std::string &name);

/// The weights that engines fuse with this one, itself included: q, k and v, or
/// gate and up.
std::vector<const Weight *> getSiblings(const Checkpoint &checkpoint,
                                        const Weight &weight);

/// Whether a level is one scale for the tensor, or for each expert.
bool isGlobalLevel(const Tensor &tensor, size_t level);
/// The value of each matrix's global scale; empty if there is none.
std::vector<double> getGlobalScales(const Weight &weight);
/// The first of those.
std::optional<double> getGlobalScale(const Weight &weight);

} // namespace scaleloom::weights

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_LAYERNAMES_H
