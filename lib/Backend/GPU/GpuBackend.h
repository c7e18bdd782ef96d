//===- GpuBackend.h - What our own GPU back ends share ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_GPUBACKEND_H
#define SCALELOOM_LIB_BACKEND_GPU_GPUBACKEND_H

#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

/// Lowers its dots, and all the other work of a call, to `kernel.launch`.
class GpuBackend : public Backend {
public:
  /// `ownKernels` are the device kernels that no other GPU has.
  GpuBackend(StringLiteral name, DeviceKind device, ArrayRef<Kernel> kernels,
             ArrayRef<const DeviceKernel *> ownKernels);

  StringRef getTitle() const final { return "a GPU"; }
  ArrayRef<Kernel> getKernels() const final { return kernels; }
  bool serves(const Target &target) const final {
    return target.device == device;
  }
  bool allowsDispatch() const final { return true; }
  void legalize(DotOp dot, const Target &target) const final;

  bool claims(Operation *op, const Target &target) const final;
  void populatePatterns(RewritePatternSet &patterns,
                        const LoweringContext &context) const override;

  ArrayRef<const DeviceKernel *> getDeviceKernels() const final {
    return deviceKernels;
  }

private:
  DeviceKind device;
  ArrayRef<Kernel> kernels;
  SmallVector<const DeviceKernel *> deviceKernels;
};

/// The two dot kernels that every GPU has, for its table of kernels.
Kernel describeSmallM(StringLiteral backend, OperandStorage storage);
Kernel describeNaive(StringLiteral backend, OperandStorage storage);

// The parts of `populatePatterns`.
void populateGpuDotPatterns(RewritePatternSet &patterns,
                            const LoweringContext &context);
void populateGpuRaggedPatterns(RewritePatternSet &patterns,
                               const LoweringContext &context);
void populateGpuAttentionPatterns(RewritePatternSet &patterns,
                                  const LoweringContext &context);
void populateGpuRoutinePatterns(RewritePatternSet &patterns,
                                const LoweringContext &context);

// The device kernels that every GPU has.
const DeviceKernel &getSmallMKernel();
ArrayRef<const DeviceKernel *> getSharedDotKernels();
ArrayRef<const DeviceKernel *> getRoutineKernels();
ArrayRef<const DeviceKernel *> getCacheKernels();
ArrayRef<const DeviceKernel *> getAttentionKernels();
ArrayRef<const DeviceKernel *> getGroupKernels();
ArrayRef<const DeviceKernel *> getPaddedGroupKernels();
ArrayRef<const DeviceKernel *> getRecurrenceKernels();

/// The bitcode of all the kernels for one vendor, which the build embeds.
StringRef getKernelBitcode(DeviceKind device);

/// Whether neighbouring elements of a tensor share a byte on a GPU.
inline bool sharesBytes(Type tensor) {
  return getDeviceBits(getElementType(tensor)) < 8;
}

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_GPU_GPUBACKEND_H
