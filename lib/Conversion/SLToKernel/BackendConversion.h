//===- BackendConversion.h - Applying a back end's patterns -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_SLTOKERNEL_BACKENDCONVERSION_H
#define SCALELOOM_LIB_CONVERSION_SLTOKERNEL_BACKENDCONVERSION_H

#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Target/Backend.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::sl {

/// Rewrites every op that one of `backends` claims, and leaves the others.
/// Gives whether the module changed.
FailureOr<bool> convertWithBackends(ModuleOp module,
                                    ArrayRef<const Backend *> backends,
                                    StringRef target, StringRef cudnnVersion);

/// The base of the `convert-sl-to-*` passes, which differ only in their back
/// ends.
template <typename Base> class BackendConversion : public Base {
public:
  using Base::Base;

protected:
  void convert(ArrayRef<const Backend *> backends) {
    FailureOr<bool> hasChanged = convertWithBackends(
        this->getOperation(), backends, this->target, this->cudnnVersion);
    if (failed(hasChanged))
      this->signalPassFailure();
    else if (!*hasChanged)
      this->markAllAnalysesPreserved();
  }
  void convert(StringRef backend) {
    convert(&getBackend(backend, &this->getContext()));
  }
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_SLTOKERNEL_BACKENDCONVERSION_H
