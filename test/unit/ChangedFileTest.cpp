//===- ChangedFileTest.cpp - Files that change while they are read --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Error.h"
#include "weights/GgmlStorage.h"
#include "weights/Load.h"
#include "weights/PackedStorage.h"
#include "weights/PlanarStorage.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <unistd.h>

using namespace scaleloom;

namespace {
/// Tensors of each kind of storage, in one file of zeros.
class ChangedFile : public testing::Test {
protected:
  static constexpr int64_t kRows = 512, kColumns = 256;

  void SetUp() override {
    std::ofstream(path) << std::string(kRows * kColumns, '\0');
    const Bytes file = Bytes::mapFile(path);
    const Format mxfp4 = *lookupFormat("mxfp4");
    const GgmlType &q4 = *GgmlType::lookup(2);
    auto add = [&](std::shared_ptr<const Storage> storage) {
      tensors.push_back(Tensor({kRows, kColumns}, std::move(storage)));
    };
    add(std::make_shared<DenseStorage>(ElementType::E4M3, file));
    add(std::make_shared<GgmlStorage>(
        q4, file.slice(0, kRows * kColumns / q4.blockColumns * q4.blockBytes),
        Bytes()));
    add(std::make_shared<PlanarStorage>(
        mxfp4, PlanarStorage::Codes{file.slice(0, kRows * kColumns / 2)},
        std::vector<PlanarStorage::Scales>{
            {file.slice(kRows * kColumns / 2, kRows * kColumns / 32),
             Layout::getSwizzled128x4()}}));
    add(std::make_shared<PanelStorage>(
        mxfp4, file.slice(0, PanelLayout(mxfp4, kRows, kColumns).getBytes())));
  }
  void TearDown() override { std::filesystem::remove(path); }

  void load(const Tensor &tensor) {
    std::vector<uint8_t> panels(
        PanelLayout(tensor.getFormat(), kRows, kColumns).getBytes());
    loadPanels(tensor, panels.data(), pool);
  }

  const std::string path =
      testing::TempDir() + "weights-" + std::to_string(getpid());
  std::vector<Tensor> tensors;
  ThreadPool pool{3};
};
} // namespace

TEST_F(ChangedFile, CutShortIsAnError) {
  std::filesystem::resize_file(path, 0);
  for (const Tensor &tensor : tensors) {
    EXPECT_THROW(load(tensor), Error);
    EXPECT_THROW(RowReader(tensor).read(kRows - 1), Error);
    EXPECT_THROW(tensor.clone(), Error);
    EXPECT_THROW(tensor.hash(), Error);
  }
}

TEST_F(ChangedFile, CutShortUnderTheThreadsIsAnError) {
  auto cut = [&](RowReader &reader, int64_t row, int) {
    if (row == 0)
      std::filesystem::resize_file(path, 0);
    reader.read(row);
    reader.read(kRows - 1 - row);
  };
  EXPECT_THROW(forEachRow(tensors[0], pool, cut), Error);
}

TEST_F(ChangedFile, RewrittenInPlaceIsAnError) {
  const auto before = std::filesystem::last_write_time(path);
  std::ofstream(path) << std::string(kRows * kColumns, '\1');
  std::filesystem::last_write_time(path, before + std::chrono::seconds(2));
  for (const Tensor &tensor : tensors)
    EXPECT_THROW(load(tensor), Error);
}

TEST_F(ChangedFile, RemovedIsStillRead) {
  std::filesystem::remove(path);
  for (const Tensor &tensor : tensors)
    EXPECT_EQ(RowReader(tensor).readValues(kRows - 1)[0], 0);
}
