//===- RecordReader.h - Weights in any stated record layout ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_RECORDREADER_H
#define SCALELOOM_RUNTIME_CPU_RECORDREADER_H

#include "cpu/RowBytes.h"
#include "scaleloom/Layout/RecordLayout.h"

namespace scaleloom {

/// Throws if `text` is no record layout.
RecordLayout parseRecordLayout(std::string_view text);
/// Throws if the matrix is too large.
int64_t getRecordBytes(const RecordLayout &layout, int64_t rows,
                       int64_t columns);

/// Reads the fields `codes`, `high_bits` and `bias`, and one `scales` for each
/// level. Any other field is derived from those, so it is ignored.
class RecordReader {
public:
  /// Throws unless the layout holds that format. Both must outlive the reader.
  RecordReader(const Format &format, const RecordLayout &layout, int64_t rows,
               int64_t columns);

  void readRow(const uint8_t *data, int64_t row, const RowBytes &out) const;

  bool hasBias() const { return bias.has_value(); }
  float readBias(const uint8_t *data, int64_t row) const;

private:
  struct Field {
    Field(RecordLayout::Placement placement, int64_t columns);

    /// Calls `body(index, code)` for each entry of a row.
    template <typename Body>
    void forEach(const uint8_t *data, int64_t row, Body body) const;
    /// The code that an entry would have without the field's factor.
    uint64_t unscale(uint64_t code) const;

    RecordLayout::Placement placement;
    std::vector<int64_t> columnAddresses;
  };

  const Format &format;
  std::optional<Field> codes, highBits, bias;
  std::vector<Field> scales;
  /// Turns two's complement into a code with its zero point in the middle.
  uint64_t flip = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CPU_RECORDREADER_H
