//===- ToyBackend.h - The toy chip, as Scaleloom sees it --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_EXAMPLES_EMBED_TOYBACKEND_H
#define SCALELOOM_EXAMPLES_EMBED_TOYBACKEND_H

#include "ToyDialect.h"

#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "scaleloom/Target/Catalogue.h"

namespace toy {

namespace sl = mlir::sl;

/// Why the toy's matmul cannot take a dot, if it cannot.
inline std::optional<std::string> checkTileDot(sl::DotOp dot,
                                               const sl::Target &) {
  const sl::Format weights = {sl::ElementType::I8,
                              {{sl::ElementType::F32, 1, 16}}};
  if (sl::getFormat(dot.getRhs().getType()) != weights ||
      sl::getFormat(dot.getLhs().getType()) != sl::Format{sl::ElementType::F32})
    return "it multiplies f32 by int8 in blocks of 16";
  if (dot.getType().getRank() != 2 || !dot.getType().hasStaticShape())
    return "it takes static matrices";
  return std::nullopt;
}

/// Lowers a dot to `toy.tile_dot`. The pattern sees only the dots routed to the
/// toy, whose scales routing has put in the layout that the kernel asked for.
struct LowerTileDot : mlir::OpRewritePattern<sl::DotOp> {
  using OpRewritePattern::OpRewritePattern;

  mlir::LogicalResult
  matchAndRewrite(sl::DotOp dot,
                  mlir::PatternRewriter &rewriter) const override {
    mlir::ValueRange weight =
        sl::DisassembleOp::create(rewriter, dot.getLoc(), dot.getRhs())
            .getParts();
    mlir::Operation *sums = rewriter.create(
        dot.getLoc(), rewriter.getStringAttr(TileDotOp::getOperationName()),
        {dot.getLhs(), weight[0], weight[1]},
        dot.getType().clone(dot.getAcc()));
    rewriter.replaceOp(
        dot, sl::createEpilogueLoop(rewriter, dot, sums->getResult(0)));
    return mlir::success();
  }
};

struct ToyBackend : sl::Backend {
  ToyBackend() : Backend("toy") {}

  llvm::ArrayRef<sl::Kernel> getKernels() const override {
    static constexpr llvm::StringRef features[] = {"tiles"};
    static constexpr sl::Kernel tileDot = {.name = "tile_dot",
                                           .backend = "toy",
                                           .features = features,
                                           .storage =
                                               sl::OperandStorage::Stated,
                                           .check = checkTileDot,
                                           .layout = "toy_tiles"};
    return tileDot;
  }

  void populatePatterns(mlir::RewritePatternSet &patterns,
                        const sl::LoweringContext &) const override {
    patterns.add<LowerTileDot>(patterns.getContext());
  }
};

/// The toy chip is a CPU with one more instruction.
inline mlir::LogicalResult addToyChip(mlir::MLIRContext &context) {
  static constexpr std::string_view features[] = {"tiles"};
  sl::Catalogue &catalogue = sl::Catalogue::get(&context);
  return mlir::success(
      succeeded(
          catalogue.addChip({"toy1", sl::DeviceKind::Cpu, "", features})) &&
      succeeded(catalogue.addLayout("toy_tiles", "r/8, c, r%8")) &&
      succeeded(catalogue.addBackend(std::make_unique<ToyBackend>())));
}

} // namespace toy

#endif // SCALELOOM_EXAMPLES_EMBED_TOYBACKEND_H
