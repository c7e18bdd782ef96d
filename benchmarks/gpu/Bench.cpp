//===- Bench.cpp - The command line of both GPU benchmarks ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bench.h"

#include "capi/Devices.h"
#include "support/CommandLine.h"
#include "support/Memory.h"
#include "support/Tool.h"

#include <filesystem>

using namespace scaleloom;

static constexpr Flag kFlags[] = {
    {"device", "D", "cuda, hip or sim:TARGET"},
    {"rounds", "N", "By default 9"},
    {"extent", "N", "A call's dynamic extent, or its tokens; by default 1"},
    {"depth", "N", "The tokens that come before a language model's call"},
    {"weights", "PATH", "The checkpoint, if it is not where the plans say"},
    {"copy", "BYTES", "Also time a copy within the device"},
    {"peers", "ACTIVATIONS,WEIGHTS,M,N,K",
     "Also time cuBLAS on this dot (sl-gpu-bench only)"}};

namespace {
/// Times a copy within the device, as a yardstick for its memory bandwidth.
class Copier final : public timing::Contestant {
public:
  Copier(const std::shared_ptr<GpuDevice> &device, int64_t bytes)
      : device(*device), bytes(bytes), from(bytes, device), to(bytes, device) {
    device->fill(from.data(), 0x12345678, bytes / 4, nullptr);
  }

  int getNumCopies() const override { return 1; }
  void queue(int, void *stream) override {
    device.copy(to.data(), from.data(), bytes / 4 * 4, stream);
  }

private:
  GpuDevice &device;
  int64_t bytes;
  Memory from, to;
};

struct Flags {
  std::string device, peers;
  timing::RaceOptions race;
  int64_t copyBytes = 0;
};
} // namespace

static Flags takeFlags(CommandLine &line) {
  Flags flags;
  flags.device = line.takeLast("device").value_or("");
  flags.peers = line.takeLast("peers").value_or("");
  flags.copyBytes = line.takeCount("copy", 0, INT64_MAX).value_or(0);
  timing::RaceOptions &race = flags.race;
  race.rounds = int(line.takeCount("rounds", 0).value_or(race.rounds));
  race.extent = line.takeCount("extent", 0).value_or(race.extent);
  race.depth = line.takeCount("depth", 0).value_or(race.depth);
  race.weightsPath = line.takeLast("weights").value_or("");
  return flags;
}

static std::shared_ptr<GpuDevice> openGpu(const std::string &name) {
  if (name.empty())
    fail("name the GPU with --device; see --help");
  return std::static_pointer_cast<GpuDevice>(
      name.starts_with("sim:") ? capi::openSimulator(name.substr(4), 0)
                               : capi::openDevice(name, 0));
}

int bench::runBench(const char *name, int argc, char **argv,
                    ListPeers listPeers) {
  return runTool(name, [&] {
    const Usage usage = {
        "Checks plans of one function against the first, and times them in "
        "turn.\nPrints a line of JSON; with nothing to time, that only "
        "describes the device.",
        std::string(name) + " --device=<D> [options] <PLAN>...", kFlags};
    CommandLine line(usage, argc, argv);
    if (line.takeLast("help")) {
      std::fputs(usage.getHelp().c_str(), stdout);
      return 0;
    }
    const Flags flags = takeFlags(line);
    const std::shared_ptr<GpuDevice> device = openGpu(flags.device);
    std::vector<timing::Entrant> entrants;
    entrants.reserve(line.positionals.size());
    for (const std::string &path : line.positionals)
      entrants.push_back({std::filesystem::path(path).stem(), path});
    if (flags.copyBytes)
      entrants.push_back(
          {"copy", "",
           [&] { return std::make_unique<Copier>(device, flags.copyBytes); }});
    if (!flags.peers.empty() && !listPeers)
      fail("--peers is for sl-gpu-bench");
    if (!flags.peers.empty())
      for (timing::Entrant &peer : listPeers(device, flags.peers))
        entrants.push_back(std::move(peer));
    std::puts(timing::racePlans(device, entrants, flags.race).c_str());
    return 0;
  });
}
