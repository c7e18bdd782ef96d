//===- CpuBackend.cpp - The runtime's CPU kernels -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This back end lowers all of a CPU's plan. In a GPU's plan, it lowers the work
// that runs on the host when the model is loaded.
//
//===----------------------------------------------------------------------===//

#include "CpuBackend.h"
#include "../Builtin.h"
#include "../Patterns.h"
#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::DotKernel;

template <DotKernel Id>
static std::optional<std::string> checkFormats(DotOp dot, const Target &) {
  return findKernelObstacle(Id, getFormat(dot.getLhs().getType()),
                            getFormat(dot.getRhs().getType()),
                            getElementType(dot.getAcc()));
}

template <DotKernel Id> static constexpr Kernel describe(StringLiteral name) {
  return {.name = name,
          .backend = "cpu",
          .features = {},
          .storage = OperandStorage::Panels,
          .check = checkFormats<Id>,
          .id = Id,
          .rank = TiledRank,
          .takesGroups = true};
}

static constexpr Kernel kCpuKernels[] = {describe<DotKernel::Int4>("int4"),
                                         describe<DotKernel::Int8>("int8"),
                                         describe<DotKernel::Fma>("fma")};

/// The rows and columns of one task of a loop. A task has enough work to pay
/// for handing it to a thread, and is made of whole rows or whole vectors.
static SmallVector<int64_t> chooseLoopTile(Operation *op) {
  constexpr int64_t stepsPerTask = 16384, columnMultiple = 16,
                    typicalExtent = 128;
  auto estimate = [](int64_t size) {
    return ShapedType::isDynamic(size) ? typicalExtent : size;
  };
  int64_t elements = stepsPerTask;
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    for (auto [size, kind] : llvm::zip_equal(loops.getStaticLoopRanges(),
                                             loops.getIteratorTypesArray()))
      if (kind == utils::IteratorType::reduction)
        elements = scaleloom::divideCeil(elements, estimate(size));
  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  const int64_t columns = shape.empty() ? 1 : shape.back();
  elements = scaleloom::roundUp(elements,
                                elements < columnMultiple ? 1 : columnMultiple);
  if (ShapedType::isDynamic(columns) || columns > elements)
    return {1, elements};
  return {elements / columns, columns};
}

/// Each task of a scatter reads every row index. So tasks have many rows, and
/// long rows are split by columns to keep the threads busy.
static SmallVector<int64_t> chooseScatterTile(ScatterOp op) {
  constexpr int64_t columnsPerTask = 256;
  const int64_t columns = op.getType().getShape().back();
  return {std::max(getScatterBand(op), chooseLoopTile(op).front()),
          ShapedType::isDynamic(columns) ? columnsPerTask
                                         : std::min(columns, columnsPerTask)};
}

namespace {
struct CpuBackend final : Backend {
  CpuBackend() : Backend("cpu") {}

  StringRef getTitle() const override { return "the CPU"; }
  ArrayRef<Kernel> getKernels() const override { return kCpuKernels; }
  bool serves(const Target &target) const override {
    return target.device == DeviceKind::Cpu;
  }
  bool mergesSiblings() const override { return true; }

  bool claims(Operation *op, const Target &target) const override {
    return Backend::claims(op, target) ||
           ((isCommonWork(op) || isa<ParameterOp, RankOp>(op)) &&
            (serves(target) || !isPerCall(op)));
  }
  void populatePatterns(RewritePatternSet &patterns,
                        const LoweringContext &context) const override {
    populateCpuPatterns(patterns, context);
  }

  LogicalResult verifyStep(kernel::StepOpInterface step,
                           const Target &) const override {
    return verifyCpuStep(step);
  }
  void chooseTile(kernel::StepOpInterface step) const override {
    auto loop = dyn_cast<kernel::CpuLoopOp>(*step);
    if (!loop || loop.getTile())
      return;
    Operation *root =
        kernel::getLoopRoot(kernel::lookupFunction(loop, loop.getBodyAttr()));
    auto scatter = dyn_cast<ScatterOp>(root);
    loop.setTile(
        ArrayRef(scatter ? chooseScatterTile(scatter) : chooseLoopTile(root)));
  }
};
} // namespace

const Backend &sl::getCpuBackend() {
  static const CpuBackend backend;
  return backend;
}
