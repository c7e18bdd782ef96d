//===- Spelling.cpp - The nearest word to a misspelt one ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Spelling.h"

#include <algorithm>
#include <cctype>
#include <cstdint>

/// How many letters must be inserted, deleted, replaced or swapped with their
/// neighbour: the optimal string alignment distance.
static size_t countEdits(std::string_view from, std::string_view to) {
  auto areAlike = [&](size_t i, size_t j) {
    return std::tolower(uint8_t(from[i - 1])) ==
           std::tolower(uint8_t(to[j - 1]));
  };
  std::vector edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i)
    for (size_t j = 0; j <= to.size(); ++j) {
      size_t &best = edits[i][j];
      best = i == 0 || j == 0
                 ? i + j
                 : std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                             edits[i - 1][j - 1] + !areAlike(i, j)});
      if (i > 1 && j > 1 && areAlike(i, j - 1) && areAlike(i - 1, j))
        best = std::min(best, edits[i - 2][j - 2] + 1);
    }
  return edits.back().back();
}

std::string scaleloom::suggest(std::string_view word,
                               const std::vector<std::string> &choices) {
  const std::string *nearest = nullptr;
  // As in clang, up to a third of the letters may be wrong.
  size_t limit = (word.size() + 2) / 3 + 1;
  for (const std::string &choice : choices) {
    if (choice == word || word.size() >= choice.size() + limit)
      continue;
    if (const size_t edits = countEdits(word, choice); edits < limit) {
      limit = edits;
      nearest = &choice;
    }
  }
  return nearest ? "; did you mean '" + *nearest + "'?" : "";
}
