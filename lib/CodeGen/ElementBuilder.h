//===- ElementBuilder.h - Code for one element of a result ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Builds the scalar code that computes one element of a loop's result, or of a
// dot's epilogue. The caller decides which elements to compute: a CPU thread's
// tile (TileFunctions.cpp), or a GPU thread's element (DeviceFunction.cpp).
//
// This is not `convert-linalg-to-loops`, for these reasons:
//
// - That pass, like `linalgOpToLoops` and `generateScalarImplementation`, needs
//   memrefs, and stores each result. Here the buffers are bare pointers, and
//   the element is a value, which a hand-written GPU kernel takes and stores
//   itself.
// - It loads and stores the accumulator at each step of a reduction, in order.
//   Here a long float sum is formed in blocks, for accuracy, and the lanes of a
//   warp may share a reduction.
// - A GPU packs 6-bit elements densely, across bytes. MLIR's emulation of
//   narrow memrefs needs an element's width to divide that of a load.
// - Slices, pads, concatenations, scatters and epilogues are not `linalg` ops.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_ELEMENTBUILDER_H
#define SCALELOOM_LIB_CODEGEN_ELEMENTBUILDER_H

#include "scaleloom/Dialect/Kernel/Utils/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::sl {

/// The location to report errors in `function` at.
Location getLocation(const kernel::ElementFunction &function);

/// Generated code takes a table of pointer-sized slots: one for each input, one
/// for the result, and one for the value of each named extent that it uses.
inline size_t countSlots(const kernel::ElementFunction &function) {
  return function.inputs.size() + 1 +
         kernel::getPassedSizes(function.function).size();
}

/// Loads the first `count` pointers of the array that `table` points to.
SmallVector<Value> loadSlots(OpBuilder &builder, Value table, size_t count);

/// Writes a loop's body, or a dot's epilogue, in scf, arith and math.
class ElementBuilder {
public:
  using Index = SmallVector<Value>;

  /// `buffers` are the slots; see `countSlots`. `extent` is the size of every
  /// `?` in a function that does not name its extents.
  ElementBuilder(const kernel::ElementFunction &function, OpBuilder &builder,
                 ValueRange buffers, Value extent);
  virtual ~ElementBuilder() = default;

  /// Turns a row number into an index of the result. The last dimension is left
  /// null, for the caller to set.
  Index splitRow(Value row);
  /// Turns a row-major position into an index of the result.
  Index splitPosition(Value position);

  /// The result's element at `index`, or null after an error. For an epilogue,
  /// `sum` is the dot's sum there.
  Value compute(ValueRange index, Value sum);

  /// A scatter has no code for one element, only for a rectangle of them.
  bool isScatter() const { return isa_and_nonnull<ScatterOp>(op); }
  struct Range {
    Value begin, end;
  };
  LogicalResult buildScatter(Value output, Range rows, Range columns);

  template <typename Op, typename... Args> Value make(Args... args) {
    return Op::create(builder, location, args...);
  }
  /// An i64 constant, or the function's one extent for a `?`.
  Value getSize(int64_t size) {
    return ShapedType::isDynamic(size) ? extent
                                       : make<arith::ConstantIntOp>(size, 64);
  }
  /// The size of each dimension of a tensor in the function, as i64 values.
  Index getSizes(Value tensor);
  Index getResultSizes();
  Value multiplyAdd(Value a, Value b, Value c) {
    auto noWrap = arith::IntegerOverflowFlags::nsw;
    return make<arith::AddIOp>(make<arith::MulIOp>(a, b, noWrap), c, noWrap);
  }

  Type getBitsType(Type type) {
    return builder.getIntegerType(type.getIntOrFloatBitWidth());
  }
  Value bitcast(Value value, Type type) {
    return value.getType() == type ? value
                                   : make<arith::BitcastOp>(type, value);
  }

  /// The row-major position of `index` in a tensor of `sizes`.
  Value getPosition(ValueRange sizes, ValueRange index);
  virtual Value load(Value pointer, Type element, Value position);
  void store(Value value, Value pointer, Value position);

protected:
  /// Combines `start` with `step(partial, i)` for each index `i` of a loop of
  /// the root.
  using Step = function_ref<Value(Value, Value)>;
  virtual Value buildReduction(unsigned loop, Value start, Step step) {
    return buildSteps(loop, getSize(0), 1, start, step);
  }
  /// The same for every `stride`th index from `first` on.
  Value buildSteps(unsigned loop, Value first, int64_t stride, Value start,
                   Step step);

  const kernel::ElementFunction &function;
  /// The root of a loop. Null for an epilogue.
  Operation *op;
  Location location;
  OpBuilder &builder;

private:
  Value getExtentValue(const Extent &size);
  Index getSizes(ArrayRef<int64_t> shape) {
    return llvm::map_to_vector(shape,
                               [&](int64_t size) { return getSize(size); });
  }
  Index split(Value position, ValueRange sizes);

  Value buildLoop(Value begin, Value end, int64_t stride, Value start,
                  Step step);
  /// `strides` are those of the nested loops, from the outside in.
  Value buildBlockedSum(Value begin, Value end, ArrayRef<int64_t> strides,
                        Value start, Step step);

  Type getMemoryType(Type element);
  Value getAddress(Value pointer, Type element, Value position);
  Value loadAt(Value tensor, ValueRange index) {
    return load(buffers[cast<BlockArgument>(tensor).getArgNumber()],
                getElementTypeOrSelf(tensor),
                getPosition(getSizes(tensor), index));
  }
  /// Whether `size` can be 0 in a call in which the loop computes an element.
  bool mayBeZero(const Extent &size);
  /// For a clamped index. A tensor that is empty in this call has no element to
  /// clamp to, and may have no address, so it gives 0 as in the interpreter.
  Value loadUnlessEmpty(Value tensor, ValueRange index);
  /// Gives `otherwise` if `index` is outside the tensor. It then reads element
  /// 0 instead, so that the code needs no branch.
  Value loadIfInside(Value tensor, ValueRange index, Value otherwise);

  Value getScalar(Value value, IRMapping &mapping, ValueRange loops);
  Value cloneBody(Block &body, IRMapping &mapping, ValueRange loops = {});
  Value computeEpilogue(ValueRange index, Value sum);
  Value compute(linalg::LinalgOp linalgOp, ValueRange index);
  Value reduce(linalg::LinalgOp linalgOp, Index loops, Value partial);
  Value compute(tensor::ExtractSliceOp slice, ValueRange index);
  Value compute(tensor::PadOp pad, ValueRange index);
  Value compute(tensor::ConcatOp concat, ValueRange index);

  LogicalResult checkSupported();

  Value extent;
  SmallVector<Value> buffers;
  /// Empty unless the function names its extents.
  Extents passed;
  Operation *unsupported = nullptr;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_ELEMENTBUILDER_H
