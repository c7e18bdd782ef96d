//===- ToyDialect.h - The toy compiler's own ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_EXAMPLES_EMBED_TOYDIALECT_H
#define SCALELOOM_EXAMPLES_EMBED_TOYDIALECT_H

#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"

namespace toy {

/// An op that the toy's runtime computes, in a function of the same name.
template <typename Concrete, unsigned NumOperands>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): MLIR constructs ops.
struct RuntimeOp
    : mlir::Op<Concrete, mlir::OpTrait::OneResult,
               mlir::OpTrait::AtLeastNOperands<NumOperands>::template Impl> {
  using RuntimeOp::Op::Op;
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
};

/// `x / (1 + |x|)`
struct SoftsignOp : RuntimeOp<SoftsignOp, 1> {
  using RuntimeOp::RuntimeOp;
  static llvm::StringRef getOperationName() { return "toy.softsign"; }
};

/// The toy chip's matmul: floats, int8 codes, and their scales in `toy_tiles`.
struct TileDotOp : RuntimeOp<TileDotOp, 3> {
  using RuntimeOp::RuntimeOp;
  static llvm::StringRef getOperationName() { return "toy.tile_dot"; }
};

struct ToyDialect : mlir::Dialect {
  explicit ToyDialect(mlir::MLIRContext *context)
      : Dialect(getDialectNamespace(), context,
                mlir::TypeID::get<ToyDialect>()) {
    addOperations<SoftsignOp, TileDotOp>();
  }
  static llvm::StringRef getDialectNamespace() { return "toy"; }
};

} // namespace toy

#endif // SCALELOOM_EXAMPLES_EMBED_TOYDIALECT_H
