//===- Backend.h - What routing and lowering ask of a back end --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_BACKEND_H
#define SCALELOOM_TARGET_BACKEND_H

#include "scaleloom/Dialect/Kernel/Utils/Outliner.h"
#include "scaleloom/Target/Kernels.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::sl {

class DeviceKernel;

/// The state that a back end's patterns share. It outlives the patterns.
struct LoweringContext {
  const Target &target;
  kernel::Outliner &outliner;
};

/// One way to run dots: a library, or a family of kernels. Ours implement this,
/// and so does a host's, which it gives to `Catalogue::addBackend`. The passes
/// know a back end only through it.
class Backend {
public:
  /// `name` is what `--backend` and a routed dot call it.
  explicit Backend(StringLiteral name) : name(name) {}
  virtual ~Backend();

  StringLiteral getName() const { return name; }
  /// Its name in diagnostics.
  virtual StringRef getTitle() const { return name; }

  //===--------------------------------------------------------------------===//
  // Routing
  //===--------------------------------------------------------------------===//

  /// Each has its rules, the layouts that it wants, and its rank.
  virtual ArrayRef<Kernel> getKernels() const { return {}; }
  /// Whether its kernels are candidates on `target`.
  virtual bool serves(const Target &target) const { return true; }
  /// What happens when the user asks for this back end and none of its kernels
  /// takes a dot: true dequantizes the operands first, and false is an error.
  virtual bool hasFallback() const { return true; }
  /// The reason that routing reports for preferring one of this back end's
  /// kernels to a later one that could also take the dot.
  virtual StringRef explainRank() const { return "it is slower"; }
  /// Whether its dots may switch at run time to a kernel with `maxRows`, in
  /// calls that have few rows.
  virtual bool allowsDispatch() const { return false; }
  /// Whether it is a library that may be missing at run time, or may refuse a
  /// dot then. A dot that is routed to it by default also gets a backup kernel.
  virtual bool mayBeUnavailable() const { return false; }
  /// Whether it runs dots that share their left operand as one command.
  virtual bool mergesSiblings() const { return false; }
  /// Called on each dot that has just been routed to it. If the kernel can run
  /// only the start of the epilogue, this splits off the rest.
  virtual void legalize(DotOp dot, const Target &target) const {}

  //===--------------------------------------------------------------------===//
  // Lowering
  //===--------------------------------------------------------------------===//

  /// Whether its patterns must rewrite `op`. By default it claims the dots that
  /// are routed to it.
  virtual bool claims(Operation *op, const Target &target) const;
  /// Dots are rewritten first, so that a pattern can absorb the ops in front of
  /// one. If no pattern takes a claimed op, the reason that was given to
  /// `notifyMatchFailure` becomes the error.
  virtual void populatePatterns(RewritePatternSet &patterns,
                                const LoweringContext &context) const {}

  //===--------------------------------------------------------------------===//
  // Kernel IR
  //===--------------------------------------------------------------------===//

  /// The kernels that a `kernel.launch` can name, on the targets that it
  /// serves.
  virtual ArrayRef<const DeviceKernel *> getDeviceKernels() const { return {}; }
  /// These two are called on every step that is not a launch, so they must
  /// ignore the steps of other back ends.
  virtual LogicalResult verifyStep(kernel::StepOpInterface step,
                                   const Target &target) const {
    return success();
  }
  virtual void chooseTile(kernel::StepOpInterface step) const {}

private:
  StringLiteral name;
};

/// The CPU's, cuDNN's, NVVM's and ROCDL's. They are defined in lib/Backend.
ArrayRef<const Backend *> getBuiltinBackends();

/// Those of the context's Catalogue, if there is one, and then ours.
SmallVector<const Backend *> getAllBackends(MLIRContext *context);

/// The back end called `name`. If there is none, as for the kernels of
/// `Catalogue::addKernel`, returns one with all the defaults of `Backend`.
const Backend &getBackend(StringRef name, MLIRContext *context);

/// Has the kernel dialect's verifiers apply the rules of the back ends.
void registerBackends(DialectRegistry &registry);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_BACKEND_H
