//===- Sequences.cpp - Which pages each sequence holds --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Sequences.h"
#include "scaleloom/Layout/Format.h"
#include "support/Error.h"

#include <algorithm>
#include <numeric>

using namespace scaleloom;
using plan::kPageTokens;

int32_t Sequences::Pool::take() {
  // checkRoom has counted the pages, or the compiler those of a window.
  if (free.empty())
    fail("the plan is invalid: a pool of its cache is too small");
  const int32_t page = free.back();
  free.pop_back();
  holders[page] = 1;
  return page;
}

void Sequences::Pool::release(int32_t page) {
  if (--holders[page] == 0)
    free.push_back(page);
}

Sequences::Sequences(const plan::PlanT &plan, Copier copier)
    : plan(plan), copier(std::move(copier)), positions(plan.batch->sequences),
      isNamed(positions.size()) {
  for (const plan::PagePool &stored : plan.batch->pools) {
    Pool &pool = pools.emplace_back();
    pool.window = stored.window();
    pool.holders.resize(stored.pages());
    // The lowest go first, so that a CPU touches no more memory than it needs.
    pool.free.resize(stored.pages());
    std::iota(pool.free.rbegin(), pool.free.rend(), 0);
    pool.lists.resize(positions.size());
    for (PageList &list : pool.lists)
      list.pages.reserve(divideCeil(plan.max_context, kPageTokens));
  }
}

void Sequences::checkNumber(int64_t sequence) const {
  if (sequence < 0 || sequence >= std::ssize(positions))
    fail("there is no sequence ", sequence, ": the plan has 0 to ",
         positions.size() - 1, "; compile with a larger --max-sequences");
}

int64_t Sequences::getPosition(int64_t sequence) const {
  checkNumber(sequence);
  return positions[sequence];
}

int64_t Sequences::getFreeTokens() const {
  for (const Pool &pool : pools)
    if (pool.window == 0)
      return std::ssize(pool.free) * kPageTokens;
  return std::ssize(positions) * plan.max_context -
         std::accumulate(positions.begin(), positions.end(), int64_t(0));
}

void Sequences::copyPage(int32_t pool, int64_t to, int64_t from,
                         int64_t tokens) const {
  const auto pages =
      pool < 0 ? std::ssize(positions) : std::ssize(pools[pool].holders);
  for (const plan::StateRegion &region : plan.batch->regions)
    for (int64_t plane = 0; region.pool() == pool && plane < region.planes();
         ++plane) {
      const int64_t bytes = region.page_bytes(),
                    start = region.offset() + plane * pages * bytes;
      copier(start + to * bytes, start + from * bytes,
             bytes * tokens / kPageTokens);
    }
}

void Sequences::rewind(int64_t sequence, int64_t position) {
  const int64_t held = getPosition(sequence);
  auto refuse = [&](const auto &...reason) {
    fail("cannot rewind sequence ", sequence, " to token ", position, ": ",
         reason...);
  };
  if (position < 0 || position > held)
    refuse("it holds ", held);
  if (plan.is_recurrent && position != 0 && position != held)
    refuse("the model has recurrent layers, whose state sums up all ", held,
           " tokens; rewind to 0, and give the earlier ones again");
  for (const Pool &pool : pools)
    if (const auto kept = int64_t(pool.lists[sequence].first) * kPageTokens;
        position != 0 && kept > std::max<int64_t>(position - pool.window, 0))
      refuse("its sliding windows have dropped the tokens before ", kept,
             "; rewind to 0, and give the earlier ones again");

  for (Pool &pool : pools) {
    PageList &list = pool.lists[sequence];
    const auto needed = size_t(divideCeil(position, kPageTokens));
    for (size_t index = list.pages.size();
         index > std::max(needed, list.first);)
      pool.release(list.pages[--index]);
    list.pages.resize(needed);
    list.first = std::min(list.first, needed);
  }
  positions[sequence] = int32_t(position);
}

void Sequences::fork(int64_t source, int64_t target) {
  checkNumber(source);
  if (target == source)
    fail("cannot fork sequence ", source, " into itself");
  rewind(target, 0);
  for (Pool &pool : pools) {
    const PageList &list = pool.lists[target] = pool.lists[source];
    for (int32_t page : std::span(list.pages).subspan(list.first))
      ++pool.holders[page];
  }
  positions[target] = positions[source];
  if (positions[source] > 0)
    copyPage(-1, target, source, kPageTokens);
}

void Sequences::clear() {
  for (size_t sequence = 0; sequence < positions.size(); ++sequence)
    rewind(int64_t(sequence), 0);
}

/// Counts the pages that `steps` would take from `pool`. A step that writes to
/// a shared page takes one for its copy, unless all other holders have left it
/// by then.
int64_t Sequences::countNewPages(Pool &pool,
                                 std::span<const SlSequenceStep> steps) {
  auto forEachOpenPage = [&](auto visit) {
    for (const SlSequenceStep &step : steps)
      if (positions[step.sequence] % kPageTokens != 0)
        visit(pool.holders[pool.lists[step.sequence].pages.back()]);
  };
  int64_t count = 0;
  forEachOpenPage([&](int32_t &holders) { count += --holders > 0; });
  forEachOpenPage([](int32_t &holders) { ++holders; });
  for (const SlSequenceStep &step : steps)
    count += divideCeil(positions[step.sequence] + int64_t(step.numTokens),
                        kPageTokens) -
             std::ssize(pool.lists[step.sequence].pages);
  return count;
}

void Sequences::checkRoom(std::span<const SlSequenceStep> steps) {
  isNamed.assign(isNamed.size(), false);
  for (const SlSequenceStep &step : steps) {
    const int64_t left = plan.max_context - getPosition(step.sequence);
    if (isNamed[step.sequence])
      fail("sequence ", step.sequence, " has two steps in one call");
    isNamed[step.sequence] = true;
    if (step.numTokens == 0)
      fail("sequence ", step.sequence, " has no tokens; give at least one");
    if (step.numTokens > size_t(left))
      fail(step.numTokens, step.numTokens == 1 ? " token does" : " tokens do",
           " not fit the context of sequence ", step.sequence, ", which holds ",
           plan.max_context, " and has ", left,
           " left; compile with a larger --max-context");
  }
  for (Pool &pool : pools)
    if (const int64_t needed = countNewPages(pool, steps);
        pool.window == 0 && needed > std::ssize(pool.free))
      fail("the cache is full: the call needs ", needed, " more of its ",
           pool.holders.size(), " pages of ", kPageTokens, " tokens, and ",
           pool.free.size(),
           " are free; end a sequence, or compile with a larger "
           "--cache-tokens");
}

void Sequences::extend(int32_t sequence, int32_t count,
                       std::vector<int32_t> &table) {
  const int32_t position = positions[sequence];
  for (size_t index = 0; index < pools.size(); ++index) {
    Pool &pool = pools[index];
    std::vector<int32_t> &pages = pool.lists[sequence].pages;
    if (position % kPageTokens != 0 && pool.holders[pages.back()] > 1) {
      const int32_t shared = pages.back();
      pages.back() = pool.take();
      pool.release(shared);
      // A GPU stores a page's tokens one after another, so copying those in use
      // is enough. The CPU interleaves them, and needs the whole page.
      copyPage(int32_t(index), pages.back(), shared,
               plan.device == plan::Device::Cpu ? kPageTokens
                                                : position % kPageTokens);
    }
    while (std::ssize(pages) * kPageTokens < position + count)
      pages.push_back(pool.take());
    table.insert(table.end(), pages.begin(), pages.end());
  }
  positions[sequence] += count;
}

/// We keep one page more than the window, so that a short rewind always works.
void Sequences::slide(int32_t sequence) {
  for (Pool &pool : pools) {
    PageList &list = pool.lists[sequence];
    const int64_t needed = positions[sequence] - pool.window - kPageTokens;
    while (pool.window != 0 && int64_t(list.first + 1) * kPageTokens <= needed)
      pool.release(list.pages[list.first++]);
  }
}
