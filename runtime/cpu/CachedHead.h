//===- CachedHead.h - One key head's share of a KV cache --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_CACHEDHEAD_H
#define SCALELOOM_RUNTIME_CPU_CACHEDHEAD_H

#include "abi/CallTable.h"
#include "scaleloom/Layout/ElementType.h"

namespace scaleloom::cpu {

/// One key head's cache, as one sequence sees it. A page has its keys in the
/// digits `column, key`, and then its values in the digits `column/16, key,
/// column%16`.
struct CachedHead {
  uint8_t *getKeys(int64_t key) const {
    return codes + getPage(key) * pageBytes;
  }
  uint8_t *getValues(int64_t key) const { return getKeys(key) + keyBytes; }
  /// The scales of the page that holds `key`, for its keys or for its values.
  float *getScales(int64_t key, bool ofValues) const {
    return scales + (2 * getPage(key) + ofValues) * plan::kPageTokens;
  }
  int64_t getPage(int64_t key) const {
    return pages ? pages[key / plan::kPageTokens] : key / plan::kPageTokens;
  }

  /// F32, F16, BF16, E4M3 or I8.
  ElementType element;
  uint8_t *codes;
  /// Only for the 8-bit types.
  float *scales;
  /// Null if the sequence has every page, in order.
  const int32_t *pages;
  int64_t pageBytes, keyBytes;
};

/// Writes a key or a value. An 8-bit cache uses `givenScale`, or if that is 0,
/// the scale that maps the largest element to the type's largest value. The
/// scale is NaN if an element is not finite.
void storeInCache(const CachedHead &head, int64_t position, bool isValue,
                  std::span<const float> elements, float givenScale);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_CACHEDHEAD_H
