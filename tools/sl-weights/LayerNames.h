//===- LayerNames.h - What a layer's name says of it ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TOOLS_SL_WEIGHTS_LAYERNAMES_H
#define SCALELOOM_TOOLS_SL_WEIGHTS_LAYERNAMES_H

#include "weights/Checkpoint.h"

namespace scaleloom::weights {

/// The axis along which tensor parallelism splits a layer; nothing for one that
/// every rank holds whole.
std::optional<Axis> getSplitAxis(const std::string &name);

/// Whether the rows are several projections, each of which needs its own split.
bool isFused(const std::string &name);

/// The weights that engines fuse with this one, itself included: q, k and v, or
/// gate and up.
std::vector<const Weight *> getSiblings(const Checkpoint &checkpoint,
                                        const Weight &weight);

/// The value of its global scale, if it has one.
std::optional<double> getGlobalScale(const Weight &weight);

} // namespace scaleloom::weights

#endif // SCALELOOM_TOOLS_SL_WEIGHTS_LAYERNAMES_H
