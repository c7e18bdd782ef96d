//===- SimulatorTest.cpp - The simulator's rules, on small kernels --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Gpu.h"
#include "ptx/TensorCore.h"
#include "support/Error.h"

#include <gtest/gtest.h>

#include <cstring>
#include <set>

using namespace scaleloom;
using namespace scaleloom::sim;

namespace {

/// Runs `body`, from line 7 on, in two warps. %out points to 256 unwritten
/// bytes, %tid0 is the thread, and `tile` is 4096 bytes of shared memory.
struct Trial {
  explicit Trial(const std::string &body, const std::string &chip = "sm_90a",
                 uint64_t seed = 0, int64_t dynamicShared = 0)
      : gpu(*lookupChip(chip), seed) {
    const uint64_t out = gpu.memory.allocate(sizeof words);
    std::vector<uint8_t> parameters(sizeof out);
    std::memcpy(parameters.data(), &out, sizeof out);
    try {
      Module &module = gpu.load(".target " + chip + R"(
          .entry trial(.param .u64 address) {
          .reg .b32 %r<8>, %tid0; .reg .b64 %out; .reg .pred %p;
          .shared .align 16 .b8 tile[4096];
          ld.param.u64 %out, [address];
          mov.u32 %tid0, %tid.x;
          )" + body + "\nret; }");
      gpu.run({module.kernels.front(),
               {1, 1, 1},
               {64, 1, 1},
               dynamicShared,
               parameters});
    } catch (const Error &caught) {
      error = caught.what();
    }
    std::memcpy(words.data(), gpu.memory.peek(out, sizeof words), sizeof words);
  }

  Gpu gpu;
  std::string error;
  std::array<uint32_t, 64> words;
};

} // namespace

static void expectHolds(const std::string &text, const std::string &part) {
  EXPECT_NE(text.find(part), std::string::npos) << text;
}

TEST(Simulator, EachBrokenRuleNamesItsLine) {
  const std::pair<const char *, const char *> faults[] = {
      {"frobnicate.b32 %r0, %r1;", "unknown instruction"},
      {"add.sat.s32 %r0, %r1, %r2;", "unknown instruction"},
      {"tcgen05.fence::after_thread_sync;", "sm_90a lacks this instruction"},
      {"mov.u32 %r0, nowhere;", "'nowhere' is not declared"},
      {"st.global.u32 [%out+256], %tid0;",
       "out of bounds of an allocation of 256"},
      {"st.global.u32 [%out+2], %tid0;", "not aligned to 4 bytes"},
      {"st.shared.u32 [tile+4096], %tid0;",
       "out of bounds of the block's 4096"},
      {"ld.global.u32 %r0, [%out];", "unwritten global memory"},
      {"ld.shared.u32 %r0, [tile];", "unwritten shared memory"},
      {"shr.u32 %r0, %tid0, 5; bar.sync %r0;", "deadlock"},
  };
  for (auto [body, message] : faults) {
    const std::string error = Trial(body).error;
    expectHolds(error, message);
    expectHolds(error, "PTX line 7");
  }
  expectHolds(Trial("wgmma.fence.sync.aligned;", "sm_120a").error,
              "sm_120a lacks this instruction");
  expectHolds(Trial("", "sm_120a", 0, 101376 - 4095).error,
              "PTX line 2: trial needs 101377 bytes of shared memory, and "
              "sm_120a has 101376");
}

TEST(Simulator, RarerFormsThatLLVMSelects) {
  // Each leaves a value in %r0.
  const std::pair<const char *, uint32_t> cases[] = {
      // (1, 2) and (3, 0.5)
      {"add.rn.f32x2 %d, 0x400000003F800000, 0x3F00000040400000; mov.b64 {%r0, "
       "_}, %d;",
       0x40800000},
      {"mul.rn.f32x2 %d, 0x400000003F800000, 0x3F00000040400000; mov.b64 {_, "
       "%r0}, %d;",
       0x3F800000},
      {"fma.rn.relu.f16x2 %r0, 0xBC003C00, 0x40004000, 0x3C003C00;",
       0x00004200},
      {"add.s16x2 %r0, 0x0001FFFF, 0x00010001;", 0x00020000},
      {"max.relu.s16x2 %r0, 0xFFFE0003, 0xFFFF0002;", 3},
      {"setp.lt.bf16x2 _|%p, 0x3F804000, 0x40003F80; selp.b32 %r0, 7, 9, %p;",
       7},
      {"testp.infinite.f32 %p, 0fFF800000; selp.b32 %r0, 7, 9, %p;", 7},
      {"add.cc.s64 %d, -1, 1; addc.cc.s64 %d, 4, 5; cvt.u32.u64 %r0, %d;", 10},
      {"sub.cc.s32 %r1, 0, 1; subc.cc.s32 %r0, 9, 5;", 3},
      {"prmt.b32.f4e %r0, 0x33221100, 0x77665544, 5;", 0x44332211},
      {"T: .branchtargets A, B; brx.idx 1, T; A: trap; B: mov.b32 %r0, 5;", 5},
  };
  for (auto [body, expected] : cases) {
    const Trial trial(std::string(".reg .b64 %d;") + body +
                          "st.global.u32 [%out], %r0;",
                      "sm_120a");
    EXPECT_EQ(trial.error, "");
    EXPECT_EQ(trial.words[0], expected) << body;
  }
  expectHolds(Trial("add.rn.f32x2 %out, %out, %out;").error,
              "sm_90a lacks this instruction");
}

TEST(Simulator, TheSeedOrdersTheWarps) {
  auto findLastWriter = [](uint64_t seed) {
    return Trial("st.global.u32 [%out], %tid0;", "sm_90a", seed).words[0];
  };
  std::set<uint32_t> writers;
  for (uint64_t seed = 0; seed < 16; ++seed) {
    writers.insert(findLastWriter(seed));
    EXPECT_EQ(findLastWriter(seed), findLastWriter(seed));
  }
  EXPECT_EQ(writers, (std::set<uint32_t>{31, 63}));
}

TEST(Simulator, CountsBankConflicts) {
  for (auto [stride, conflicts] :
       {std::pair(0, 0), std::pair(4, 0), std::pair(8, 2), std::pair(64, 30)})
    expectHolds(Trial("mov.u32 %r1, tile; mad.lo.u32 %r0, %tid0, " +
                      std::to_string(stride) + ", %r1; st.shared.u32 [%r0], 1;")
                    .gpu.getCounters(),
                "\"bank_conflicts\": " + std::to_string(conflicts) + ",");
}

TEST(Simulator, TensorCoresTruncate) {
  auto multiplyAdd = [](double a, double b, float sum) {
    std::array<uint8_t, MmaRow::kBytes> left = {}, right = {};
    storeCode(left.data(), 0, 2, encode(ElementType::BF16, a));
    storeCode(right.data(), 0, 2, encode(ElementType::BF16, b));
    return MmaRow(ElementType::BF16, left.data())
        .multiplyAdd({ElementType::BF16, right.data()}, sum);
  };
  // Rounding to nearest would give the next float up, and then the next one
  // down.
  EXPECT_EQ(multiplyAdd(1.5, 0x1p-24, 1), 1);
  EXPECT_EQ(multiplyAdd(-1.5, 0x1p-24, -1), -1);
  EXPECT_EQ(multiplyAdd(1, 0x1p-23, 1), 1 + 0x1p-23F);
}
