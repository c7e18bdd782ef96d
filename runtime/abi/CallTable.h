//===- CallTable.h - The sequences that one run advances --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Kernels include this, so it uses no C++ library. Changing it changes the plan
// format.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_ABI_CALLTABLE_H
#define SCALELOOM_RUNTIME_ABI_CALLTABLE_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::plan {

/// The tokens in a page of a KV cache.
inline constexpr int32_t kPageTokens = 16;

/// Consecutive tokens of one sequence. Each is a row of the plan's tensors.
struct Segment {
  int32_t sequence;
  /// The tokens that came before these.
  int32_t position;
  int32_t count;
  /// The tokens take consecutive rows from `firstRow`, except the last token.
  /// It is placed apart because a run puts the rows whose results are wanted
  /// first, and often only the last token's result is wanted.
  int32_t firstRow, lastRow;
  /// The offset in the CallTable of this segment's page numbers.
  int32_t pagesOffset;

  int32_t getRow(int32_t token) const {
    return token == count - 1 ? lastRow : firstRow + token;
  }
  int32_t getToken(int32_t row) const {
    return row == lastRow ? count - 1 : row - firstRow;
  }
  int32_t countPages() const {
    return (position + count + kPageTokens - 1) / kPageTokens;
  }
};

/// The header of an array of 32-bit words. Offsets count words from its start,
/// and each row's token comes right after it. On a GPU the table follows the
/// DeviceStatus.
struct CallTable {
  int32_t numSegments, segmentsOffset;
  /// The offset of an array that gives each row's segment.
  int32_t ownersOffset;
  int32_t padding;

  const Segment *getSegments() const {
    return reinterpret_cast<const Segment *>(getWords() + segmentsOffset);
  }
  const Segment &getOwner(int32_t row) const {
    return getSegments()[getWords()[ownersOffset + row]];
  }
  /// Entry `i` is the page of `pool` that holds the sequence's tokens from `i *
  /// kPageTokens` on. Entries before a sliding window are undefined.
  const int32_t *getPages(const Segment &segment, int32_t pool) const {
    const int32_t offset = segment.pagesOffset + pool * segment.countPages();
    return getWords() + offset;
  }

private:
  const int32_t *getWords() const {
    return reinterpret_cast<const int32_t *>(this);
  }
};

} // namespace scaleloom::plan

#endif // SCALELOOM_RUNTIME_ABI_CALLTABLE_H
