//===- OrderingTest.cpp - The simulator's rules between blocks ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Gpu.h"
#include "scaleloom/Layout/ElementType.h"
#include "support/Error.h"

#include <gtest/gtest.h>

#include <cstring>
#include <set>

using namespace scaleloom;
using namespace scaleloom::sim;

namespace {
/// Launches kernels on 64 words at %out, which start as zeros. %t is the
/// thread, %b the block, %p is true in thread 0, and `tile` is shared memory.
struct Grid {
  explicit Grid(uint64_t seed = 0)
      : gpu(*lookupChip("sm_90a"), seed), out(gpu.memory.allocate(256)) {
    std::fill_n(gpu.memory.write(out, 256), 256, 0);
  }

  struct Options {
    uint32_t blocks = 1, threads = 64, cluster = 1;
    bool isDependent = false;
  };

  /// Returns the error, if any.
  std::string launch(const std::string &body, Options options) {
    std::vector<uint8_t> parameters(sizeof out);
    std::memcpy(parameters.data(), &out, sizeof out);
    try {
      Module &module = gpu.load(R"(.target sm_90a
          .entry grid(.param .u64 address) .maxntid 512 {
          .reg .b32 %r<8>, %f<4>, %t, %b; .reg .b64 %out, %at; .reg .pred %p, %q;
          .shared .align 128 .b8 tile[4096];
          ld.param.u64 %out, [address];
          mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; setp.eq.u32 %p, %t, 0;
          )" + body + "\nret; }");
      gpu.run({module.kernels.front(),
               {options.blocks, 1, 1},
               {options.threads, 1, 1},
               0,
               parameters,
               {options.cluster, 1, 1},
               options.isDependent});
    } catch (const Error &caught) {
      return caught.what();
    }
    return "";
  }

  uint32_t operator[](uint64_t index) {
    return uint32_t(loadCode(gpu.memory.peek(out, 256), int64_t(index), 4));
  }

  Gpu gpu;
  uint64_t out;
};
} // namespace

/// An empty `symptom` expects no error.
static void expectSymptom(const std::string &error,
                          const std::string &symptom) {
  if (symptom.empty())
    EXPECT_EQ(error, "");
  else
    EXPECT_NE(error.find(symptom), std::string::npos)
        << symptom << ": " << error;
}

TEST(Ordering, TheSeedOrdersTheBlocks) {
  std::set<uint32_t> last;
  for (uint64_t seed = 0; seed < 32; ++seed) {
    Grid grid(seed);
    EXPECT_EQ(grid.launch("st.global.u32 [%out], %b;", {.blocks = 4}), "");
    last.insert(grid[0]);
  }
  EXPECT_EQ(last.size(), 4U);
}

/// In each of two blocks, the second warp writes a word and the first counts.
/// The second warp of the last block then adds the words.
static std::string sumInParts(const std::string &before,
                              const std::string &count,
                              const std::string &after,
                              const std::string &load) {
  return "setp.eq.u32 %q, %t, 32; mad.wide.u32 %at, %b, 4, %out;"
         "add.u32 %r0, %b, 20; @%q st.global.u32 [%at+8], %r0;" +
         before + "mov.u32 %r1, 0; @%p " + count +
         ".global.add.u32 %r1, [%out], 1;" + after +
         "setp.eq.u32 %p, %r1, 1; bar.red.or.pred %p, 0, %p; @!%p ret; @!%q "
         "ret;" +
         load +
         ".v2.u32 {%r2, %r3}, [%out+8]; add.u32 %r2, %r2, %r3;"
         "st.global.u32 [%out+4], %r2;";
}

TEST(Ordering, ASplitSumNeedsBothFences) {
  const char *const cases[][5] = {
      {"bar.sync 0; fence.acq_rel.gpu;", "atom", "membar.gl;", "ld.global", ""},
      {"membar.gl; bar.sync 0;", "atom", "fence.sc.gpu;", "ld.global.cg", ""},
      {"bar.sync 0;", "atom.acq_rel.gpu", "", "ld.global", ""},
      {"bar.sync 0;", "atom", "membar.gl;", "ld.global", "a race"},
      {"bar.sync 0; membar.cta;", "atom", "membar.gl;", "ld.global", "a race"},
      {"bar.sync 0;", "atom.release.gpu", "", "ld.global", "a race"},
      {"", "atom.acq_rel.gpu", "", "ld.global", "a race"},
      {"bar.sync 0;", "atom.acq_rel.gpu", "", "ld.global.nc", "not coherent"}};
  for (auto [before, count, after, load, symptom] : cases) {
    Grid grid;
    expectSymptom(
        grid.launch(sumInParts(before, count, after, load), {.blocks = 2}),
        symptom);
    if (!*symptom)
      EXPECT_EQ(grid[1], 41U);
  }
}

TEST(Ordering, ADependentLaunchMustWait) {
  const std::string wait = "griddepcontrol.wait;",
                    write = "st.global.u32 [%out], 1;",
                    read = "ld.global.u32 %r0, [%out];";
  const std::pair<std::string, const char *> cases[] = {
      {"ld.global.u32 %r0, [%out+4];" + wait + read + write, ""},
      {"@%p " + wait + "bar.sync 0;" + read, ""},
      {read + wait, "it reads what an earlier launch"},
      {"st.global.u32 [%out+4], 1;" + wait, "it writes memory"}};
  for (const auto &[body, symptom] : cases) {
    Grid grid;
    EXPECT_EQ(grid.launch(write, {}), "");
    // The first may outlast the start of the one after this.
    EXPECT_EQ(grid.launch(wait, {.isDependent = true}), "");
    expectSymptom(grid.launch(body, {.isDependent = true}), symptom);
    EXPECT_EQ(grid.launch(body, {}), "");
  }
  Grid grid;
  EXPECT_EQ(grid.launch(write, {}), "");
  grid.gpu.finishLaunches();
  EXPECT_EQ(grid.launch(read, {.isDependent = true}), "");
}

TEST(Ordering, AClusterSharesMemory) {
  const std::string
      sync = "barrier.cluster.arrive; barrier.cluster.wait;",
      write = "add.u32 %r0, %b, 10; st.shared.u32 [tile], %r0;",
      peer = "mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1;"
             "mapa.shared::cluster.u32 %r2, tile, %r1;",
      read = peer + "ld.shared::cluster.u32 %r3, [%r2];"
                    "mad.wide.u32 %at, %b, 4, %out; st.global.u32 [%at], %r3;";
  const Grid::Options pairs = {.blocks = 4, .cluster = 2};
  Grid grid;
  EXPECT_EQ(grid.launch(write + sync + read + sync, pairs), "");
  for (uint32_t block = 0; block < 4; ++block)
    EXPECT_EQ(grid[block], 10 + (block ^ 1));

  const std::pair<std::string, const char *> faults[] = {
      {write + read + sync, "unwritten shared memory"},
      {write + sync + read, "which has exited"},
      {write + sync + peer + "ld.shared.u32 %r3, [%r2];",
       "out of bounds of this block"},
      {peer + "mbarrier.arrive.shared::cluster.b64 _, [%r2];",
       "no initialised mbarrier"},
      {"barrier.cluster.wait;", "has not arrived"}};
  for (const auto &[body, symptom] : faults)
    expectSymptom(Grid().launch(body, {.blocks = 16, .cluster = 2}), symptom);
  expectSymptom(Grid().launch("", {.blocks = 3, .cluster = 2}),
                "whole clusters");
}

TEST(Ordering, RegistersComeFromTheBlocksOwn) {
  // 512 threads start with 128 each.
  auto trade = [](int fewer, int more) {
    return Grid().launch(
        "setp.lt.u32 %q, %t, 128; @%q setmaxnreg.dec.sync.aligned.u32 " +
            std::to_string(fewer) + "; @!%q setmaxnreg.inc.sync.aligned.u32 " +
            std::to_string(more) + ";",
        {.threads = 512});
  };
  expectSymptom(trade(32, 160), "");
  expectSymptom(trade(40, 160), "deadlock");
  expectSymptom(trade(136, 160), "from 128 registers to 136");
}

TEST(Ordering, AWgmmaKeepsItsRegisters) {
  const std::string issue = "mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0; "
                            "st.shared.u32 [%r1], 0;"
                            "fence.proxy.async; bar.sync 0; shr.u32 %r0, %r0, "
                            "4; cvt.u64.u32 %at, %r0;"
                            "wgmma.fence.sync.aligned;"
                            "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16."
                            "bf16 {%f0, %f1, %f2, %f3},"
                            "{%r4, %r5, %r6, %r7}, %at, 0, 1, 1, 0; "
                            "wgmma.commit_group.sync.aligned;",
                    wait = "wgmma.wait_group.sync.aligned 0;";
  const std::pair<std::string, const char *> cases[] = {
      {wait + "mov.u32 %r5, 7;", ""},
      {"mov.u32 %r5, 7;" + wait, "a register was overwritten"},
      {"wgmma.wait_group.sync.aligned 1; mov.u32 %r5, 7;" + wait,
       "a register was overwritten"},
      {"mov.u32 %f2, 7;" + wait, "a sum was overwritten"},
      {"", "the block ends while a wgmma"}};
  for (const auto &[rest, symptom] : cases)
    expectSymptom(Grid().launch(issue + rest, {.threads = 128}), symptom);
}

TEST(Ordering, LanesExchangeValues) {
  // Each leaves a value in %r0, which is checked in lane 5.
  const std::string rows = "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 16, %r1;"
                           "mad.lo.u32 %r3, %t, 0x20002, 0x10000;";
  const std::pair<std::string, uint32_t> cases[] = {
      {"shfl.sync.up.b32 %r0, %t, 2, 0, -1;", 3},
      {"shfl.sync.up.b32 %r0, %t, 6, 0, -1;", 5},
      {"shfl.sync.down.b32 %r0, %t, 2, 31, -1;", 7},
      {"setp.lt.u32 %q, %t, 3; vote.sync.ballot.b32 %r0, %q, -1;", 7},
      {"redux.sync.add.u32 %r0, %t, -1;", 496},
      // Element (r, c) is 8r + c, and lane 5 gets (2, 1) and (3, 1).
      {rows + "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r3;", 25 << 16 | 17},
      {rows + "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r2], {%r3};"
              "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r2];",
       25 << 16 | 17}};
  for (const auto &[body, expected] : cases) {
    Grid grid;
    EXPECT_EQ(
        grid.launch(
            body + "mad.wide.u32 %at, %t, 4, %out; st.global.u32 [%at], %r0;",
            {.threads = 32}),
        "");
    EXPECT_EQ(grid[5], expected) << body;
  }
}
