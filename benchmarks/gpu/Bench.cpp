//===- Bench.cpp - The command line of both GPU benchmarks ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bench.h"

#include "capi/Devices.h"
#include "support/Memory.h"
#include "support/Tool.h"

#include <charconv>
#include <filesystem>
#include <getopt.h>

using namespace scaleloom;

static constexpr const char *kUsage =
    R"(Checks plans of one function against the first, and times them in turn.
Prints a line of JSON; with nothing to time, that only describes the device.

Usage: %s --device=D [options] PLAN ...

  --device=D      cuda, hip or sim:TARGET
  --rounds=N      (default: 9)
  --extent=N      A call's dynamic extent, or its tokens (default: 1)
  --depth=N       The tokens that come before a language model's call
  --weights=PATH  The checkpoint, if it is not where the plans say
  --copy=BYTES    Also time a copy within the device
  --peers=ACTIVATIONS,WEIGHTS,M,N,K
                  Also time cuBLAS on this dot (sl-gpu-bench only)
)";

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
  bool wantsHelp = false;
};
} // namespace

template <typename T> static void parseNumber(std::string_view text, T &value) {
  auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status != std::errc() || end != text.end() || value < 0)
    fail("'", text, "' is not a whole number");
}

static Flags parseFlags(int argc, char **argv) {
  static const option known[] = {{"device", required_argument, nullptr, 'd'},
                                 {"rounds", required_argument, nullptr, 'r'},
                                 {"extent", required_argument, nullptr, 'e'},
                                 {"depth", required_argument, nullptr, 't'},
                                 {"weights", required_argument, nullptr, 'w'},
                                 {"copy", required_argument, nullptr, 'c'},
                                 {"peers", required_argument, nullptr, 'p'},
                                 {"help", no_argument, nullptr, 'h'},
                                 {}};
  Flags flags;
  for (int flag; (flag = getopt_long(argc, argv, ":h", known, nullptr)) >= 0;) {
    switch (flag) {
    case 'd':
      flags.device = optarg;
      break;
    case 'r':
      parseNumber(optarg, flags.race.rounds);
      break;
    case 'e':
      parseNumber(optarg, flags.race.extent);
      break;
    case 't':
      parseNumber(optarg, flags.race.depth);
      break;
    case 'w':
      flags.race.weightsPath = optarg;
      break;
    case 'c':
      parseNumber(optarg, flags.copyBytes);
      break;
    case 'p':
      flags.peers = optarg;
      break;
    case 'h':
      flags.wantsHelp = true;
      break;
    default:
      fail("'", argv[optind - 1], "' is unknown, or needs a value; see --help");
    }
  }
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
    const Flags flags = parseFlags(argc, argv);
    if (flags.wantsHelp) {
      std::printf(kUsage, name);
      return 0;
    }
    const std::shared_ptr<GpuDevice> device = openGpu(flags.device);
    std::vector<timing::Entrant> entrants;
    for (const char *path : std::span(argv + optind, argv + argc))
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
