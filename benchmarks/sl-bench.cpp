//===- sl-bench.cpp - Times the CPU dots beside ggml ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Usage: sl-bench [FORMAT...] [M...]
//
// The runners take turns, so that a noisy machine slows them alike. A ratio is
// the median over rounds, against the faster of ggml's two paths.
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "support/Error.h"
#include "support/Tool.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

using namespace scaleloom;
using namespace scaleloom::bench;

static constexpr int kRounds = 9;
static constexpr double kSecondsPerTurn = 0.05;
static constexpr std::pair<int64_t, int64_t> kShapes[] = {
    {3584, 3584}, {18944, 3584}, {3584, 18944}};

static double getMedian(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

namespace {
struct Contestant {
  std::unique_ptr<Runner> runner;
  int nextCopy = 0;
  /// The median seconds per call in each round.
  std::vector<double> rounds = {};

  void takeTurn(int copies) {
    std::vector<double> calls;
    double total = 0;
    while (total < kSecondsPerTurn) {
      auto start = std::chrono::steady_clock::now();
      runner->run(nextCopy++ % copies);
      calls.push_back(std::chrono::duration<double>(
                          std::chrono::steady_clock::now() - start)
                          .count());
      total += calls.back();
    }
    runner->rest();
    rounds.push_back(getMedian(calls));
  }
};

/// The product of a row's ratios over the shapes.
using Summary = std::map<std::string, double>;
} // namespace

/// Against float64 with unquantized activations, on a sample of the outputs.
static double measureError(const Problem &problem, std::span<const float> x,
                           std::span<const float> y) {
  const HostTensor &codes = problem.parts[0], &scales = problem.parts[1];
  double error = 0, norm = 0;
  for (int64_t at = std::ssize(y) - 1; at >= 0; at -= std::ssize(y) / 257 + 1) {
    double sum = 0;
    for (int64_t k = 0; k < problem.k; ++k) {
      int64_t element = at % problem.n * problem.k + k;
      double scale = decode(scales.type,
                            loadCode(scales.data.data(),
                                     element / problem.format.levels[0].columns,
                                     getStorageBytes(scales.type)));
      sum += x[at / problem.n * problem.k + k] *
             problem.format.getValue(decode(codes.type, codes.data[element]),
                                     {&scale, 1});
    }
    error += (y[at] - sum) * (y[at] - sum);
    norm += sum * sum;
  }
  return std::sqrt(error / norm);
}

static void printRow(const Problem &problem, int64_t m,
                     std::span<const float> x, const Contestant &ours,
                     const Contestant *peer, Summary &summary) {
  std::string name =
      std::string(problem.formatName) + " x " + ours.runner->getName();
  double seconds = getMedian(ours.rounds);
  auto stored = double(problem.format.getStoredBytes(problem.n, problem.k));
  std::printf(
      "| %-14s | %5ld x %-5ld | %3ld | %8.3f | %4.1f | %5.0f | %5.3f | %.0e |",
      name.c_str(), problem.n, problem.k, m, seconds * 1e3,
      stored / seconds / 1e9,
      double(2 * m * problem.n * problem.k) / seconds / 1e9,
      double(ours.runner->getWeightBytes()) / stored,
      measureError(problem, x, ours.runner->getOutput()));
  if (!peer) {
    std::puts(" | |");
    return;
  }
  if (measureError(problem, x, peer->runner->getOutput()) > 0.02)
    fail("ggml computed something else");
  std::vector<double> ratios(kRounds);
  for (int round = 0; round < kRounds; ++round)
    ratios[round] = peer->rounds[round] / ours.rounds[round];
  std::printf(" %8.3f %-6s | %5.2f |\n", getMedian(peer->rounds) * 1e3,
              peer->runner->getName().c_str(), getMedian(ratios));
  summary.try_emplace(name + ", M=" + std::to_string(m), 1).first->second *=
      getMedian(ratios);
}

static void compare(const Problem &problem, std::span<const int64_t> ms,
                    Summary &summary) {
  std::vector<Contestant> ours, peers;
  for (bool repack : {false, true})
    if (auto runner = createGgmlRunner(problem, repack))
      peers.push_back({std::move(runner)});
  for (std::string activations : {"int8", "nvfp4", "exact"}) {
    bool isWanted = activations == "int8"
                        ? !peers.empty()
                        : problem.formatName == "nvfp4" ||
                              (activations == "exact" && peers.empty());
    if (isWanted)
      ours.push_back(
          {createScaleloomRunner(problem, activations, std::ranges::max(ms))});
  }

  for (int64_t m : ms) {
    std::vector<float> x = makeGaussian(m * problem.k, 3);
    auto forEach = [&](auto action) {
      std::ranges::for_each(peers, action);
      std::ranges::for_each(ours, action);
    };
    forEach([&](Contestant &each) {
      each.rounds.clear();
      each.runner->prepare(m, x);
      each.runner->rest();
    });
    for (int round = 0; round < kRounds; ++round)
      forEach([&](Contestant &each) { each.takeTurn(problem.getNumCopies()); });
    auto best = std::ranges::min_element(peers, {}, [](const Contestant &each) {
      return getMedian(each.rounds);
    });
    for (const Contestant &each : ours)
      printRow(problem, m, x, each, peers.empty() ? nullptr : &*best, summary);
    std::fflush(stdout);
  }
}

static int run(std::span<char *> arguments) {
  const std::vector<std::string_view> known = {"q4_0", "mxfp4", "nvfp4", "q8_0",
                                               "mxfp8"};
  std::vector<std::string_view> formats;
  std::vector<int64_t> ms;
  for (const char *argument : arguments) {
    if (std::ranges::count(known, argument))
      formats.emplace_back(argument);
    else if (ms.emplace_back(std::strtol(argument, nullptr, 10)) < 1)
      fail("expected q4_0, mxfp4, nvfp4, q8_0, mxfp8 or a value of M, not '",
           argument, "'");
  }
  if (formats.empty())
    formats = known;
  if (ms.empty())
    ms = {1, 128};

  std::printf("Peer: %s. %d threads.\n", describeGgml().c_str(), kThreads);
  Limits limits = measureLimits();
  std::printf(
      "This machine: %.0f int8 GOP/s with AVX2, and reads %.1f GB/s.\n\n",
      limits.int8GigaOps, limits.readGigabytes);
  std::puts(
      "| weights x activations | N x K | M | ms | GB/s | GOP/s | packed / "
      "stored | error | ggml ms | ratio "
      "|\n|---|---|---|---|---|---|---|---|---|---|");
  Summary summary;
  for (std::string_view format : formats)
    for (auto [n, k] : kShapes)
      compare(Problem(format, n, k), ms, summary);

  std::puts("\nSpeed over ggml, geometric mean of the shapes:");
  for (const auto &[name, product] : summary)
    std::printf("  %-24s %5.2f\n", name.c_str(),
                std::pow(product, 1.0 / std::size(kShapes)));
  return 0;
}

int main(int argc, char **argv) {
  return runTool("sl-bench", [&] { return run({argv + 1, argv + argc}); });
}
