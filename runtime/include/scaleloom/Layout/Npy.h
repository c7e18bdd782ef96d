//===- Npy.h - NumPy's .npy files -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// NumPy has no names for bf16, FP8 and 4-bit types, so the signature gives the
// type. They travel as unsigned integers, one code per element. What `np.save`
// writes for ml_dtypes arrays is read too.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_NPY_H
#define SCALELOOM_LAYOUT_NPY_H

#include "scaleloom/Layout/Signature.h"

namespace scaleloom {

/// Dense, row-major and little-endian.
struct HostTensor {
  ElementType type;
  std::vector<int64_t> shape;
  std::vector<uint8_t> data;
};

/// Throws an Error whose text is to follow the file's name: "has shape ...".
HostTensor parseNpy(std::span<const uint8_t> bytes, const TensorSpec &spec,
                    ShapeChecker &shapes);

std::vector<uint8_t> serializeNpy(const HostTensor &tensor);
/// The bytes of an .npy file that come before its data.
std::vector<uint8_t> getNpyHeader(ElementType type,
                                  std::span<const int64_t> shape);

/// Reads f16, f32, f64 or bf16 of any shape. Throws an Error that names the
/// file.
std::vector<double> readFloats(const std::string &path,
                               std::vector<int64_t> &shape);

/// The files that a tool was given for one call.
struct CallFiles {
  std::vector<std::string> inputs, outputs;

  /// Throws unless there is one file for each argument and, if there are any
  /// outputs, for each result.
  std::vector<HostTensor> read(std::span<const TensorSpec> arguments,
                               size_t numResults, ShapeChecker &shapes) const;
  void write(std::span<const HostTensor> results) const;
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_NPY_H
