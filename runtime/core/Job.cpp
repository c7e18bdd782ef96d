//===- Job.cpp - The processes that run a plan together -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Job.h"

using namespace scaleloom;

/// The first byte of each text that ranks gather.
static constexpr char kIsFine = '+', kHasFailed = '-';

std::vector<std::string> Job::exchange(const std::string &text) {
  std::vector<std::string> texts = gatherTexts(kIsFine + text);
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    if (!texts[rank].starts_with(kIsFine))
      throw JobError("rank " + std::to_string(rank) + ": " +
                     texts[rank].substr(1));
    texts[rank].erase(0, 1);
  }
  return texts;
}

void Job::runTogether(const std::function<void()> &body) {
  try {
    body();
  } catch (const JobError &) {
    throw;
  } catch (const std::exception &error) {
    // The other ranks receive this failure in their next exchange, wherever
    // that is.
    gatherTexts(kHasFailed + std::string(error.what()));
    throw JobError("rank " + std::to_string(getRank()) + ": " + error.what());
  }
  exchange("");
}

void Job::requireSame(const std::string &text, const std::string &difference) {
  const std::vector<std::string> texts = exchange(text);
  for (size_t rank = 1; rank < texts.size(); ++rank)
    if (texts[rank] != texts[0])
      throw JobError("rank " + std::to_string(rank) + " has " + difference +
                     " than rank 0");
}
