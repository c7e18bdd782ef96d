//===- MicroKernelTest.cpp - The micro-kernel API -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "capi/Handles.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

using namespace scaleloom;

namespace {
using Buffer = std::vector<uint8_t>;

/// Random codes and scales, and the values that they stand for.
struct RandomMatrix {
  RandomMatrix(const char *text, int64_t rows, int64_t k,
               std::mt19937 &engine) {
    std::string error;
    const Format format = Format::parse(text, error).value();
    auto fill = [&](Buffer &part, ElementType type, int64_t count,
                    bool isScale) {
      std::vector<double> decoded;
      part.resize(count * getStorageBytes(type));
      for (int64_t at = 0; at < count; ++at) {
        const double unit = std::uniform_real_distribution(-1.0, 1.0)(engine);
        const uint64_t code =
            isScale && isFloat(type) ? encode(type, std::exp2(4 * unit))
            : isFloat(type)          ? encode(type, 6 * unit)
                                     : engine() % (1U << getBitWidth(type));
        storeCode(part.data(), at, getStorageBytes(type), code);
        decoded.push_back(decode(type, code));
      }
      return decoded;
    };
    values = fill(parts[0], format.element, rows * k, false);
    view = {SlElementType(format.element), parts[0].data(), 0, {}, nullptr};
    std::vector<double> offsets(values.size(), format.hasOffset());
    for (double &value : values)
      value -= format.zero;
    for (size_t index = 0; index < format.levels.size(); ++index) {
      const ScaleLevel &level = format.levels[index];
      const int64_t height = level.rows ? level.rows : rows,
                    width = level.columns ? level.columns : k;
      const std::vector<double> scales =
          fill(parts[index + 1], level.type,
               (rows + height - 1) / height * (k / width), true);
      view.scales[index] = parts[index + 1].data();
      for (int64_t at = 0; at < rows * k; ++at)
        (level.isOffset ? offsets : values)[at] *=
            scales[at / k / height * (k / width) + at % k / width];
    }
    for (size_t at = 0; at < values.size(); ++at) {
      magnitudes.push_back(std::abs(values[at]) + std::abs(offsets[at]));
      values[at] += offsets[at];
    }
  }

  std::array<Buffer, 5> parts;
  std::vector<double> values, magnitudes;
  SlMatrix view;
};

struct TestDot {
  TestDot(const char *a, const char *b, int64_t n, int64_t k,
          bool storesBias = false, SlElementType c = SL_F32)
      : n(n), k(k) {
    const SlDotDescription description = {sizeof description, n, k, a, b, c,
                                          storesBias};
    dot = create<SlDot>(slDotCreate, &description);
  }

  Buffer allocate(const char *layout, int64_t rows) const {
    size_t bytes = 0;
    throwIfError(slLayoutGetSize(layout, rows, k, &bytes));
    return Buffer(bytes, 0xFF);
  }
  Buffer packA(int64_t m, const SlMatrix &a) const {
    Buffer packed = allocate(slDotGetLayoutOfA(dot.get()), m);
    throwIfError(slDotPackA(dot.get(), m, &a, packed.data()));
    return packed;
  }
  Buffer packB(const SlMatrix &b, const float *bias = nullptr) const {
    Buffer packed = allocate(slDotGetLayoutOfB(dot.get()), n);
    throwIfError(slDotPackB(dot.get(), &b, bias, packed.data()));
    return packed;
  }
  Buffer repackB(const char *layout, const Buffer &source) const {
    Buffer packed = allocate(slDotGetLayoutOfB(dot.get()), n);
    throwIfError(slDotRepackB(dot.get(), layout, source.data(), source.size(),
                              packed.data()));
    return packed;
  }
  static SlDotCall makeCall(int64_t m, const Buffer &a, const Buffer &b,
                            void *c, std::span<const SlPostOp> postOps = {}) {
    return {
        sizeof(SlDotCall), m, a.data(), b.data(), nullptr, 0, postOps.data(),
        postOps.size(),    c, 0};
  }
  void run(const SlDotCall &call, SlThreadPool *pool = nullptr) const {
    throwIfError(slDotRun(dot.get(), &call, pool, nullptr));
  }
  template <typename T = float>
  std::vector<T> run(int64_t m, const Buffer &a, const Buffer &b,
                     std::vector<SlPostOp> postOps = {}) const {
    std::vector<T> c(m * n);
    run(makeCall(m, a, b, c.data(), postOps));
    return c;
  }

  int64_t n, k;
  Handle<SlDot> dot;
};

template <typename Body> std::string getFailure(Body body) {
  try {
    body();
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

SlMatrix viewFloats(const void *data, int64_t rowStride = 0) {
  return {SL_F32, data, rowStride, {}, nullptr};
}
} // namespace

TEST(MicroKernel, SumsABatchWithTheSameBitsInAnyTiles) {
  const std::pair<const char *, const char *> pairs[] = {
      {"q8_0", "q4_0"},
      {"nvfp4", "nvfp4"},
      {"q8_0", "q4_k"},
      {"q8_0", "q6_k"},
      {"mxfp8", "mxfp8"},
      {"f32", "f32"},
      {"bf16", "fp8_128x128"},
      {"q4_1", "mxfp4"},
      {"ui8, zero = 3", "int8_channel"},
      {"int8_channel", "si4, scales = [f32 per [1, *]]"}};
  auto pool = create<SlThreadPool>(slThreadPoolCreate, 3);
  std::mt19937 engine(1);
  for (auto [formatOfA, formatOfB] : pairs) {
    SCOPED_TRACE(std::string(formatOfA) + " x " + formatOfB);
    const bool isTall = engine() % 3 == 0;
    const int64_t m = isTall ? 131 : 1 + int64_t(engine() % 12),
                  n = 1 + int64_t(engine() % (isTall ? 30 : 170)), k = 256,
                  stride = n + 3;
    const TestDot test(formatOfA, formatOfB, n, k);
    Buffer a, b;
    std::vector<SlDotOffsets> batch;
    std::vector<double> expected(m * n), bounds(m * n);
    for (int64_t left = 1 + int64_t(engine() % 3); left > 0; --left) {
      const RandomMatrix lhs(formatOfA, m, k, engine),
          rhs(formatOfB, n, k, engine);
      batch.push_back({std::ssize(a), std::ssize(b)});
      std::ranges::copy(test.packA(m, lhs.view), std::back_inserter(a));
      std::ranges::copy(test.packB(rhs.view), std::back_inserter(b));
      for (int64_t at = 0; at < m * n; ++at)
        for (int64_t j = 0; j < k; ++j) {
          expected[at] +=
              lhs.values[at / n * k + j] * rhs.values[at % n * k + j];
          bounds[at] += lhs.magnitudes[at / n * k + j] *
                        rhs.magnitudes[at % n * k + j] * 0x1p-20;
        }
    }

    std::vector<float> whole(m * stride, 7), tiled = whole;
    SlDotCall call = TestDot::makeCall(m, a, b, whole.data());
    call.batch = batch.data();
    call.batchSize = batch.size();
    call.rowStride = stride;
    test.run(call, pool.get());
    for (int64_t at = 0; at < m * stride; ++at)
      if (int64_t dense = at / stride * n + at % stride; at % stride < n)
        ASSERT_NEAR(whole[at], expected[dense], bounds[dense]);
      else
        ASSERT_EQ(whole[at], 7);

    call.c = tiled.data();
    Buffer scratch(slDotGetScratchSize(test.dot.get()) + 1, 0xFF);
    const int64_t rows = 1 + int64_t(engine() % 140),
                  columns = 16 * (1 + int64_t(engine() % 10));
    for (int64_t row = 0; row < m; row += rows)
      for (int64_t column = 0; column < n; column += columns)
        throwIfError(slDotRunTile(test.dot.get(), &call, row, column, rows,
                                  columns, &scratch[1]));
    EXPECT_EQ(tiled, whole);
  }
}

TEST(MicroKernel, BiasMeansTheSameWhereverItIs) {
  std::mt19937 engine(2);
  const int64_t m = 3, n = 150, k = 64;
  for (const char *format : {"f32", "q4_0"}) {
    const RandomMatrix lhs("f32", m, k, engine), rhs(format, n, k, engine),
        biases("f32", 1, n, engine);
    const auto *bias = static_cast<const float *>(biases.view.data);
    const TestDot plain("f32", format, n, k),
        storing("f32", format, n, k, true);
    const Buffer a = plain.packA(m, lhs.view), b = plain.packB(rhs.view),
                 withBias = storing.packB(rhs.view, bias);
    std::vector<float> sums = plain.run(m, a, b), expected = sums;
    for (int64_t at = 0; at < m * n; ++at)
      expected[at] += bias[at % n];
    EXPECT_EQ(plain.run(m, a, b, {{SL_POST_BIAS, bias, 0, 0}}), expected);
    EXPECT_EQ(storing.run(m, a, withBias, {{SL_POST_BIAS, nullptr, 0, 0}}),
              expected);
    EXPECT_EQ(storing.run(m, a, withBias, {{SL_POST_BIAS, bias, 0, 0}}),
              expected);
    EXPECT_EQ(storing.run(m, a, withBias), sums);

    // A batch adds it once.
    const SlDotOffsets twice[2] = {};
    const SlPostOp stored = {SL_POST_BIAS, nullptr, 0, 0};
    SlDotCall call =
        TestDot::makeCall(m, a, withBias, expected.data(), {&stored, 1});
    call.batch = twice;
    call.batchSize = 2;
    storing.run(call);
    EXPECT_EQ(expected.back(), 2 * sums.back() + bias[n - 1]);
  }
}

TEST(MicroKernel, PostOpsApplyInOrder) {
  const float x[] = {1, 2}, w[] = {-3, 0.5F, NAN}, two = 2, perRow[] = {10, 20},
              perColumn[] = {1, 2, 3};
  const TestDot test("f32", "f32", 3, 1);
  const Buffer a = test.packA(2, viewFloats(x)), b = test.packB(viewFloats(w));
  auto check = [&](std::vector<SlPostOp> postOps,
                   std::array<float, 4> expected) {
    const std::vector<float> c = test.run(2, a, b, std::move(postOps));
    for (int at = 0; at < 4; ++at)
      EXPECT_NEAR(c[at / 2 * 3 + at % 2], expected[at],
                  2e-5 * std::abs(expected[at]));
    EXPECT_TRUE(std::isnan(c[2]) && std::isnan(c[5]));
  };
  const SlPostOp relu = {SL_POST_RELU, nullptr, 0, 0},
                 bias = {SL_POST_BIAS, perColumn, 0, 0};
  check({bias, relu}, {0, 2.5, 0, 3});
  check({relu, bias}, {1, 2.5, 1, 3});
  check({{SL_POST_MULTIPLY, perRow, 1, 0}, {SL_POST_ADD, perColumn, 0, 1}},
        {-29, 7, -119, 22});
  check({{SL_POST_MAXIMUM, w, 0, 0},
         {SL_POST_MULTIPLY, &two, 0, 0},
         {SL_POST_MINIMUM, x, 0, 0}},
        {-6, 1, -6, 1});
  check({{SL_POST_SILU, nullptr, 0, 0}},
        {-0.1422776F, 0.3112297F, -0.01483574F, 0.7310586F});
  check({{SL_POST_GELU, nullptr, 0, 0}},
        {-0.004049694F, 0.3457312F, -5.919526e-9F, 0.8413447F});
  check({{SL_POST_GELU_TANH, nullptr, 0, 0}},
        {-0.003637392F, 0.345714F, -8.439649e-11F, 0.841192F});

  std::vector<float> c = {1, 2, 3, 4, 5, 6};
  const SlPostOp accumulate = {SL_POST_ADD, c.data(), 3, 1};
  test.run(TestDot::makeCall(2, a, b, c.data(), {&accumulate, 1}));
  EXPECT_EQ(c[3], -2);
}

TEST(MicroKernel, WritesEachResultType) {
  const std::vector<int8_t> codes(4099, -128);
  const SlMatrix matrix = {SL_I8, codes.data(), 0, {}, nullptr};
  const TestDot integers("si8", "si8", 1, 4099, false, SL_I32);
  EXPECT_EQ(integers.run<int32_t>(1, integers.packA(1, matrix),
                                  integers.packB(matrix))[0],
            128 * 128 * 4099);

  const float x = 1, w[] = {1 + 0x1p-8F, 1 + 0x3p-8F, 70000};
  for (const auto &[type, expected] :
       {std::pair(SL_BF16, std::vector<uint16_t>{0x3F80, 0x3F82, 0x4789}),
        {SL_F16, {0x3C04, 0x3C0C, 0x7C00}}}) {
    const TestDot test("f32", "f32", 3, 1, false, type);
    EXPECT_EQ(test.run<uint16_t>(1, test.packA(1, viewFloats(&x)),
                                 test.packB(viewFloats(w))),
              expected);
  }
}

TEST(MicroKernel, PackedRowsKeepExtremeScales) {
  const Buffer ones(64, 0x2), small = {127, 0}, large = {254};
  const TestDot test("mxfp4", "mxfp4", 1, 32);
  EXPECT_EQ(
      test.run(
          2, test.packA(2, {SL_E2M1, ones.data(), 0, {small.data()}, nullptr}),
          test.packB({SL_E2M1, ones.data(), 0, {large.data()}, nullptr})),
      std::vector<float>({INFINITY, 32}));
}

TEST(MicroKernel, QuantizesStridedValuesAndStatesWhereTheyAre) {
  // Multiples of NVFP4's codes, with poison between the rows.
  std::vector<float> x(size_t(2) * 40, NAN);
  for (int at = 0; at < 32; ++at) {
    x[at] = at % 2 ? 6 : -1.5F;
    x[40 + at] = at % 2 ? 0.25F : 3;
  }
  const TestDot test("nvfp4", "nvfp4", 2, 32);
  const Buffer a = test.packA(2, viewFloats(x.data(), 40));
  const std::vector<float> c =
      test.run(2, a, test.packB(viewFloats(x.data(), 40)));
  EXPECT_FLOAT_EQ(c[0], 612);
  EXPECT_FLOAT_EQ(c[2], -48);
  EXPECT_FLOAT_EQ(c[3], 145);

  auto read = [&](const char *field, int occurrence, int64_t column) {
    int64_t bits = 0;
    throwIfError(slLayoutGetOffset(slDotGetLayoutOfA(test.dot.get()), 2, 32,
                                   field, occurrence, 1, column, &bits));
    return &a[bits / 8];
  };
  EXPECT_EQ(*read("codes", 0, 17), 0x1);
  EXPECT_EQ(*read("values", 0, 18), 12);
  EXPECT_EQ(decode(ElementType::E4M3, *read("scales", 0, 17)), 224);
  EXPECT_EQ(decode(ElementType::F32, loadCode(read("scale", 0, 17), 0, 4)),
            224);
  EXPECT_EQ(decode(ElementType::F32, loadCode(read("scales", 1, 0), 0, 4)),
            6.0F / 2688);
  EXPECT_EQ(decode(ElementType::F64, loadCode(read("factor", 0, 0), 0, 8)),
            6.0F / 2688 / 4);
}

/// Writes as KleidiAI documents it. Its sums, and the rows past N, are poison.
static Buffer packLikeKleidiAI(std::string_view kind, int64_t nr, int64_t run,
                               int64_t n, int64_t k, const RandomMatrix &matrix,
                               const float *bias) {
  Buffer out;
  for (int64_t first = 0; first < n; first += nr) {
    auto forRows = [&](int64_t bytes, auto get) {
      for (int64_t row = first; row < first + nr; ++row)
        for (int64_t byte = 0; byte < bytes; ++byte)
          out.push_back(row < n ? uint64_t(get(row)) >> 8 * byte : 0xFF);
    };
    auto putFloats = [&](auto get) {
      forRows(4, [&](int64_t row) {
        return std::bit_cast<uint32_t>(float(get(row)));
      });
    };
    auto putBias = [&] { putFloats([&](int64_t row) { return bias[row]; }); };
    if (kind == "f32") {
      putBias();
      for (int64_t j = 0; j < k; ++j)
        putFloats([&](int64_t row) { return matrix.values[row * k + j]; });
      continue;
    }
    for (int64_t block = 0; block * 32 < k; ++block) {
      auto putScales = [&] {
        forRows(2, [&](int64_t row) {
          return loadCode(matrix.parts[1].data(), row * (k / 32) + block, 2);
        });
      };
      if (kind == "f16")
        putScales();
      for (int64_t begin = block * 32; begin < block * 32 + 16; begin += run)
        forRows(run, [&](int64_t row) {
          auto getNibble = [&](int64_t j) -> uint64_t {
            return j < k
                       ? matrix.parts[0][row * k + j] ^ (kind == "f16" ? 8 : 0)
                       : 0xF;
          };
          uint64_t bytes = 0;
          for (int64_t t = 0; t < run; ++t)
            bytes |= (getNibble(begin + t) | getNibble(begin + t + 16) << 4)
                     << 8 * t;
          return bytes;
        });
      if (kind == "bf16")
        putScales();
    }
    if (kind == "f16")
      continue;
    putFloats([](int64_t) { return NAN; });
    if (kind == "channel")
      putFloats([&](int64_t row) {
        return decode(ElementType::F32,
                      loadCode(matrix.parts[1].data(), row, 4)) /
               16;
      });
    putBias();
  }
  return out;
}

TEST(MicroKernel, TakesKleidiAIsBuffers) {
  std::mt19937 engine(3);
  for (auto [layout, kind, format, nr, run, k] :
       {std::tuple("qsi4cxp8x8", "channel", "si4, scales = [f32 per [1, *]]", 8,
                   8, 77),
        {"qsi4cxp4x4", "channel", "si4, scales = [f32 per [1, *]]", 4, 4, 64},
        {"qsi4c32p4x8", "bf16", "si4, scales = [bf16 per [1, 32]]", 4, 8, 96},
        {"qsi4c32p8x4scalef16", "f16", "q4_0", 8, 4, 96},
        {"f32p8x1biasf32", "f32", "f32", 8, 1, 13}}) {
    const int64_t n = 21;
    const RandomMatrix matrix(format, n, k, engine),
        biases("f32", 1, n, engine);
    const auto *bias = std::string_view(kind) == "f16"
                           ? nullptr
                           : static_cast<const float *>(biases.view.data);
    const TestDot test("f32", format, n, k, bias);
    const Buffer source = packLikeKleidiAI(kind, nr, run, n, k, matrix, bias);
    EXPECT_EQ(test.repackB(layout, source), test.packB(matrix.view, bias))
        << layout;
    if (bias) {
      EXPECT_EQ(getFailure([&] {
                  TestDot("f32", format, n, k).repackB(layout, source);
                }),
                "row 0 has a bias, which would be lost; set 'storesBias'");
    }
  }
}

TEST(MicroKernel, ItsOwnLayoutsReadBack) {
  std::mt19937 engine(4);
  for (const NamedFormat &named : getNamedFormats()) {
    const std::string name(named.name);
    const TestDot test("f32", name.c_str(), 19, 256);
    const Buffer packed =
        test.packB(RandomMatrix(name.c_str(), 19, 256, engine).view);
    EXPECT_EQ(test.repackB(slDotGetLayoutOfB(test.dot.get()), packed), packed)
        << name;
  }
}

TEST(MicroKernel, BadInputNamesItsCauseAndWritesNothing) {
  auto expectFailure = [](const std::string &message, auto body) {
    const std::string failure = getFailure(body);
    EXPECT_NE(failure.find(message), std::string::npos) << failure;
  };
  expectFailure("unknown format 'q4'", [] { TestDot("f32", "q4", 1, 32); });
  expectFailure("K = 48 is not a whole number of B's blocks of 32",
                [] { TestDot("f32", "q4_0", 1, 48); });
  expectFailure("N must be from 1", [] { TestDot("f32", "f32", 0, 1); });
  expectFailure("needs integers with no scales",
                [] { TestDot("si8", "q8_0", 1, 32, false, SL_I32); });
  expectFailure("can overflow an i32",
                [] { TestDot("si8", "si8", 1, 1 << 17, false, SL_I32); });

  const std::vector<float> x(size_t(20) * 32, 1);
  const TestDot test("q8_0", "q4_0", 20, 32);
  expectFailure("B lacks scales[0]",
                [&] { test.packB({SL_U4, x.data(), 0, {}, nullptr}); });
  expectFailure("B must hold ui4 codes",
                [&] { test.packB({SL_I4, x.data(), 0, {}, nullptr}); });
  expectFailure("the dot stores none",
                [&] { test.packB(viewFloats(x.data()), x.data()); });
  expectFailure("the row stride of A",
                [&] { test.packA(2, viewFloats(x.data(), 31)); });
  expectFailure("takes 360 bytes in that layout, not 8",
                [&] { test.repackB("qsi4c32p4x8scalef16", Buffer(8)); });
  expectFailure("which are 'scales f16 per 32'",
                [&] { test.repackB("qsi4c32p4x8", Buffer(520)); });

  const Buffer a = test.packA(1, viewFloats(x.data())),
               b = test.packB(viewFloats(x.data()));
  std::vector<float> c(20, 7);
  const SlDotCall good = TestDot::makeCall(1, a, b, c.data());
  auto runChanged = [&](auto change) {
    return [&, change] {
      SlDotCall call = good;
      change(call);
      test.run(call);
    };
  };
  const SlPostOp stored = {SL_POST_BIAS, nullptr, 0, 0};
  expectFailure("has no bias, and the dot stores none", [&] {
    test.run(TestDot::makeCall(1, a, b, c.data(), {&stored, 1}));
  });
  expectFailure("sizeof(SlDotCall)",
                runChanged([](SlDotCall &call) { call.size = 0; }));
  expectFailure("'a' is not aligned",
                runChanged([&](SlDotCall &call) { call.a = &a[4]; }));
  expectFailure("'batch' is null",
                runChanged([](SlDotCall &call) { call.batchSize = 2; }));
  expectFailure("the row stride of C",
                runChanged([](SlDotCall &call) { call.rowStride = 19; }));
  expectFailure("a multiple of 16 columns, not at 8", [&] {
    throwIfError(slDotRunTile(test.dot.get(), &good, 0, 8, 1, 8, nullptr));
  });
  expectFailure("the tile at (1, 0) is outside", [&] {
    throwIfError(slDotRunTile(test.dot.get(), &good, 1, 0, 1, 8, nullptr));
  });
  EXPECT_EQ(c, std::vector<float>(20, 7));
}
