//===- Sequences.h - Which pages each sequence holds ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_SEQUENCES_H
#define SCALELOOM_RUNTIME_CORE_SEQUENCES_H

#include "abi/CallTable.h"
#include "abi/PlanFile.h"
#include "scaleloom/Runtime.h"

#include <functional>

namespace scaleloom {

/// The bookkeeping of a paged cache, on the host. A fork shares its pages, and
/// a shared page is copied before it is written. A function that throws has
/// changed nothing. Only the constructor and errors allocate.
class Sequences {
public:
  /// Copies bytes of the state, by their offsets, before the next run.
  using Copier = std::function<void(int64_t to, int64_t from, int64_t bytes)>;

  /// `plan` has a `batch`, and must outlive this.
  Sequences(const plan::PlanT &plan, Copier copier);

  int64_t getPosition(int64_t sequence) const;
  /// How many more tokens the cache has room for, counting only free pages.
  int64_t getFreeTokens() const;

  void rewind(int64_t sequence, int64_t position);
  /// Makes `target` a copy of `source`, dropping the tokens that it had.
  void fork(int64_t source, int64_t target);
  void clear();

  /// Throws unless each step's sequence has room for its tokens, and the cache
  /// for all of them. It does not read the tokens.
  void checkRoom(std::span<const SlSequenceStep> steps);

  /// Takes the pages for the next tokens of a sequence, and appends their list
  /// for each pool to `table`.
  void extend(int32_t sequence, int32_t count, std::vector<int32_t> &table);
  /// Frees the pages that have left the sequence's sliding windows. Call it
  /// once the run that reads them is queued.
  void slide(int32_t sequence);

private:
  /// One sequence's pages of a pool.
  struct PageList {
    std::vector<int32_t> pages;
    /// The pages before this index have left the window, and are freed.
    size_t first = 0;
  };
  struct Pool {
    int32_t take();
    void release(int32_t page);

    int32_t window;
    /// How many sequences hold each page.
    std::vector<int32_t> holders;
    std::vector<int32_t> free;
    /// For each sequence.
    std::vector<PageList> lists;
  };

  void checkNumber(int64_t sequence) const;
  int64_t countNewPages(Pool &pool, std::span<const SlSequenceStep> steps);
  /// Copies the first `tokens` tokens of a page. Pool -1 is the recurrent
  /// state, which has one page for each sequence.
  void copyPage(int32_t pool, int64_t to, int64_t from, int64_t tokens) const;

  const plan::PlanT &plan;
  Copier copier;
  std::vector<Pool> pools;
  std::vector<int32_t> positions;
  /// Scratch for `checkRoom`.
  std::vector<bool> isNamed;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_SEQUENCES_H
