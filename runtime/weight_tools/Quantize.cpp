//===- Quantize.cpp - The command that quantizes a checkpoint -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Error.h"
#include "weight_tools/CompressedWriter.h"
#include "weight_tools/Progress.h"
#include "weight_tools/Tools.h"

#include <iomanip>

using namespace scaleloom;
using namespace scaleloom::weights;

namespace {
struct Tally {
  int64_t tensors = 0, bytes = 0;
};
} // namespace

static std::string formatSize(int64_t bytes) {
  static constexpr const char *units[] = {"bytes", "kB", "MB", "GB", "TB"};
  auto size = double(bytes);
  size_t unit = 0;
  for (; size >= 1000 && unit + 1 < std::size(units); ++unit)
    size /= 1000;
  std::ostringstream text;
  text << std::fixed << std::setprecision(unit ? 1 : 0) << size << ' '
       << units[unit];
  return text.str();
}

/// A line for each reason, the one that keeps the most bytes first.
static std::string describeKept(const std::map<std::string, Tally> &kept,
                                int64_t total) {
  std::vector<std::pair<std::string, Tally>> sorted(kept.begin(), kept.end());
  std::ranges::sort(sorted, std::greater(),
                    [](const auto &entry) { return entry.second.bytes; });
  std::ostringstream text;
  for (const auto &[reason, tally] : sorted)
    text << "\n  left out " << tally.tensors
         << (tally.tensors == 1 ? " tensor, " : " tensors, ")
         << formatSize(tally.bytes) << " (" << std::fixed
         << std::setprecision(1)
         << 100.0 * double(tally.bytes) / double(std::max<int64_t>(total, 1))
         << "% of the input): " << reason;
  return text.str();
}

void weights::quantize(const Checkpoint &checkpoint,
                       const QuantizeOptions &options, const std::string &path,
                       ThreadPool &pool, std::ostream &out) {
  Rounder rounder(checkpoint, options, pool);
  int64_t total = 0, count = 0;
  std::map<std::string, Tally> kept;
  for (const auto &[name, weight] : checkpoint.weights) {
    total += weight.get().getStoredBytes();
    if (auto reason = rounder.findReasonToKeep(weight)) {
      ++kept[*reason].tensors;
      kept[*reason].bytes += weight.get().getStoredBytes();
    } else {
      ++count;
    }
  }
  if (count == 0)
    fail("'", checkpoint.path,
         "' has no float matrix called *.weight that can be quantized to ",
         options.format, describeKept(kept, total));

  CompressedWriter writer(rounder, path);
  Progress progress("quantizing", total);
  for (const auto &[name, weight] : checkpoint.weights) {
    std::optional<std::string> reason = rounder.findReasonToKeep(weight);
    const RoundedWeight rounded =
        reason ? RoundedWeight() : rounder.round(weight);
    if (reason)
      writer.writeDense(weight);
    else
      writer.write(weight, rounded);
    progress.clear();
    if (!reason)
      out << name << ": relative RMS error " << std::setprecision(4)
          << rounded.error << '\n';
    else if (isMatrix(weight.get()))
      out << name << ": kept, as " << *reason << '\n';
    out.flush();
    progress.advance(weight.get().getStoredBytes());
  }
  writer.commit();
  progress.clear();
  out << "total: quantized " << count << " of " << checkpoint.weights.size()
      << " tensors to " << options.format << "; " << formatSize(total)
      << " became " << formatSize(writer.getDataBytes())
      << describeKept(kept, total) << '\n';
}
