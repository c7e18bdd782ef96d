//===- SLStructureOps.cpp - The rules for rearranging scaled values -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;

static constexpr int64_t kAll = ScaleLevel::kAll;

static LogicalResult verifyOperands(Operation *op, bool mayBeDynamic = false) {
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes())) {
    if (cast<ScaledType>(type).getPacked())
      return op->emitOpError(
          "cannot use a value in panels; use the unpacked value here");
    if (!mayBeDynamic && ShapedType::isDynamicShape(getShape(type)))
      return op->emitOpError("needs static shapes");
  }
  return success();
}

static LogicalResult verifyFormat(Operation *op, const Format &expected,
                                  Type result) {
  if (getFormat(result) != expected)
    return op->emitOpError(
               "requantizes nothing; give the result the format #sl.format<")
           << expected.toString() << ">";
  return success();
}

/// Fails if `position` along `dim` is within a block of `format`.
static LogicalResult verifyCut(Operation *op, const Format &format,
                               ArrayRef<int64_t> shape, size_t dim,
                               int64_t position) {
  if (dim + 2 < shape.size() || position == shape[dim])
    return success();
  bool isK = dim + 1 == shape.size();
  for (const ScaleLevel &level : format.levels)
    if (int64_t block = isK ? level.columns : level.rows;
        block != kAll && position % block != 0)
      return op->emitOpError("cuts a block of ")
             << block << " at " << (isK ? "K = " : "row ") << position
             << "; cut at " << position / block * block << " or "
             << scaleloom::roundUp(position, block)
             << ", or use sl.dequantize and sl.quantize";
  return success();
}

LogicalResult ReshapeOp::verify() {
  ScaledType from = getInput().getType(), to = getType();
  if (failed(verifyOperands(*this, /*mayBeDynamic=*/true)) ||
      failed(verifyFormat(*this, from.getFormat(), to)))
    return failure();
  if (from.getColumns() != to.getColumns() ||
      !canReshape(from.getShape(), to.getShape()))
    return emitOpError("must keep K and the number of rows, and keep a dynamic "
                       "dimension whole");
  for (const ScaleLevel &level : from.getFormat().levels) {
    if (from.getRows() == to.getRows() || level.rows == 1 || level.isGlobal())
      continue;
    for (int64_t rows : {from.getRows(), to.getRows()})
      if (level.rows == kAll || rows % level.rows != 0)
        return emitOpError("cuts a block of rows that share a scale at row ")
               << rows << "; keep the rows of each matrix together";
  }
  return success();
}

LogicalResult SliceOp::verify() {
  ArrayRef<int64_t> from = getInput().getType().getShape(),
                    to = getType().getShape();
  const Format &format = getInput().getType().getFormat();
  if (failed(verifyOperands(*this)) ||
      failed(verifyFormat(*this, format, getType())))
    return failure();
  if (getStarts().size() != from.size() || to.size() != from.size())
    return emitOpError("needs a start and a size for each of the ")
           << from.size() << " dimensions";
  for (auto [dim, start] : llvm::enumerate(getStarts())) {
    if (start < 0 || start > from[dim] - to[dim])
      return emitOpError("cannot take ") << to[dim] << " from " << start
                                         << " in a dimension of " << from[dim];
    if (failed(verifyCut(*this, format, from, dim, start)) ||
        failed(verifyCut(*this, format, from, dim, start + to[dim])))
      return failure();
  }
  return success();
}

/// `parts` laid end to end along `axis` make `whole`, and meet between its
/// blocks.
static LogicalResult verifyPartition(Operation *op, ScaledType whole,
                                     TypeRange parts, uint64_t axis) {
  if (failed(verifyOperands(op)))
    return failure();
  SmallVector<int64_t> shape(whole.getShape());
  if (axis >= shape.size())
    return op->emitOpError("needs an axis from 0 to ") << shape.size() - 1;
  int64_t position = 0;
  for (Type part : parts) {
    ArrayRef<int64_t> sizes = getShape(part);
    shape[axis] = sizes.size() == shape.size() ? sizes[axis] : 0;
    if (sizes != ArrayRef(shape))
      return op->emitOpError(
                 "needs parts that differ from the whole only along axis ")
             << axis;
    if (failed(
            verifyCut(op, whole.getFormat(), whole.getShape(), axis, position)))
      return failure();
    position += shape[axis];
  }
  if (position != whole.getShape()[axis])
    return op->emitOpError("needs parts that add up to ")
           << whole.getShape()[axis] << ", not " << position;
  return success();
}

LogicalResult SplitOp::verify() {
  for (Type part : getParts().getTypes())
    if (failed(verifyFormat(*this, getInput().getType().getFormat(), part)))
      return failure();
  return verifyPartition(*this, getInput().getType(), getParts().getTypes(),
                         getAxis());
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs an input");
  if (failed(
          verifyPartition(*this, getType(), getInputs().getTypes(), getAxis())))
    return failure();

  // The coarsest blocks that hold every input's scales. `*` is 0, as gcd wants
  // it.
  const int64_t fromEnd = std::ssize(getType().getShape()) - int64_t(getAxis());
  Format format = getFormat(getInputs().front().getType());
  for (Type type : getInputs().getTypes()) {
    Format own = getFormat(type);
    for (auto [level, other] : llvm::zip(format.levels, own.levels)) {
      level.rows = std::gcd(level.rows, other.rows);
      level.columns = std::gcd(level.columns, other.columns);
      if (fromEnd == 1)
        level.columns = std::gcd(level.columns, getShape(type).back());
      else if (level.isGlobal() || (fromEnd == 2 && level.rows == kAll))
        level.rows = 1;
      other.rows = level.rows;
      other.columns = level.columns;
    }
    if (own != format)
      return emitOpError("cannot join ")
             << getFormat(getInputs().front().getType()).toString() << " and "
             << getFormat(type).toString()
             << ", as it requantizes nothing; keep them apart";
  }
  return verifyFormat(*this, format, getType());
}

LogicalResult PadOp::verify() {
  ScaledType from = getInput().getType(), to = getType();
  const Format &format = from.getFormat();
  if (failed(verifyOperands(*this)) || failed(verifyFormat(*this, format, to)))
    return failure();
  if (from.getShape().drop_back() != to.getShape().drop_back() ||
      to.getColumns() < from.getColumns())
    return emitOpError("can only lengthen K, the last dimension");
  if (format.hasOffset() &&
      llvm::none_of(format.levels, [](const ScaleLevel &level) {
        return level.isOffset && level.variesAlongK() &&
               level.type != ElementType::E8M0;
      }))
    return emitOpError("cannot make zeros under an offset that spans K; pad "
                       "the other operand with zeros, "
                       "and join any block with sl.concat");
  return success();
}

LogicalResult GatherOp::verify() {
  ScaledType table = getTable().getType();
  if (table.getShape().size() != 2 ||
      ShapedType::isDynamicShape(table.getShape()) || getType().getPacked())
    return emitOpError("needs a static table of rank 2, and an unpacked "
                       "result; use sl.reshape on a batch");
  SmallVector<int64_t> shape(getIndices().getType().getShape());
  shape.push_back(table.getColumns());
  if (getType().getShape() != ArrayRef(shape))
    return emitOpError("needs a result of the indices' shape, and then K");
  return verifyFormat(*this, table.getFormat().perRow(), getType());
}

LogicalResult ConvOp::verify() {
  ArrayRef<int64_t> input = getInput().getType().getShape(),
                    kernel = getShape(getKernel().getType());
  const size_t rank = getWindow().size();
  auto isValid = [&](ArrayRef<int64_t> values, int64_t least) {
    return values.size() == rank && llvm::all_of(values, [&](int64_t value) {
             return value >= least && value <= 1 << 20;
           });
  };
  if (rank < 1 || rank > 3 || input.size() != rank + 2 ||
      !isValid(getWindow(), 1) || !isValid(getStrides(), 1) ||
      !isValid(getDilations(), 1) || !isValid(getLow(), 0) ||
      !isValid(getHigh(), 0))
    return emitOpError("needs 1 to 3 spatial dimensions, each with a positive "
                       "window, stride and "
                       "dilation, and padding that is not negative");
  auto scaled = dyn_cast<ScaledType>(getKernel().getType());
  if (ShapedType::isDynamicShape(input) || ShapedType::isDynamicShape(kernel) ||
      kernel.size() != 2 ||
      (scaled ? scaled.getPacked()
              : !isa<Float16Type, BFloat16Type, Float32Type>(
                    cast<ShapedType>(getKernel().getType()).getElementType())))
    return emitOpError("needs static shapes, and a kernel [outputs, K] that is "
                       "unpacked, or of f16, bf16 or f32");
  auto groups = int64_t(getGroups());
  int64_t channels = input[getChannelDim()];
  if (groups < 1 || channels % groups != 0 || kernel[0] % groups != 0)
    return emitOpError("needs 'groups' to divide its ")
           << channels << " channels and " << kernel[0] << " outputs";
  int64_t taps = llvm::product_of(getWindow());
  if (kernel[1] % taps != 0 || kernel[1] / taps != channels / groups)
    return emitOpError("needs a kernel whose K is the window's ")
           << taps << " times a group's " << channels / groups
           << " channels, not " << kernel[1];
  for (const ScaleLevel &level : getFormat(getKernel().getType()).levels)
    if (groups > 1 && !level.isGlobal() &&
        (level.rows == kAll || kernel[0] / groups % level.rows != 0))
      return emitOpError("cuts a block of rows that share a scale at row ")
             << kernel[0] / groups;

  SmallVector<int64_t> shape(input);
  shape[getChannelDim()] = kernel[0];
  for (size_t index = 0; index < rank; ++index) {
    int64_t &size = shape[getSpatialDim(index)];
    int64_t room = size + getLow()[index] + getHigh()[index] -
                   (getWindow()[index] - 1) * getDilations()[index];
    if (room < 1)
      return emitOpError("has a window that is larger than its padded input");
    size = scaleloom::divideCeil(room, getStrides()[index]);
  }
  if (getType().getShape() != ArrayRef(shape))
    return emitOpError("needs the result type ") << getType().clone(shape);
  return success();
}
