//===- Kernels.h - NVIDIA's own kernels -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_KERNELS_H
#define SCALELOOM_LIB_BACKEND_NVVM_KERNELS_H

#include "../GPU/DotKernels.h"

namespace mlir::sl {

const DeviceKernel &getTcgen05Kernel();
const DeviceKernel &getWarpMmaKernel();
/// These decode any format to bf16 in shared memory.
const DeviceKernel &getWgmmaKernel();
const DeviceKernel &getDecodedMmaKernel();
/// Few rows, by NVFP4 weights with swizzled scales.
const DeviceKernel &getSmallMFp4Kernel();
/// These read weights in fragments.
const DeviceKernel &getSmallMMmaKernel();
const DeviceKernel &getWgmmaFragmentKernel();
const DeviceKernel &getMmaFragmentKernel();

/// The launches that prepare the operands of those.
ArrayRef<const DeviceKernel *> getFragmentOperandKernels();
void populateFragmentPatterns(RewritePatternSet &patterns);

/// The bf16 pieces that a tiled kernel needs of its left operand. Null if it
/// reads that as it is.
RankedTensorType getPiecesType(Type lhs, Type rhs);
/// Launches the split, unless another dot has done so.
Value splitToBf16(OpBuilder &builder, DotOp dot);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_NVVM_KERNELS_H
