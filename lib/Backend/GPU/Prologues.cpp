//===- Prologues.cpp - For kernels that read a prologue -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Prologues.h"
#include "device/PrologueConfig.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"

using namespace mlir;
using namespace mlir::sl;
using device::PrologueConfig;
using kernel::LaunchOp;
using kernel::PrologueOp;

static_assert(PrologueConfig::kMaxRows == PrologueOp::kMaxRows &&
              PrologueConfig::kMaxVectors == PrologueOp::kMaxVectors);

int64_t sl::getPrologueBytes(LaunchOp launch) {
  PrologueOp prologue = launch.getPrologue();
  return prologue && (prologue.getFactor() || prologue.findsGlobal())
             ? PrologueConfig::getSharedBytes(
                   getShape(prologue.getType()).back())
             : 0;
}

void sl::definePrologue(Specializer &specializer, LaunchOp launch) {
  PrologueConfig config = {};
  if (PrologueOp prologue = launch.getPrologue()) {
    auto buffer =
        int32_t(kernel::countBuffers(launch) - prologue->getNumOperands());
    auto describe = [&](Value tensor) {
      return describeMatrix(kernel::getValueType(tensor.getType()), buffer++);
    };
    config.source = describe(prologue.getSource());
    for (Value vector : prologue.getVectors())
      config.vectors[config.numVectors++] = describe(vector);
    config.globalBuffer = prologue.getGlobal() ? buffer : 0;
    config.value =
        describeMatrix(RankedTensorType::get({}, prologue.getValueElement()), 0)
            .element;
    config.isPresent = true;
    config.hasFactor = prologue.getFactor().has_value();
    config.hasValue = prologue.getValue().has_value();
    if (prologue.getRule())
      config.rule = int32_t(*symbolizeRule(*prologue.getRule()));
    for (auto [symbol, name] :
         {std::pair("sl_term", prologue.getTermAttr()),
          std::pair("sl_factor", prologue.getFactorAttr()),
          std::pair("sl_value", prologue.getValueAttr())})
      if (name)
        specializer.result.scalarFunctions.emplace_back(
            symbol, kernel::lookupFunction(launch, name));
  }
  specializer.define("PrologueConfig", config);
}

LogicalResult sl::verifyDotPrologue(LaunchOp launch) {
  PrologueOp prologue = launch.getPrologue();
  if (!prologue)
    return success();
  if (const int64_t rows =
          kernel::countRows(prologue.getType(), getMaxExtent(launch));
      rows > PrologueOp::kMaxRows)
    return launch.emitOpError("reads a prologue of up to ")
           << rows << " rows, and takes one of " << PrologueOp::kMaxRows
           << "; launch @store_rows first";
  return success();
}

namespace {
/// Its tile is one row.
struct StoreRowsKernel final : DeviceKernel {
  StoreRowsKernel() : DeviceKernel("store_rows") {}

  bool readsPrologue() const override { return true; }

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) ||
        failed(kernel::Config(launch).verify({})) ||
        failed(kernel::verifyArity(launch, 1, 1, 1, "(prologue) -> rows")))
      return failure();
    PrologueOp prologue = launch.getPrologue();
    if (!prologue || prologue.getType() != launch.getOutputTypes().front())
      return launch.emitOpError(
          "needs a kernel.prologue, and a result of its type");
    if (prologue.findsGlobal())
      return launch.emitOpError(
          "sees one row at a time, so its prologue needs a 'global'; or launch "
          "@find_maxima and @quantize");
    return success();
  }

  Tile chooseTile(LaunchOp launch, int64_t) const override {
    return {getShape(launch.getOutputTypes().front()).back()};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    const int64_t warps =
        scaleloom::divideCeil(tile.front(), PrologueConfig::kSegment);
    return {coverTiles(launch.getContext(),
                       getShape(launch.getOutputTypes().front()), tile),
            std::min(warps * device::kWarpSize, ItemKernel::kThreads),
            getPrologueBytes(launch)};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer store(launch, target, "slStoreRows");
    store.define("StoreRowsConfig", device::StoreRowsConfig{store.getOutput()});
    definePrologue(store, launch);
    return store.result;
  }
};
} // namespace

const DeviceKernel &sl::getStoreRowsKernel() {
  static const StoreRowsKernel kernel;
  return kernel;
}
