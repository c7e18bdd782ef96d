//===- RowMatcher.cpp - Loops that work along rows ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A norm is not matched by its spelling. The loops in front of a value are
// inlined into functions of scalars, for as long as each of their inputs is
// read by element, by row or by column.
//
//===----------------------------------------------------------------------===//

#include "RowMatcher.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Dialect/SL/Utils/Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;
using kernel::PrologueOp;
using kernel::RowWork;

/// The launch of `kernel` that gives `value`, or null. A launch that already
/// has a grid is final, and is left alone.
static LaunchOp getOpenLaunch(Value value, StringRef kernel) {
  auto launch = value.getDefiningOp<LaunchOp>();
  return launch && launch.getKernel() == kernel && !launch.getGrid() ? launch
                                                                     : nullptr;
}

/// Whether `view` has all of its input's elements, as the same type and with
/// the same extent.
static bool isReshape(kernel::ViewOp view) {
  const RankedTensorType from = view.getInput().getType(), to = view.getType();
  return from.getElementType() == to.getElementType() &&
         !view->hasAttr(SLDialect::kExtentsAttr) &&
         (!to.hasStaticShape() || from.getNumElements() == to.getNumElements());
}

static Value skipReshapes(Value value) {
  for (kernel::ViewOp view;
       (view = value.getDefiningOp<kernel::ViewOp>()) && isReshape(view);)
    value = view.getInput();
  return value;
}

/// The `linalg` op that computes `tensor`, in a call or at load. Otherwise
/// null.
static linalg::LinalgOp findRoot(Value tensor) {
  if (auto atLoad = tensor.getDefiningOp<AtLoadOp>())
    tensor = atLoad.getBody().front().getTerminator()->getOperand(
        cast<OpResult>(tensor).getResultNumber());
  Operation *step = tensor.getDefiningOp();
  func::FuncOp body =
      isa_and_nonnull<LaunchOp, kernel::CpuLoopOp>(step)
          ? kernel::lookupFunction(
                step, step->getAttrOfType<FlatSymbolRefAttr>("body"))
          : nullptr;
  return body ? dyn_cast<linalg::LinalgOp>(kernel::getLoopRoot(body)) : nullptr;
}

namespace {

/// How a loop reads an input. Rows run along its last dimension.
enum class Reading : uint8_t { ByElement, ByRow, ByColumn, Other };

/// A launch of a `linalg` op that reads tensors only as its operands.
struct LaunchedLoop {
  static std::optional<LaunchedLoop> match(Value tensor) {
    LaunchOp launch = getOpenLaunch(skipReshapes(tensor), "loop");
    linalg::LinalgOp root = launch ? findRoot(launch.getResult(0)) : nullptr;
    // A prologue has one extent, that of its rows.
    if (!root || root.hasIndexSemantics() ||
        kernel::getPassedSizes(root->getParentOp()).size() > 1 ||
        llvm::count_if(root.getStaticLoopRanges(), ShapedType::isDynamic) > 1)
      return std::nullopt;
    return LaunchedLoop{launch, root};
  }

  /// What the launch passes for an operand of the root.
  Value getInput(OpOperand &operand) {
    auto argument = dyn_cast<BlockArgument>(operand.get());
    return argument ? launch.getInputs()[argument.getArgNumber()] : nullptr;
  }

  /// Dimensions of size 1 do not count.
  Reading getReading(OpOperand &operand) {
    const SmallVector<int64_t> sizes = root.getStaticLoopRanges();
    SmallVector<int64_t> read;
    for (AffineExpr index : root.getMatchingIndexingMap(&operand).getResults())
      if (auto dim = dyn_cast<AffineDimExpr>(index);
          dim && sizes[dim.getPosition()] != 1)
        read.push_back(dim.getPosition());
    const auto all =
        llvm::filter_to_vector(llvm::seq(std::ssize(sizes)),
                               [&](int64_t dim) { return sizes[dim] != 1; });
    if (read == all)
      return Reading::ByElement;
    if (all.empty() || sizes.back() == 1)
      return Reading::Other;
    return ArrayRef(read) == ArrayRef(all).drop_back()   ? Reading::ByRow
           : ArrayRef(read) == ArrayRef(all).take_back() ? Reading::ByColumn
                                                         : Reading::Other;
  }

  bool isPointwise() {
    OpOperand *result = root.getDpsInitOperand(0);
    return root.getNumReductionLoops() == 0 &&
           !root.payloadUsesValueFromOperand(result) &&
           getReading(*result) == Reading::ByElement;
  }

  /// Every block of a dot repeats its prologue, so the work on each element
  /// must be light.
  bool isCheap() {
    constexpr size_t maxOps = 12;
    Block &body = *root.getBlock();
    return body.getOperations().size() <= maxOps &&
           llvm::all_of(body.without_terminator(), [](Operation &op) {
             return isa<arith::ArithDialect>(op.getDialect()) &&
                    !isa<arith::RemFOp>(op);
           });
  }

  bool hasRowsOf(int64_t columns) {
    return root.getNumLoops() > 0 &&
           root.getStaticLoopRanges().back() == columns;
  }

  LaunchOp launch;
  linalg::LinalgOp root;
};

/// A function of scalars that grows as loops are inlined into it.
class ScalarFunction {
public:
  /// Gives the scalar of an input, or null.
  using Reader = function_ref<Value(Value, Reading)>;

  explicit ScalarFunction(Location location)
      : function(func::FuncOp::create(
            location, "", FunctionType::get(location.getContext(), {}, {}))),
        builder(OpBuilder::atBlockEnd(function->addEntryBlock())) {}

  /// The argument for the elements of `tensor`. Null if it cannot be one.
  Value getArgument(Value tensor) {
    const Type element = getElementTypeOrSelf(tensor);
    if (!PrologueOp::takesElement(element))
      return nullptr;
    Value &argument = arguments[tensor];
    if (!argument)
      argument = function->front().addArgument(element, tensor.getLoc());
    return argument;
  }

  /// Copies what `loop` computes for `scalar`, a value of its body. Null if it
  /// cannot.
  Value copy(LaunchedLoop &loop, Value scalar, Reader read) {
    IRMapping mapping;
    // A row's factor comes first, as its sum says which input is the source.
    for (const bool wantsRows : {true, false})
      for (OpOperand *operand : loop.root.getDpsInputOperands()) {
        const Reading reading = loop.getReading(*operand);
        if (!loop.root.payloadUsesValueFromOperand(operand) ||
            (reading == Reading::ByRow) != wantsRows)
          continue;
        Value input = loop.getInput(*operand);
        Value element = !input             ? copyOps(operand->get(), mapping)
                        : findSplat(input) ? createConstant(findSplat(input))
                                           : read(skipReshapes(input), reading);
        if (!element)
          return nullptr;
        mapping.map(loop.root.getMatchingBlockArgument(operand), element);
      }
    return copyOps(scalar, mapping);
  }
  Value copy(LaunchedLoop &loop, Reader read) {
    return copy(loop, loop.root.getBlock()->getTerminator()->getOperand(0),
                read);
  }

  /// Its arguments become those for `tensors`, in that order. Null if `result`
  /// is, or cannot be returned.
  OwningOpRef<func::FuncOp> finish(Value result, ArrayRef<Value> tensors) {
    if (!result || !PrologueOp::takesElement(result.getType()))
      return nullptr;
    const Type type = result.getType();
    func::ReturnOp::create(builder, function->getLoc(), result);
    Block &body = function->front();
    const unsigned unordered = body.getNumArguments();
    for (Value tensor : tensors) {
      Value argument =
          body.addArgument(getElementTypeOrSelf(tensor), tensor.getLoc());
      if (Value earlier = arguments.lookup(tensor))
        earlier.replaceAllUsesWith(argument);
    }
    body.eraseArguments(0, unordered);
    function->setType(builder.getFunctionType(body.getArgumentTypes(), type));
    return std::move(function);
  }

  /// The one value of a constant, or of a loop that fills. Otherwise null.
  static TypedAttr findSplat(Value tensor) {
    if (DenseElementsAttr dense;
        matchPattern(skipReshapes(tensor), m_Constant(&dense)))
      return dense.isSplat() ? dense.getSplatValue<TypedAttr>() : nullptr;
    linalg::LinalgOp root = findRoot(skipReshapes(tensor));
    TypedAttr scalar;
    if (root && root.getNumReductionLoops() == 0)
      matchPattern(root.getBlock()->getTerminator()->getOperand(0),
                   m_Constant(&scalar));
    return scalar;
  }

private:
  Value createConstant(TypedAttr value) {
    return arith::ConstantOp::create(builder, function->getLoc(), value);
  }

  Value copyOps(Value scalar, IRMapping &mapping) {
    if (Value known = mapping.lookupOrNull(scalar))
      return known;
    Operation *op = scalar.getDefiningOp();
    if (!op || !isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
        !scalar.getType().isIntOrFloat() ||
        !llvm::all_of(op->getOperands(), [&](Value operand) {
          return bool(copyOps(operand, mapping));
        }))
      return nullptr;
    builder.clone(*op, mapping);
    return mapping.lookup(scalar);
  }

  OwningOpRef<func::FuncOp> function;
  OpBuilder builder;
  DenseMap<Value, Value> arguments;
};

/// Fills in the source, the vectors and the functions of a RowWork.
class RowMatcher {
public:
  explicit RowMatcher(RowWork &work)
      : work(work), shape(getShape(work.result.getType())),
        value(work.result.getLoc()) {}

  LogicalResult match(Value tensor) {
    std::optional<LaunchedLoop> loop = LaunchedLoop::match(tensor);
    if (!loop || !canInline(*loop))
      return failure();
    Value scalar = inlineElements(value, *loop);
    if (!work.source)
      return failure();
    SmallVector<Value> tensors = {work.source};
    if (factors)
      tensors.push_back(factors);
    llvm::append_range(tensors, work.vectors);
    work.value = value.finish(scalar, tensors);
    return success(bool(work.value));
  }

private:
  /// The most loops that are inlined, which bounds the work for each element.
  static constexpr int kMaxLoops = 12;

  bool hasOneRow() const {
    return llvm::all_of(shape.drop_back(),
                        [](int64_t size) { return size == 1; });
  }

  /// A loop of one input does not care how the elements form rows.
  bool canInline(LaunchedLoop &loop) const {
    return loop.isPointwise() && loop.isCheap() &&
           (loop.hasRowsOf(shape.back()) ||
            loop.launch.getInputs().size() == 1);
  }

  Value inlineElements(ScalarFunction &function, LaunchedLoop &loop,
                       Value scalar = nullptr) {
    auto read = [&](Value input, Reading reading) -> Value {
      if (reading == Reading::ByElement)
        return readElements(function, input);
      if (&function != &value || !loop.hasRowsOf(shape.back()))
        return nullptr;
      return reading == Reading::ByRow      ? readFactors(input)
             : reading == Reading::ByColumn ? readVector(input)
                                            : nullptr;
    };
    if (++numLoops > kMaxLoops)
      return nullptr;
    return scalar ? function.copy(loop, scalar, read)
                  : function.copy(loop, read);
  }

  /// It looks through a conversion, and through a step of the same norm. A sum
  /// of two tensors, such as a residual's, stays a launch and is the source.
  Value readElements(ScalarFunction &function, Value tensor) {
    std::optional<LaunchedLoop> loop = LaunchedLoop::match(tensor);
    if (loop && canInline(*loop) && isStepOnOneTensor(*loop))
      return inlineElements(function, *loop);
    if (!work.source)
      work.source = tensor;
    if (tensor == work.source)
      return function.getArgument(tensor);
    return &function == &value && hasOneRow() ? readVector(tensor) : nullptr;
  }

  static bool isStepOnOneTensor(LaunchedLoop &loop) {
    SetVector<Value> tensors;
    for (OpOperand *operand : loop.root.getDpsInputOperands()) {
      if (loop.getReading(*operand) == Reading::Other)
        return false;
      if (Value input = loop.getInput(*operand);
          input && loop.getReading(*operand) == Reading::ByElement) {
        if (!PrologueOp::takesElement(getElementTypeOrSelf(input)))
          return false;
        tensors.insert(input);
      }
    }
    return tensors.size() == 1 &&
           (loop.launch.getInputs().size() == 1 || loop.launch->hasOneUse());
  }

  Value readVector(Value tensor) {
    if (!llvm::is_contained(work.vectors, tensor))
      work.vectors.push_back(tensor);
    return work.vectors.size() <= PrologueOp::kMaxVectors &&
                   tensor != work.source
               ? value.getArgument(tensor)
               : nullptr;
  }

  Value readFactors(Value tensor) {
    if (!factors) {
      factors = tensor;
      ScalarFunction factor(tensor.getLoc());
      Value scalar = inlineRows(factor, tensor);
      if (sums)
        work.factor = factor.finish(scalar, sums);
    }
    return tensor == factors && work.factor ? value.getArgument(tensor)
                                            : nullptr;
  }

  /// `tensor` has an element for each row.
  Value inlineRows(ScalarFunction &factor, Value tensor) {
    std::optional<LaunchedLoop> loop = LaunchedLoop::match(tensor);
    if (!loop || ++numLoops > kMaxLoops)
      return nullptr;
    if (loop->isPointwise())
      return factor.copy(*loop, [&](Value input, Reading reading) {
        return reading == Reading::ByElement ? inlineRows(factor, input)
                                             : nullptr;
      });
    if (!sums && succeeded(matchSum(*loop)))
      sums = tensor;
    return tensor == sums ? factor.getArgument(tensor) : nullptr;
  }

  LogicalResult matchSum(LaunchedLoop &loop) {
    linalg::LinalgOp root = loop.root;
    OpOperand &start = *root.getDpsInitOperand(0);
    if (!isFloatSum(root) || root.getNumReductionLoops() != 1 ||
        root.getIteratorTypesArray().back() != utils::IteratorType::reduction ||
        !loop.hasRowsOf(shape.back()) ||
        loop.getReading(start) != Reading::ByRow || !loop.isCheap() ||
        !loop.getInput(start))
      return failure();
    auto zero = dyn_cast_or_null<FloatAttr>(
        ScalarFunction::findSplat(loop.getInput(start)));
    if (!zero || !zero.getType().isF32() || !zero.getValue().isZero())
      return failure();
    Operation *add = findCombiner(root);
    ScalarFunction term(loop.launch.getLoc());
    Value scalar = inlineElements(
        term, loop,
        add->getOperand(add->getOperand(0) == root.getRegionOutputArgs()[0]));
    if (work.source)
      work.term = term.finish(scalar, work.source);
    return success(bool(work.term));
  }

  RowWork &work;
  ArrayRef<int64_t> shape;
  ScalarFunction value;
  /// The tensors that hold each row's sum, and its factor.
  Value sums, factors;
  int numLoops = 0;
};

} // namespace

std::optional<RowWork> RowWork::match(Value value) {
  const ArrayRef<int64_t> shape = getShape(value.getType());
  if (shape.empty() || !PrologueOp::takesColumns(shape.back()))
    return std::nullopt;
  RowWork work = {value};
  LaunchOp quantize = getOpenLaunch(value, "quantize");
  if (!quantize) {
    if (failed(RowMatcher(work).match(value)))
      return std::nullopt;
    return work;
  }

  Value floats = quantize.getInputs().front();
  if (!PrologueOp::takesBlocks(getFormat(value.getType())) ||
      !PrologueOp::takesElement(getElementTypeOrSelf(floats)))
    return std::nullopt;
  if (failed(RowMatcher(work).match(floats)))
    work = {value, floats};
  work.rule =
      StringAttr::get(value.getContext(), Config(quantize).getString("rule"));
  if (quantize.getInputs().size() == 1)
    return work;
  // The second input is a global scale, or else maxima to find one from.
  Value second = quantize.getInputs()[1];
  if (getShape(second.getType()).empty())
    work.global = second;
  else if (LaunchOp maxima = getOpenLaunch(second, "find_maxima");
           !maxima || maxima.getInputs().front() != floats)
    return std::nullopt;
  return work;
}

PrologueOp RowWork::build(Outliner &outliner) && {
  OpBuilder builder(result.getContext());
  builder.setInsertionPointAfterValue(result);
  auto reshape = [&](Value tensor, ArrayRef<int64_t> shape) -> Value {
    const auto type =
        RankedTensorType::get(shape, getElementTypeOrSelf(tensor));
    if (tensor.getType() == type)
      return tensor;
    return ViewOp::create(builder, tensor.getLoc(), type, tensor);
  };
  auto outline = [&](OwningOpRef<func::FuncOp> &function, StringRef prefix) {
    return function ? outliner.add(std::move(function), prefix) : nullptr;
  };
  const ArrayRef<int64_t> shape = getShape(result.getType());
  Value rows = reshape(source, shape);
  for (Value &vector : vectors)
    vector = reshape(vector, shape.take_back());
  const FlatSymbolRefAttr names[] = {outline(term, "term_"),
                                     outline(factor, "factor_"),
                                     outline(value, "value_")};
  return PrologueOp::create(builder, result.getLoc(), result.getType(), rows,
                            vectors, global, names[0], names[1], names[2],
                            rule);
}
