//===- LowerStructure.cpp - Rearranging codes and scales alike ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::sl {
#define GEN_PASS_DEF_LOWERSTRUCTURE
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static constexpr int64_t kAll = ScaleLevel::kAll;

namespace {
/// Works on the tensors of values whose scales are row-major.
class Lowering {
public:
  explicit Lowering(Operation *op) : builder(op), location(op->getLoc()) {}

  Value lower(ReshapeOp op) {
    return rebuild(
        op.getInput(), op.getType(),
        [&](Value part, ArrayRef<int64_t> shape, const ScaleLevel &) {
          return createReshape(builder, location, part, shape);
        });
  }

  Value lower(SliceOp op) {
    return slice(op.getInput(), op.getStarts(), op.getType());
  }

  SmallVector<Value> lower(SplitOp op) {
    SmallVector<int64_t> starts(op.getInput().getType().getShape().size());
    return llvm::map_to_vector(op.getParts().getTypes(), [&](Type type) {
      Value part = slice(op.getInput(), starts, cast<ScaledType>(type));
      starts[op.getAxis()] += getShape(type)[op.getAxis()];
      return part;
    });
  }

  Value lower(ConcatOp op) {
    const Format &format = op.getType().getFormat();
    SmallVector<SmallVector<Value>> pieces(format.levels.size() + 1);
    for (Value input : op.getInputs()) {
      auto type = cast<ScaledType>(input.getType());
      auto shapes =
          ScaledType::getUnpacked(op.getContext(), type.getShape(), format)
              .getPartTypes();
      for (auto [index, part] : llvm::enumerate(disassemble(input)))
        pieces[index].push_back(
            index == 0 ? part
                       : refine(part, type.getFormat().levels[index - 1],
                                format.levels[index - 1], shapes[index]));
    }
    return assemble(
        op.getType(),
        llvm::map_to_vector(pieces, [&](ArrayRef<Value> parts) -> Value {
          return tensor::ConcatOp::create(builder, location,
                                          int64_t(op.getAxis()), parts);
        }));
  }

  Value lower(PadOp op) {
    const Format &format = op.getType().getFormat();
    return rebuild(
        op.getInput(), op.getType(),
        [&](Value part, ArrayRef<int64_t> shape, const ScaleLevel &level) {
          double fill = &level == &codes ? format.zero
                        : level.isOffset && level.type != ElementType::E8M0 ? 0
                                                                            : 1;
          return createPad(
              builder, location, part, SmallVector<int64_t>(shape.size()),
              shape,
              getScalarAttr(op.getContext(),
                            &level == &codes ? format.element : level.type,
                            fill));
        });
  }

private:
  SmallVector<Value> disassemble(Value value) {
    auto type = cast<ScaledType>(value.getType());
    value =
        builder.createOrFold<RelayoutOp>(location, type.withLayout({}), value);
    return DisassembleOp::create(builder, location, value).getParts();
  }

  Value assemble(ScaledType type, ValueRange parts) {
    return builder.createOrFold<RelayoutOp>(
        location, type,
        AssembleOp::create(builder, location, type.withLayout({}), parts));
  }

  Value
  rebuild(Value input, ScaledType type,
          function_ref<Value(Value, ArrayRef<int64_t>, const ScaleLevel &)>
              change) {
    SmallVector<Value> parts = disassemble(input);
    for (auto [index, part] :
         llvm::enumerate(type.withLayout({}).getPartTypes()))
      if (part.getRank() > 0)
        parts[index] =
            change(parts[index], part.getShape(),
                   index == 0 ? codes : type.getFormat().levels[index - 1]);
    return assemble(type, parts);
  }

  Value slice(Value input, ArrayRef<int64_t> starts, ScaledType type) {
    return rebuild(
        input, type,
        [&](Value part, ArrayRef<int64_t> shape, const ScaleLevel &level) {
          SmallVector<int64_t> from(starts);
          from.end()[-2] = level.rows == kAll ? 0 : from.end()[-2] / level.rows;
          from.back() = level.columns == kAll ? 0 : from.back() / level.columns;
          return createSlice(builder, location, part, from, shape);
        });
  }

  /// Repeats scales, to make their blocks smaller.
  Value refine(Value scales, const ScaleLevel &from, const ScaleLevel &to,
               RankedTensorType type) {
    if (from == to)
      return scales;
    return createGenerated(
        builder, location, type, [&](IndexBuilder &at, ValueRange position) {
          SmallVector<Value> index(position);
          index.end()[-2] = from.rows == kAll ? at.get(0)
                                              : at.divide(index.end()[-2],
                                                          from.rows / to.rows);
          index.back() =
              from.columns == kAll
                  ? at.get(0)
                  : at.divide(index.back(), from.columns / to.columns);
          return at.extract(scales,
                            from.isGlobal() ? ValueRange() : ValueRange(index));
        });
  }

  /// The codes, as a level with a block for each element.
  const ScaleLevel codes = {ElementType::U8, 1, 1};
  OpBuilder builder;
  Location location;
};

struct LowerStructurePass : sl::impl::LowerStructureBase<LowerStructurePass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case<ReshapeOp, SliceOp, SplitOp, ConcatOp, PadOp>([](auto typed) {
            typed->replaceAllUsesWith(
                SmallVector<Value>{Lowering(typed).lower(typed)});
            typed.erase();
          });
    });
  }
};
} // namespace
