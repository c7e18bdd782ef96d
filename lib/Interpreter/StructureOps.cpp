//===- StructureOps.cpp - Rearranged scaled values, element by element ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ScaleGrid.h"

#include "weights/Load.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

namespace {
/// One element's code, and its scale at each level.
using Element = SmallVector<uint64_t, Format::kMaxLevels + 1>;

class Reader {
public:
  Reader(Value value, const State &state)
      : shape(state.getShape(value)), parts(state.getParts(value)),
        grids(getGrids(value.getType(), shape)) {}

  Element read(ArrayRef<int64_t> index) const {
    int64_t at = flatten(index, shape);
    Element element = {parts[0][at]};
    for (auto [level, grid] : llvm::enumerate(grids))
      element.push_back(
          parts[level + 1][grid.locate(at / shape.back(), index.back())]);
    return element;
  }

  Shape shape;

private:
  const std::vector<Codes> &parts;
  SmallVector<ScaleGrid, 2> grids;
};
} // namespace

/// `getElement` is asked for each index, in row-major order.
static void generate(Value result, State &state,
                     function_ref<Element(Shape)> getElement) {
  Shape shape = state.getShape(result);
  SmallVector<ScaleGrid, 2> grids = getGrids(result.getType(), shape);
  std::vector<Codes> parts(1);
  for (const ScaleGrid &grid : grids)
    parts.emplace_back(grid.getStoredSize());
  forEachIndex(shape, [&](ArrayRef<int64_t> index) {
    Element element = getElement(Shape(index));
    for (auto [level, grid] : llvm::enumerate(grids))
      parts[level + 1][grid.locate(std::ssize(parts[0]) / shape.back(),
                                   index.back())] = element[level + 1];
    parts[0].push_back(element[0]);
  });
  state.setParts(result, std::move(parts));
}

static void slice(const Reader &input, ArrayRef<int64_t> starts, Value result,
                  State &state) {
  generate(result, state, [&](Shape index) {
    for (auto [position, start] : llvm::zip_equal(index, starts))
      position += start;
    return input.read(index);
  });
}

static LogicalResult evaluate(SliceOp op, State &state) {
  slice(Reader(op.getInput(), state), op.getStarts(), op, state);
  return success();
}

static LogicalResult evaluate(SplitOp op, State &state) {
  Shape starts(getShape(op.getInput().getType()).size());
  for (Value part : op.getParts()) {
    slice(Reader(op.getInput(), state), starts, part, state);
    starts[op.getAxis()] += getShape(part.getType())[op.getAxis()];
  }
  return success();
}

static LogicalResult evaluate(ReshapeOp op, State &state) {
  Reader input(op.getInput(), state);
  Shape shape = state.getShape(op);
  generate(op, state, [&](const Shape &index) {
    Shape from(input.shape.size());
    for (int64_t rest = flatten(index, shape), dim = std::ssize(from) - 1;
         dim >= 0; rest /= input.shape[dim--])
      from[dim] = rest % input.shape[dim];
    return input.read(from);
  });
  return success();
}

static LogicalResult evaluate(ConcatOp op, State &state) {
  std::vector<Reader> inputs;
  for (Value input : op.getInputs())
    inputs.emplace_back(input, state);
  generate(op, state, [&](Shape index) {
    const Reader *input = inputs.data();
    for (int64_t &position = index[op.getAxis()];
         position >= input->shape[op.getAxis()]; ++input)
      position -= input->shape[op.getAxis()];
    return input->read(index);
  });
  return success();
}

static LogicalResult evaluate(PadOp op, State &state) {
  Reader input(op.getInput(), state);
  const Format &format = op.getType().getFormat();
  generate(op, state, [&](Shape index) {
    if (index.back() < input.shape.back())
      return input.read(index);
    index.back() = 0;
    Element element = input.read(index);
    element[0] = encode(format.element, format.zero);
    for (auto [at, level] : llvm::enumerate(format.levels))
      if (level.variesAlongK())
        element[at + 1] =
            encode(level.type,
                   level.isOffset && level.type != ElementType::E8M0 ? 0 : 1);
    return element;
  });
  return success();
}

static LogicalResult evaluate(GatherOp op, State &state) {
  Reader table(op.getTable(), state);
  Shape rows, shape = state.getShape(op.getIndices());
  for (uint64_t code : state.get(op.getIndices())) {
    rows.push_back(llvm::SignExtend64(
        code, op.getIndices().getType().getElementTypeBitWidth()));
    if (rows.back() < 0 || rows.back() >= table.shape[0])
      return op.emitError("the ")
             << op.getIndexName() << " " << rows.back()
             << " is outside the range from 0 to " << table.shape[0] - 1;
  }
  generate(op, state, [&](const Shape &index) {
    return table.read(
        {rows[flatten(ArrayRef(index).drop_back(), shape)], index.back()});
  });
  return success();
}

static LogicalResult evaluate(ConvOp op, State &state) {
  std::vector<double> input = getValues(op.getInput(), state),
                      kernel = getValues(op.getKernel(), state);
  const Shape shape = state.getShape(op.getInput()),
              kernelShape = state.getShape(op.getKernel());
  const int64_t channels = shape[op.getChannelDim()] / int64_t(op.getGroups());
  const int64_t outputs = kernelShape[0] / int64_t(op.getGroups());
  Shape steps(op.getWindow());
  steps.insert(op.getChannelsFirst() ? steps.begin() : steps.end(), channels);

  Codes sums;
  forEachIndex(op.getType().getShape(), [&](ArrayRef<int64_t> index) {
    const int64_t output = index[op.getChannelDim()];
    const double *weight = &kernel[output * kernelShape[1]];
    double sum = 0;
    forEachIndex(steps, [&](ArrayRef<int64_t> step) {
      Shape from(index);
      from[op.getChannelDim()] =
          output / outputs * channels + step[op.getChannelDim() - 1];
      bool isInside = true;
      for (size_t at = 0; at < op.getWindow().size(); ++at) {
        size_t dim = op.getSpatialDim(at);
        from[dim] = index[dim] * op.getStrides()[at] +
                    step[dim - 1] * op.getDilations()[at] - op.getLow()[at];
        isInside &= from[dim] >= 0 && from[dim] < shape[dim];
      }
      sum += *weight++ * (isInside ? input[flatten(from, shape)] : 0);
    });
    sums.push_back(encode(ElementType::F32, sum));
  });
  state.set(op, std::move(sums));
  return success();
}

static LogicalResult evaluate(ParameterOp op, State &state) {
  if (!state.checkpoint)
    return op.emitError("'")
           << op.getName() << "' needs a checkpoint; pass --weights";
  const scaleloom::Tensor *tensor = findParameter(*state.checkpoint, op);
  if (!tensor)
    return failure();
  const Format &format = tensor->getFormat();
  const int64_t columns = tensor->getMatrixShape().columns;
  std::optional<scaleloom::Tensor> copy;
  try {
    copy = tensor->clone();
  } catch (const std::exception &error) {
    return op.emitError(error.what());
  }
  scaleloom::RowReader reader(*copy);
  const scaleloom::cpu::ScaledMatrix *row = nullptr;
  int64_t at = 0;
  generate(op, state, [&](const Shape &) {
    int64_t column = at % columns;
    if (column == 0)
      row = &reader.read(at / columns);
    ++at;
    Element element = {scaleloom::loadCode(row->codes, column,
                                           getStorageBytes(format.element))};
    for (auto [index, level] : llvm::enumerate(format.levels))
      element.push_back(scaleloom::loadCode(
          row->scales[index], column / level.getBlockColumns(columns),
          getStorageBytes(level.type)));
    return element;
  });
  return success();
}

LogicalResult interpreter::evaluateStructureOp(Operation *op, State &state) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<ConcatOp, ConvOp, GatherOp, PadOp, ParameterOp, ReshapeOp, SliceOp,
            SplitOp>([&](auto typed) { return evaluate(typed, state); })
      .Default([](Operation *other) {
        return other->emitOpError("is not supported");
      });
}
