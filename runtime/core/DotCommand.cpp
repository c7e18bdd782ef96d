//===- DotCommand.cpp - Dots that share their left operand ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/DotCommand.h"
#include "core/GeneratedFunction.h"

using namespace scaleloom;

namespace {
class DotCommand final : public Command {
public:
  DotCommand(const plan::DotT &stored, const CodeLibrary &code)
      : kernel(toEnum(stored.kernel, DotKernel::Fma)),
        accumulator(toElementType(stored.accumulator)), lhs(*stored.lhs) {
    if (stored.products.empty() || stored.products.size() > plan::kMaxProducts)
      requireValid("a dot has the wrong number of products");
    for (const auto &product : stored.products)
      products.push_back({Operand(*product->rhs),
                          {*product->epilogue, code},
                          product->reads_previous});
    requireValid(findKernelObstacle(kernel, lhs.getFormat(),
                                    products[0].rhs.getFormat(), accumulator));
  }

  cpu::ScratchSize getScratchSize(int64_t maxExtent) const override {
    return cpu::getScratchSize(kernel, lhs.getShape(maxExtent),
                               products[0].rhs.getFormat());
  }

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    std::array<cpu::Product, plan::kMaxProducts> bound;
    for (size_t index = 0; index < products.size(); ++index) {
      const Product &product = products[index];
      cpu::ScaledMatrix rhs = product.rhs.bind(frame);
      bound[index] = {{rhs.format, rhs.batch, rhs.rows, rhs.codes},
                      product.epilogue.bind(frame, index),
                      product.readsPrevious};
    }
    cpu::runDot({kernel, accumulator, lhs.bind(frame),
                 std::span(bound).first(products.size())},
                workspace);
  }

private:
  struct Product {
    Operand rhs;
    GeneratedFunction epilogue;
    bool readsPrevious;
  };

  DotKernel kernel;
  ElementType accumulator;
  Operand lhs;
  std::vector<Product> products;
};
} // namespace

std::unique_ptr<Command> scaleloom::createDotCommand(const plan::DotT &stored,
                                                     const CodeLibrary &code) {
  return std::make_unique<DotCommand>(stored, code);
}
