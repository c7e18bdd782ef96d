//===- Tile.h - How the runtime calls generated code ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_ABI_TILE_H
#define SCALELOOM_RUNTIME_ABI_TILE_H

#include <cstdint>

namespace scaleloom::plan {

/// Computes a rectangle of a tensor, seen as a matrix whose rows run over every
/// dimension but the last. `buffers` holds the operands, then the result.
/// `extent` is the value of the dynamic dimension.
///
/// An epilogue also gets the rectangle's sums, with `sumsStride` elements from
/// one row to the next. Changing this signature changes the plan format.
using TileFunction = void (*)(uint8_t *const *buffers, int64_t extent,
                              int64_t rowBegin, int64_t rowEnd,
                              int64_t columnBegin, int64_t columnEnd,
                              const void *sums, int64_t sumsStride);

} // namespace scaleloom::plan

#endif // SCALELOOM_RUNTIME_ABI_TILE_H
