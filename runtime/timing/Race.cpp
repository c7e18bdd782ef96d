//===- Race.cpp - Timing several ways to do one thing ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "timing/Race.h"

#include "scaleloom/Layout/Chip.h"
#include "scaleloom/Layout/Format.h"
#include "support/Timing.h"

using namespace scaleloom;
using namespace scaleloom::timing;

int timing::countCopies(const GpuDevice &device, int64_t bytes) {
  // Weights so small that they would need more copies take less time to read
  // than their kernel takes to launch.
  constexpr int64_t most = 512;
  const Chip *chip = lookupChip(device.getTarget());
  if (!chip)
    fail("the size of the L2 cache of ", device.getTarget(), " is not known");
  return int(std::min<int64_t>(
      divideCeil(4 * int64_t(chip->cacheBytes), std::max<int64_t>(bytes, 1)),
      device.isSimulated() ? 2 : most));
}

namespace {
/// One run of a contestant on each of its copies, as one graph if possible.
class Lap {
public:
  Lap(GpuDevice &device, Contestant &contestant) : contestant(contestant) {
    // A library may load code or try engines in its first call.
    contestant.reset();
    contestant.queue(0, nullptr);
    device.synchronize(nullptr);
    // With one copy, a plan's own graph is what is timed.
    if (device.hasGraphs() && contestant.getNumCopies() > 1) {
      contestant.reset();
      graph = device.capture([&](void *stream) { queueCopies(stream); });
    }
  }

  void run(Event *start = nullptr) {
    contestant.reset();
    if (start)
      start->record(nullptr);
    if (graph)
      graph->launch(nullptr);
    else
      queueCopies(nullptr);
  }

private:
  void queueCopies(void *stream) {
    for (int copy = 0; copy < contestant.getNumCopies(); ++copy)
      contestant.queue(copy, stream);
  }

  Contestant &contestant;
  std::unique_ptr<Graph> graph;
};
} // namespace

std::vector<Times> timing::race(GpuDevice &device,
                                std::span<Contestant *const> contestants,
                                int rounds) {
  if (rounds < 1)
    fail("a race needs at least one round, not ", rounds);
  std::vector<Lap> laps;
  laps.reserve(contestants.size());
  for (Contestant *contestant : contestants)
    laps.emplace_back(device, *contestant);

  const std::unique_ptr<Event> start = device.createEvent(),
                               end = device.createEvent();
  std::vector<std::vector<double>> samples(laps.size());
  for (int round = 0; round < rounds; ++round)
    for (size_t index = 0; index < laps.size(); ++index) {
      // An untimed lap keeps the GPU busy while the host queues the timed one,
      // so that the host's time is not measured.
      if (!device.isSimulated())
        laps[index].run();
      laps[index].run(start.get());
      end->record(nullptr);
      end->wait();
      samples[index].push_back(1e-3 * double(end->getNanosecondsSince(*start)) /
                               contestants[index]->getNumCopies());
    }

  std::vector<Times> times;
  times.reserve(samples.size());
  for (const std::vector<double> &some : samples)
    times.push_back(
        {getMedian(some), std::ranges::min(some), std::ranges::max(some)});
  return times;
}
