//===- AmxTiles.h - AMX's instructions ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// See "Programming with Intel Advanced Matrix Extensions", in volume 1 of
// Intel's Software Developer's Manual. We use inline assembly because g++'s
// intrinsics do not accept a template argument as the tile number, and do not
// tell the compiler that a load reads memory.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_X86_AMXTILES_H
#define SCALELOOM_RUNTIME_CPU_X86_AMXTILES_H

#include <cstdint>

namespace scaleloom::cpu {

/// What LDTILECFG reads.
struct alignas(64) TileConfig {
  void set(int tile, int numRows, int numBytes) {
    rows[tile] = uint8_t(numRows);
    bytesPerRow[tile] = uint16_t(numBytes);
  }

  /// Palette 1 has eight tiles, of up to 16 rows of 64 bytes.
  uint8_t palette = 1;
  uint8_t startRow = 0;
  uint8_t reserved[14] = {};
  uint16_t bytesPerRow[16] = {};
  uint8_t rows[16] = {};
};
static_assert(sizeof(TileConfig) == 64);

struct AmxTiles {
  using Config = TileConfig;

  static void configure(const Config &config) {
    asm volatile("ldtilecfg %0" : : "m"(config));
  }
  /// Spares the operating system from saving the tiles when it switches
  /// threads.
  static void release() { asm volatile("tilerelease"); }

  template <int Tile> static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  template <int Tile> static void load(const void *data, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0"
                 :
                 : "i"(Tile), "r"(data), "r"(stride)
                 : "memory");
  }
  template <int Tile> static void store(void *data, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)"
                 :
                 : "i"(Tile), "r"(data), "r"(stride)
                 : "memory");
  }

  /// A row of `B` has four columns of K for each of 16 sums. `A`'s bytes are
  /// signed, and `B`'s are not. AT&T's syntax names the tiles in reverse.
  template <int Sums, int A, int B> static void addByteProducts() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(Sums), "i"(A), "i"(B));
  }
  /// The same with two columns of bf16, summed in f32.
  template <int Sums, int A, int B> static void addBf16Products() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(Sums), "i"(A), "i"(B));
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_X86_AMXTILES_H
