//===- sl-bench.cpp - Times the CPU dots beside their peers ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Usage: sl-bench [FORMAT...] [PEER...] [M...] [NxK...] [--json=FILE]
//
// The runners take turns, so that a noisy machine slows them alike. A ratio is
// the median over the rounds.
//
//===----------------------------------------------------------------------===//

#include "Runner.h"

#include "support/Error.h"
#include "support/File.h"
#include "support/Tool.h"
#include "weights/Json.h"

#include <cmath>

using namespace scaleloom;
using namespace scaleloom::bench;

static constexpr int kRounds = 7;
static constexpr std::pair<int64_t, int64_t> kShapes[] = {
    {3584, 3584}, {18944, 3584}, {3584, 18944}};

namespace {
struct Match {
  std::string_view format, peer;
  std::vector<std::string> activations;
};

struct Contestant {
  std::string name;
  std::unique_ptr<Runner> runner;
  /// The seconds per call in each round.
  std::vector<double> rounds = {};
};
} // namespace

static std::vector<Match> getMatches() {
  std::vector<Match> matches = {{"q4_0", "ggml", {"int8"}},
                                {"mxfp4", "ggml", {"int8"}},
                                {"nvfp4", "ggml", {"int8", "nvfp4", "exact"}},
                                {"q8_0", "ggml", {"int8"}},
                                {"q4_k", "ggml", {"int8"}},
                                {"q6_k", "ggml", {"int8"}},
                                {"mxfp8", "onednn", {"mxfp8", "exact"}},
                                {"int8_channel", "onednn", {"si8"}},
                                {"q4_0", "8-threads", {"int8"}}};
  // ONNX Runtime cannot be held to an instruction set.
  if (!isHeldToAvx2())
    matches.insert(matches.end(), {{"q4_0", "onnxruntime", {"int8"}},
                                   {"nvfp4", "xla", {"exact"}}});
  return matches;
}

/// Each variant of the peer. We are compared with the fastest.
static std::vector<Contestant> createPeers(const Problem &problem,
                                           std::string_view peer,
                                           ScaleloomOptions &options) {
  std::vector<Contestant> peers;
  if (peer == "ggml") {
    for (bool repack : {false, true})
      if (auto runner = createGgmlRunner(problem, repack))
        peers.push_back({repack ? "ggml repack" : "ggml", std::move(runner)});
    return peers;
  }
  peers.push_back(
      {std::string(peer),
       peer == "onednn" ? createOneDnnRunner(problem)
       : peer == "8-threads"
           ? createScaleloomRunner(problem, {"int8", options.maxM, 8})
           : createPythonRunner(problem, peer, options.graph)});
  return peers;
}

static double getSpeedOver(const Contestant &ours, const Contestant &peer) {
  std::vector<double> ratios(kRounds);
  for (int round = 0; round < kRounds; ++round)
    ratios[round] = peer.rounds[round] / ours.rounds[round];
  return getMedian(ratios);
}

static Json report(const Problem &problem, int64_t m, std::span<const float> x,
                   const Contestant &ours, const Contestant &peer) {
  const double error = problem.measureError(x, ours.runner->getOutput()),
               peerError = problem.measureError(x, peer.runner->getOutput());
  if (!(error < 0.2 && peerError < 0.5))
    fail("wrong results for ", problem.formatName, ": errors of ", error,
         " and, from ", peer.name, ", ", peerError);
  const std::string name = std::string(problem.formatName) + " x " + ours.name;
  const double seconds = getMedian(ours.rounds),
               gigabytes =
                   double(problem.format.getStoredBytes(problem.n, problem.k)) /
                   seconds / 1e9,
               gigaOps = double(2 * m * problem.n * problem.k) / seconds / 1e9;
  std::printf("| %-18s | %5ld x %-5ld | %3ld | %8.3f | %4.1f | %4.0f | %.0e | "
              "%-11s | %8.3f | %.0e | %5.2f |\n",
              name.c_str(), problem.n, problem.k, m, seconds * 1e3, gigabytes,
              gigaOps, error, peer.name.c_str(), getMedian(peer.rounds) * 1e3,
              peerError, getSpeedOver(ours, peer));
  std::fflush(stdout);
  return {{"dot", name},
          {"m", m},
          {"ratio", getSpeedOver(ours, peer)},
          {"gigabytes", gigabytes},
          {"giga_ops", gigaOps}};
}

static void compare(const Problem &problem, const Match &match,
                    std::span<const int64_t> ms, Json &results) {
  ScaleloomOptions options = {"", std::ranges::max(ms)};
  std::vector<Contestant> all = createPeers(problem, match.peer, options);
  const size_t numPeers = all.size();
  for (const std::string &activations : match.activations) {
    options.activations = activations;
    all.push_back({activations, createScaleloomRunner(problem, options)});
  }
  all.push_back({"reading", createReader(problem)});

  for (int64_t m : ms) {
    const std::vector<float> x = makeActivations(m * problem.k);
    for (Contestant &each : all) {
      each.rounds.clear();
      each.runner->prepare(m, x);
      each.runner->takeTurn();
    }
    for (int round = 0; round < kRounds; ++round)
      for (Contestant &each : all)
        each.rounds.push_back(each.runner->takeTurn());
    const Contestant &best = *std::ranges::min_element(
        all.begin(), all.begin() + numPeers, {},
        [](const Contestant &each) { return getMedian(each.rounds); });
    for (const Contestant &ours :
         std::span(all).subspan(numPeers, match.activations.size())) {
      results.push_back(report(problem, m, x, ours, best));
      results.back()["peer"] = match.peer;
      results.back()["bandwidth"] = getSpeedOver(ours, all.back());
    }
  }
}

static int run(std::span<char *> arguments) {
  std::vector<Match> matches = getMatches();
  std::vector<std::pair<int64_t, int64_t>> shapes;
  std::vector<int64_t> ms;
  std::vector<std::string_view> formats, peers;
  std::string jsonPath;
  for (const char *text : arguments) {
    const std::string_view argument = text;
    char *end = nullptr;
    const int64_t number = std::strtol(text, &end, 10);
    if (argument.starts_with("--json="))
      jsonPath = argument.substr(argument.find('=') + 1);
    else if (std::ranges::count(matches, argument, &Match::format))
      formats.push_back(argument);
    else if (std::ranges::count(matches, argument, &Match::peer))
      peers.push_back(argument);
    else if (number > 0 && !*end)
      ms.push_back(number);
    else if (int64_t k = *end == 'x' ? std::strtol(end + 1, &end, 10) : 0;
             number >= 64 && k > 0 && k % 256 == 0 && !*end)
      shapes.emplace_back(number, k);
    else
      fail("'", argument, "' is no format or peer of the benchmark, no M, and ",
           "no NxK with N from 64 and K a multiple of 256");
  }
  std::erase_if(matches, [&](const Match &match) {
    return (!formats.empty() && !std::ranges::count(formats, match.format)) ||
           (!peers.empty() && !std::ranges::count(peers, match.peer));
  });
  if (ms.empty())
    ms = {1, 8, 128, 512};
  if (shapes.empty())
    shapes.assign(std::begin(kShapes), std::end(kShapes));

  const std::string described = describeGgml() + "; " + describeOneDnn();
  std::printf("Peers: %s. %d threads, which reach %.0f int8 GOP/s.\n\n",
              described.c_str(), kThreads, measureInt8GigaOps());
  std::puts("| weights x activations | N x K | M | ms | GB/s | GOP/s | error | "
            "peer | ms | error | ratio |\n"
            "|---|---|---|---|---|---|---|---|---|---|---|");
  Json results = Json::array();
  for (const Match &match : matches)
    for (auto [n, k] : shapes)
      compare(Problem(match.format, n, k), match, ms, results);

  if (!jsonPath.empty()) {
    OutputFiles files;
    files.add(jsonPath, dump({{"peers", described}, {"results", results}}, 1));
    files.commit();
  }
  return 0;
}

int main(int argc, char **argv) {
  return runTool("sl-bench", [&] { return run({argv + 1, argv + argc}); });
}
