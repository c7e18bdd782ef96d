//===- DotCommand.cpp - Dots that share their left operand ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/DotCommand.h"
#include "core/GeneratedFunction.h"
#include "cpu/RaggedDot.h"

using namespace scaleloom;

namespace {
class DotCommand final : public Command {
public:
  DotCommand(const plan::DotT &stored, const CodeLibrary &code)
      : kernel(toEnum(stored.kernel, DotKernel::Fma)),
        accumulator(toElementType(stored.accumulator)), lhs(*stored.lhs),
        byId(stored.by_id) {
    if (stored.groups)
      groups.emplace(*stored.groups);
    if (stored.products.empty() || stored.products.size() > plan::kMaxProducts)
      requireValid("a dot has the wrong number of products");
    for (const auto &product : stored.products)
      products.push_back({Operand(*product->rhs),
                          {*product->epilogue, code},
                          product->reads_previous,
                          product->bias.get()});
    // The kernels divide by K and by the number of matrices. The compiler folds
    // an empty dot away, so only a corrupt plan has one.
    if (lhs.getShape(0).columns == 0 || products[0].rhs.getShape(1).batch == 0)
      requireValid("a dot has no columns, or no matrices");
    requireValid(findKernelObstacle(kernel, lhs.getFormat(),
                                    products[0].rhs.getFormat(), accumulator));
  }

  cpu::ScratchSize getScratchSize(int64_t maxExtent) const override {
    const cpu::ScaledMatrix left = lhs.getShape(maxExtent);
    const Format &rhs = products[0].rhs.getFormat();
    return groups ? cpu::getScratchSize(kernel, left, rhs,
                                        describeGroups(maxExtent))
                  : cpu::getScratchSize(kernel, left, rhs);
  }

  void placeWeights(const uint8_t *weights,
                    const ThreadPool &pool) const override {
    // A product that reads the previous one runs in that one's tasks.
    std::vector<int64_t> starts, sizes;
    int64_t total = 0;
    for (const Product &product : products) {
      const cpu::ScaledMatrix rhs = product.rhs.getShape(0);
      sizes.push_back(
          rhs.batch *
          PanelLayout(*rhs.format, rhs.rows, rhs.columns).getBytes());
      const bool follows = product.readsPrevious && !starts.empty();
      starts.push_back(follows ? starts.back() : total);
      total += follows ? 0 : sizes.back();
    }
    for (size_t index = 0; index < products.size(); ++index)
      if (const plan::Buffer &buffer = products[index].rhs.getBuffers()[0];
          buffer.space() == plan::Space::Weights)
        pool.placeForRuns({weights + buffer.offset(), size_t(sizes[index])},
                          starts[index], total);
  }

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    std::array<cpu::Product, plan::kMaxProducts> bound;
    for (size_t index = 0; index < products.size(); ++index) {
      const Product &product = products[index];
      cpu::ScaledMatrix rhs = product.rhs.bind(frame);
      bound[index] = {{rhs.format, rhs.batch, rhs.rows, rhs.codes},
                      product.epilogue.bind(frame, index),
                      product.readsPrevious,
                      product.bias ? reinterpret_cast<const float *>(
                                         frame.resolve(*product.bias))
                                   : nullptr};
    }
    const cpu::Dot dot = {kernel, accumulator, lhs.bind(frame),
                          std::span(bound).first(products.size())};
    if (!groups)
      return cpu::runDot(dot, workspace);
    cpu::Groups given = describeGroups(frame.extent);
    given.values = {
        reinterpret_cast<const int32_t *>(groups->bind(frame).codes),
        size_t(byId ? given.rows : given.count)};
    cpu::runRaggedDot(dot, given, workspace);
  }

private:
  /// Describes a ragged dot's groups, leaving `values` empty.
  cpu::Groups describeGroups(int64_t extent) const {
    const cpu::ScaledMatrix ids = groups->getShape(extent);
    const int64_t rows = byId ? ids.getTotalRows() * ids.columns
                              : lhs.getShape(extent).getTotalRows();
    if (rows > INT32_MAX)
      requireValid("a ragged dot has too many rows");
    return {{}, byId, products[0].rhs.getShape(0).batch, rows};
  }

  struct Product {
    Operand rhs;
    GeneratedFunction epilogue;
    bool readsPrevious;
    const plan::Buffer *bias;
  };

  DotKernel kernel;
  ElementType accumulator;
  Operand lhs;
  /// Only for a ragged dot: each row's group if `byId`, and otherwise each
  /// group's size.
  std::optional<Operand> groups;
  bool byId;
  std::vector<Product> products;
};
} // namespace

std::unique_ptr<Command> scaleloom::createDotCommand(const plan::DotT &stored,
                                                     const CodeLibrary &code) {
  return std::make_unique<DotCommand>(stored, code);
}
