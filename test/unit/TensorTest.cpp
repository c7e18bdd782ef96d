//===- TensorTest.cpp - Tensors over built-in and outside storage ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Error.h"
#include "weights/Load.h"
#include "weights/PackedStorage.h"
#include "weights/PlanarStorage.h"

#include <gtest/gtest.h>

#include <sys/mman.h>
#include <unordered_set>

using namespace scaleloom;

/// Four rows of 32 ones. Row `r` has the scale 2^r, but the first has `first`.
static Tensor makeMxfp4(std::vector<int64_t> shape, uint8_t first = 127) {
  return {
      std::move(shape),
      std::make_shared<PlanarStorage>(
          *lookupFormat("mxfp4"),
          PlanarStorage::Codes{Bytes(std::vector<uint8_t>(64, 0x22))},
          std::vector<PlanarStorage::Scales>{{Bytes({first, 128, 129, 130})}})};
}

namespace {
/// A kind from outside the library: every element of a row is one stored byte.
class RunLength final : public Storage {
public:
  explicit RunLength(Bytes runs) : runs(std::move(runs)) {}
  const Format &getFormat() const override { return format; }
  std::string getLayoutName() const override { return "runs"; }
  std::vector<Bytes> getParts() const override { return {runs}; }
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override {
    return std::make_shared<RunLength>(parts[0]);
  }
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override {
    return {shape.getTotalRows()};
  }
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override {
    std::fill_n(out.codes, shape.columns, runs.data()[row]);
  }

private:
  Format format = {ElementType::I8};
  Bytes runs;
};
} // namespace

TEST(Tensor, HoldsItsWholeShapeAndChecksIt) {
  EXPECT_EQ(RowReader(makeMxfp4({2, 2, 32})).readValues(3)[31], 8);
  EXPECT_THROW(makeMxfp4({4, 64}), Error);
  EXPECT_THROW(makeMxfp4({8, 16}), Error);
  EXPECT_THROW(makeMxfp4({128}), Error);
}

TEST(Tensor, EqualityAndHashReadShapeAndBytes) {
  std::unordered_set<Tensor> distinct = {makeMxfp4({4, 32}), makeMxfp4({4, 32}),
                                         makeMxfp4({1, 4, 32}),
                                         makeMxfp4({4, 32}, 126)};
  EXPECT_EQ(distinct.size(), 3U);
  EXPECT_NE(makeMxfp4({4, 32}).hash(), makeMxfp4({2, 2, 32}).hash());
}

TEST(Tensor, CopiesShareAndClonesDoNot) {
  std::optional<Tensor> original = makeMxfp4({4, 32});
  Tensor copy = *original, clone = original->clone();
  auto getCodes = [](const Tensor &tensor) {
    return tensor.getStorageAs<PlanarStorage>()->getCodes().bytes.data();
  };
  EXPECT_EQ(getCodes(copy), getCodes(*original));
  original.reset();
  EXPECT_NE(getCodes(clone), getCodes(copy));
  EXPECT_EQ(clone, copy);
  EXPECT_EQ(copy.getStorageAs<DenseStorage>(), nullptr);
}

TEST(Tensor, AnOutsideKindIsClonedAndPacked) {
  Tensor runs({3, 40}, std::make_shared<RunLength>(Bytes({5, 0xFF, 7})));
  EXPECT_EQ(runs.clone(), runs);
  std::vector<uint8_t> panels(PanelLayout(runs.getFormat(), 3, 40).getBytes());
  ThreadPool pool(2);
  loadPanels(runs, panels.data(), pool);
  Tensor packed(
      {3, 40}, std::make_shared<PanelStorage>(runs.getFormat(), Bytes(panels)));
  EXPECT_EQ(RowReader(packed).readValues(1)[39], -1);
  EXPECT_NE(packed, runs);
}

TEST(Tensor, ViewsAFileWithoutCopying) {
  Bytes file = Bytes::mapFile("/proc/self/exe");
  Tensor magic(
      {3}, std::make_shared<DenseStorage>(ElementType::U8, file.slice(1, 3)));
  EXPECT_EQ(magic.getStorageAs<DenseStorage>()->getBytes().data(),
            file.data() + 1);
  file = {};
  magic.evict();
  EXPECT_EQ(RowReader(magic).readValues(0)[2], 'F');
}

TEST(Tensor, RowsPastTwoGigabytes) {
  constexpr int64_t stride = int64_t(1) << 30;
  void *sparse = mmap(nullptr, 3 * stride, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(sparse, MAP_FAILED);
  std::shared_ptr<void> owner(sparse, [](void *at) { munmap(at, 3 * stride); });
  static_cast<uint8_t *>(sparse)[2 * stride + 5] = 42;
  Tensor tensor(
      {3, 1 << 20, 1024},
      std::make_shared<DenseStorage>(
          ElementType::U8,
          Bytes(owner, {static_cast<uint8_t *>(sparse), size_t(3 * stride)})));
  EXPECT_EQ(RowReader(tensor).readValues(2 << 20)[5], 42);
}
