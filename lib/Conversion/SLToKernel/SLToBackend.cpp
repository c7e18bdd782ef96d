//===- SLToBackend.cpp - Lowering to a host's own back ends ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BackendConversion.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLTOBACKEND
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct ConvertSLToBackendPass
    : BackendConversion<
          sl::impl::ConvertSLToBackendBase<ConvertSLToBackendPass>> {
  using BackendConversion::BackendConversion;

  void runOnOperation() override {
    auto chosen = llvm::filter_to_vector(
        getAllBackends(&getContext()), [&](const Backend *some) {
          return backend.empty() ? !isOwnBackend(some->getName())
                                 : some->getName() == backend;
        });
    if (chosen.empty() && !backend.empty()) {
      emitError(UnknownLoc::get(&getContext()), "there is no back end '")
          << backend << "'; give it to Catalogue::addBackend first";
      return signalPassFailure();
    }
    convert(chosen);
  }
};
} // namespace
