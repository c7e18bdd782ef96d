//===- WeightBuilder.h - One weight from its parts --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_WEIGHTBUILDER_H
#define SCALELOOM_RUNTIME_WEIGHTS_WEIGHTBUILDER_H

#include "weights/Checkpoint.h"
#include "weights/ConvertedStorage.h"

#include <set>

namespace scaleloom {

/// `Weight::evidence.layout` starts with `kAssumed` if the layout is a guess,
/// and ends with `kWholeTiles` if the scales' shape shows a swizzle.
inline constexpr char kAssumed[] = "assumed",
                      kWholeTiles[] = ", which is whole tiles";

/// Checks each part's type and shape against the codes, and notes what it
/// inferred. Every function throws an Error that names the part at fault.
class WeightBuilder {
public:
  using Encoding = PlanarStorage::Encoding;

  /// The names of the parts that it looks up are added to `used`.
  WeightBuilder(const Container &container, const Json &config,
                const ReadOptions &options, std::set<std::string> &used,
                Weight &weight)
      : container(container), config(config), options(options), weight(weight),
        used(used) {}

  const RawTensor *find(const std::string &name);
  const RawTensor &require(const std::string &name);
  bool hasUsed(const std::string &name) const { return used.contains(name); }

  /// `raw` packs elements of `element` along its last dimension. `columns` is
  /// K, if the rows are padded to whole words.
  void setCodes(const RawTensor &raw, ElementType element, int32_t zero = 0,
                std::optional<int64_t> columns = std::nullopt);

  /// The same for unsigned codes of 2 to 8 bits, which run on from one word of
  /// a row to the next.
  void setCodeStream(const RawTensor &raw, int bits, int32_t zero = 0);

  /// NVFP4's or MX's scales, in whichever layout they have.
  void addBlockScales(const RawTensor &raw, ElementType type, int64_t block,
                      std::optional<bool> isSwizzled = std::nullopt);

  /// Float scales for the tensor, each row, groups of `groupColumns` or tiles
  /// of `tileRows` by that. Without a size, their shape decides.
  void addFloatScales(const RawTensor &raw,
                      std::optional<int64_t> groupColumns = std::nullopt,
                      std::optional<int64_t> tileRows = std::nullopt);

  void addGlobal(const RawTensor &raw, Encoding encoding);
  /// `raw` is one float, or one for each matrix of a stack. The largest scale
  /// is used for all. Anything else is ignored, and the model then runs as if
  /// it were uncalibrated.
  void setInputScale(const RawTensor *raw, Encoding encoding);

  /// Each adds an offset, with one value for each block of the first level.
  void addZeroPoints(const RawTensor &raw);
  void addBiases(const RawTensor &raw);

  /// `raw` gives each column's group. Call it once the scales are there.
  void sortColumnsByGroup(const RawTensor &raw);

  /// Has the parts that come from `raw` read through `converter`. Add those
  /// with the type and shape that they have after it; see `describeAs`.
  void convert(const RawTensor &raw, ConvertedStorage::Converter converter);

  /// `layoutName` is for a weight with converted parts.
  void finish(std::string_view convention, const std::string &layoutName = "");

  int64_t getRows() const { return shape.end()[-2]; }
  int64_t getColumns() const { return shape.back(); }

  const Container &container;
  const Json &config;
  const ReadOptions &options;
  Weight &weight;
  /// The weight's logical shape, in elements.
  std::vector<int64_t> shape;

private:
  std::vector<int64_t> getGridShape(int64_t rows, int64_t columns) const;
  void addLevel(const RawTensor &raw, ScaleLevel level,
                PlanarStorage::Scales stored);

  std::set<std::string> &used;
  Format format = {};
  PlanarStorage::Codes codes;
  std::vector<PlanarStorage::Scales> scales;
  /// The name of the raw tensor behind each part, which also keys `converters`.
  std::vector<std::string> partNames;
  std::map<std::string, ConvertedStorage::Converter> converters;
};

/// As in "'x' is U8 [136, 80]".
std::string quote(const RawTensor &raw);
bool isWideFloat(const RawTensor &raw);
bool isAllZeros(const RawTensor &raw);
/// The values of a small tensor, whose elements must take whole bytes.
std::vector<double> readNumbers(const RawTensor &raw);

/// The same bytes, as they are described once they have been converted.
RawTensor describeAs(RawTensor raw, ElementType type,
                     std::vector<int64_t> shape);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_WEIGHTBUILDER_H
