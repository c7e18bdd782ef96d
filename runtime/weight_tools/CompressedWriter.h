//===- CompressedWriter.h - Writes compressed-tensors' formats --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_COMPRESSEDWRITER_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_COMPRESSEDWRITER_H

#include "weight_tools/Rounder.h"
#include "weight_tools/SafetensorsWriter.h"

#include <set>

namespace scaleloom::weights {

/// Write every weight once, in any order, and `commit`.
class CompressedWriter {
public:
  /// NVFP4 only.
  struct Inputs {
    /// The weights that get a calibrated scale for their activations.
    std::set<std::string> calibrated;
    /// Whether the config has engines quantize the activations too.
    bool areQuantized;
  };

  /// `rounder` must outlive it.
  CompressedWriter(const Rounder &rounder, const std::string &path,
                   Inputs inputs = {});

  void write(const Weight &weight, const RoundedWeight &rounded);
  /// Given the largest magnitude that the weight's input has had.
  void writeInputScale(const Weight &weight, float amax);
  void writeDense(const Weight &weight) { writer.writeDense(weight); }
  void commit() { writer.commit(); }

  int64_t getDataBytes() const { return writer.getDataBytes(); }

private:
  Json getConfig() const;
  void declare(const Weight &weight);
  std::string getCodesName(const Weight &weight) const {
    return weight.name + (getBitWidth(format.element) == 4 ? "_packed" : "");
  }

  const Rounder &rounder;
  const Scheme &scheme;
  const Format &format;
  Inputs inputs;
  SafetensorsWriter writer;
};

} // namespace scaleloom::weights

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_COMPRESSEDWRITER_H
