//===- Extents.cpp - Which size each `?` is -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;

static func::FuncOp getEnclosingFunction(Operation *op) {
  return isa<func::FuncOp>(op) ? cast<func::FuncOp>(op)
                               : op->getParentOfType<func::FuncOp>();
}

bool sl::namesExtents(Operation *op) {
  const func::FuncOp function = getEnclosingFunction(op);
  return function && function->hasAttr(SLDialect::kBoundsAttr);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Extents sl::mixExtents(ArrayRef<int64_t> shape, ArrayRef<Extent> dynamic) {
  Extents mixed;
  for (int64_t size : shape)
    mixed.push_back(ShapedType::isDynamic(size) ? dynamic.consume_front()
                                                : size);
  return mixed;
}

static bool isDynamicSize(const Extent &extent) {
  return extent.getConstant().value_or(kUnknownExtent) == kUnknownExtent;
}

Extents sl::getDynamicExtents(ArrayRef<Extent> shape) {
  return llvm::filter_to_vector<4>(shape, isDynamicSize);
}

SmallVector<int64_t> sl::getStaticShape(ArrayRef<Extent> shape) {
  return llvm::map_to_vector(shape, [](const Extent &extent) {
    return isDynamicSize(extent) ? ShapedType::kDynamic : *extent.getConstant();
  });
}

Extent sl::getProduct(ArrayRef<Extent> extents) {
  Extent product = 1;
  for (const Extent &extent : extents) {
    if (extent == kUnknownExtent)
      return extent;
    product = product * extent;
  }
  return product;
}

//===----------------------------------------------------------------------===//
// The extents of a value
//===----------------------------------------------------------------------===//

/// The value of `values` that is as far from their end as `number` is from
/// `count`. Loops and branches list what they carry last.
static Value alignAtEnd(ValueRange values, size_t number, size_t count) {
  return count - number <= values.size()
             ? values[values.size() - (count - number)]
             : Value();
}

/// What a loop or a branch passes on as `value`. Otherwise null.
static Value getCarriedSource(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Block *block = argument.getOwner();
    if (auto loop = dyn_cast<scf::WhileOp>(block->getParentOp());
        loop && block == loop.getAfterBody())
      return loop.getResult(argument.getArgNumber());
    return alignAtEnd(block->getParentOp()->getOperands(),
                      argument.getArgNumber(), block->getNumArguments());
  }
  Operation *op = value.getDefiningOp();
  if (op->getNumRegions() == 0 || op->getRegion(0).empty() ||
      !op->getRegion(0).front().mightHaveTerminator())
    return {};
  const Value yielded =
      alignAtEnd(op->getRegion(0).front().getTerminator()->getOperands(),
                 cast<OpResult>(value).getResultNumber(), op->getNumResults());
  return yielded && yielded.getType() == value.getType() ? yielded : Value();
}

static Extents evaluateSizes(ValueRange sizes) {
  return llvm::map_to_vector<4>(sizes, [](Value size) {
    return evaluateSize(size).value_or(kUnknownExtent);
  });
}

static Extents getCollapsedExtents(tensor::CollapseShapeOp collapse) {
  const Extents source = getExtents(collapse.getSrc());
  Extents collapsed;
  for (auto [size, group] : llvm::zip_equal(collapse.getType().getShape(),
                                            collapse.getReassociationIndices()))
    if (ShapedType::isDynamic(size))
      collapsed.push_back(
          getProduct(ArrayRef(source).slice(group.front(), group.size())));
  return collapsed;
}

/// May give the wrong number of them, for an op that it does not understand.
static Extents inferDynamicExtents(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto function =
            dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()))
      return parseExtents(function.getArgAttr(argument.getArgNumber(),
                                              SLDialect::kExtentsAttr));
  Operation *op = value.getDefiningOp();
  if (op && op->hasAttr(SLDialect::kExtentsAttr))
    return parseExtents(op->getAttr(SLDialect::kExtentsAttr));
  if (const Value carried = getCarriedSource(value))
    return getDynamicExtents(carried);
  if (!op)
    return {};
  if (auto empty = dyn_cast<tensor::EmptyOp>(op))
    return evaluateSizes(empty.getDynamicSizes());
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return evaluateSizes(expand.getOutputShape());
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    return getCollapsedExtents(collapse);
  if (auto updater = dyn_cast<DestinationStyleOpInterface>(op))
    return getDynamicExtents(
        updater.getTiedOpOperand(cast<OpResult>(value))->get());
  for (Value operand : op->getOperands())
    if (Extents extents = getDynamicExtents(operand); !extents.empty())
      return extents;
  return {};
}

Extents sl::getDynamicExtents(Value value) {
  if (!isa<RankedTensorType, ScaledType>(value.getType())) {
    Operation *view = value.getDefiningOp();
    return view && !value.getType().isIntOrIndexOrFloat()
               ? parseExtents(view->getAttr("extents"))
               : Extents();
  }
  const size_t count =
      llvm::count_if(getShape(value.getType()), ShapedType::isDynamic);
  if (count == 0)
    return {};
  // A plan has no function, and its buffers state their extents or have none.
  Operation *parent = value.getParentBlock()->getParentOp();
  const bool isInFunction = bool(getEnclosingFunction(parent));
  Extents extents;
  if (!isInFunction || namesExtents(parent))
    extents = inferDynamicExtents(value);
  if (extents.size() != count)
    extents.assign(count, namesExtents(parent)
                              ? Extent(kUnknownExtent)
                              : Extent::get(kOnlyExtent.str()));
  return extents;
}

Extents sl::getExtents(Value value) {
  return mixExtents(getShape(value.getType()), getDynamicExtents(value));
}

Extent sl::getExtent(Value value, int64_t dim) {
  return getExtents(value)[dim];
}

Extents sl::getDistinctExtents(Operation *op) {
  Extents distinct;
  for (Value value : llvm::concat<Value>(op->getResults(), op->getOperands()))
    for (const Extent &extent : getDynamicExtents(value))
      if (!llvm::is_contained(distinct, extent))
        distinct.push_back(extent);
  return distinct;
}

//===----------------------------------------------------------------------===//
// Sizes as indices
//===----------------------------------------------------------------------===//

static std::optional<Extent> evaluateBinary(Operation *op, const Extent &a,
                                            const Extent &b) {
  using Function = Extent::Function;
  // Only then does rounding towards zero round down.
  const bool roundsDown =
      b.getRange().min >= 1 && (a.getRange().min >= 0 || a.divideExactly(b));
  if (isa<arith::AddIOp>(op))
    return a + b;
  if (isa<arith::SubIOp>(op))
    return a - b;
  if (isa<arith::MulIOp>(op))
    return a * b;
  if (isa<arith::MinSIOp>(op))
    return Extent::apply(Function::Min, a, b);
  if (isa<arith::MaxSIOp>(op))
    return Extent::apply(Function::Max, a, b);
  if (isa<arith::FloorDivSIOp>(op) ||
      (roundsDown && isa<arith::DivSIOp, arith::DivUIOp>(op)))
    return Extent::apply(Function::FloorDiv, a, b);
  if (roundsDown && isa<arith::RemSIOp, arith::RemUIOp>(op))
    return Extent::apply(Function::Mod, a, b);
  return std::nullopt;
}

std::optional<Extent> sl::evaluateSize(Value index) {
  Operation *op = index.getDefiningOp();
  if (!op || !index.getType().isIndex())
    return std::nullopt;
  if (const std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  if (const Extents stated = parseExtents(op->getAttr(SLDialect::kExtentsAttr));
      stated.size() == 1)
    return stated.front();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    const std::optional<int64_t> number = dim.getConstantIndex();
    const Extents shape = getExtents(dim.getSource());
    if (!number || size_t(*number) >= shape.size() ||
        shape[*number] == kUnknownExtent)
      return std::nullopt;
    return shape[*number];
  }
  std::optional<Extent> a, b;
  if (op->getNumOperands() != 2 || !(a = evaluateSize(op->getOperand(0))) ||
      !(b = evaluateSize(op->getOperand(1))))
    return std::nullopt;
  return evaluateBinary(op, *a, *b);
}

namespace {
/// For `Extent::fold`.
struct SizeBuilder {
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(builder, location, value);
  }

  Value name(const std::string &wanted) {
    for (Value argument : function.getArguments()) {
      if (!isa<RankedTensorType>(argument.getType()))
        continue;
      for (auto [dim, extent] : llvm::enumerate(getExtents(argument)))
        if (const std::optional<Extent::Line> line = extent.getLine();
            line && line->name == wanted)
          return make<arith::DivSIOp>(
              add(tensor::DimOp::create(builder, location, argument,
                                        int64_t(dim)),
                  constant(-line->offset)),
              constant(line->factor));
    }
    return constant(kUnknownExtent);
  }

  Value add(Value a, Value b) { return make<arith::AddIOp>(a, b); }
  Value multiply(Value a, Value b) { return make<arith::MulIOp>(a, b); }

  Value apply(Extent::Function kind, Value a, Value b) {
    if (kind == Extent::Function::Min)
      return make<arith::MinSIOp>(a, b);
    if (kind == Extent::Function::Max)
      return make<arith::MaxSIOp>(a, b);
    const bool isNatural =
        evaluateSize(a).value_or(kUnknownExtent).getRange().min >= 0;
    if (kind == Extent::Function::FloorDiv)
      return isNatural ? make<arith::DivSIOp>(a, b)
                       : make<arith::FloorDivSIOp>(a, b);
    return isNatural ? make<arith::RemSIOp>(a, b)
                     : make<arith::SubIOp>(
                           a, multiply(make<arith::FloorDivSIOp>(a, b), b));
  }

  template <typename Op> Value make(Value a, Value b) {
    return builder.createOrFold<Op>(location, a, b);
  }

  func::FuncOp function;
  OpBuilder builder;
  Location location;
};
} // namespace

Value sl::createSize(OpBuilder &builder, Location location,
                     const Extent &extent) {
  func::FuncOp function =
      getEnclosingFunction(builder.getInsertionBlock()->getParentOp());
  Block &entry = function.front();
  SizeBuilder sizes = {function, OpBuilder::atBlockBegin(&entry), location};
  const Block::iterator end = entry.begin();
  const Value size = extent.fold(sizes);
  // Folding has left the constants 0 and 1 behind.
  for (Operation *op = end == entry.begin() ? nullptr : &*std::prev(end); op;)
    if (Operation *last = std::exchange(op, op->getPrevNode());
        last->use_empty() && last != size.getDefiningOp())
      last->erase();
  return size;
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

ArrayAttr sl::getExtentsAttr(MLIRContext *context, ArrayRef<Extent> extents) {
  return ArrayAttr::get(
      context, llvm::map_to_vector(extents, [&](const Extent &extent) {
        return Attribute(StringAttr::get(context, extent.toString()));
      }));
}

Extents sl::parseExtents(Attribute attribute) {
  Extents extents;
  if (auto list = dyn_cast_or_null<ArrayAttr>(attribute))
    for (Attribute item : list) {
      auto text = dyn_cast<StringAttr>(item);
      extents.push_back(
          Extent::parse(text ? text.getValue() : "").value_or(kUnknownExtent));
    }
  return extents;
}

void sl::stateExtents(Operation *op, Value like) {
  if (!namesExtents(like.getParentBlock()->getParentOp()))
    return;
  if (const Extents extents = getDynamicExtents(like); !extents.empty())
    op->setAttr(SLDialect::kExtentsAttr,
                getExtentsAttr(op->getContext(), extents));
}

scaleloom::ExtentValues sl::getStatedBounds(Operation *op) {
  scaleloom::ExtentValues bounds;
  const func::FuncOp function = getEnclosingFunction(op);
  if (!function)
    return bounds;
  if (auto named =
          function->getAttrOfType<DictionaryAttr>(SLDialect::kBoundsAttr))
    for (NamedAttribute bound : named)
      bounds[bound.getName().str()] =
          cast<IntegerAttr>(bound.getValue()).getValue().getSExtValue();
  else if (auto only =
               function->getAttrOfType<IntegerAttr>(SLDialect::kMaxMAttr))
    bounds[kOnlyExtent.str()] = only.getValue().getSExtValue();
  return bounds;
}

int64_t sl::getBound(Operation *op, const Extent &extent) {
  return std::max<int64_t>(extent.getRange(getStatedBounds(op)).max, 1);
}

SmallVector<int64_t> sl::getLargestShape(Value value) {
  Operation *parent = value.getParentBlock()->getParentOp();
  return llvm::map_to_vector(getExtents(value), [&](const Extent &extent) {
    return isDynamicSize(extent) ? getBound(parent, extent)
                                 : *extent.getConstant();
  });
}

scaleloom::NamedExtents sl::getNamedExtents(func::FuncOp function) {
  scaleloom::NamedExtents named;
  if (!namesExtents(function))
    return named;
  const scaleloom::ExtentValues stated = getStatedBounds(function);
  auto list = [](ValueRange values) {
    std::vector<std::vector<Extent>> lists;
    for (Value value : values)
      llvm::append_range(lists.emplace_back(), getDynamicExtents(value));
    return lists;
  };
  named.arguments = list(function.getArguments());
  named.results = list(function.front().getTerminator()->getOperands());
  for (const std::vector<Extent> &argument : named.arguments)
    for (const Extent &extent : argument)
      for (const std::string &name : extent.getNames())
        named.bounds[name] =
            stated.contains(name) ? stated.at(name) : kMaxDynamicExtent;
  if (auto conditions =
          function->getAttrOfType<ArrayAttr>(SLDialect::kConditionsAttr))
    for (StringRef text : conditions.getAsValueRange<StringAttr>())
      named.conditions.push_back(*scaleloom::ExtentCondition::parse(text));
  return named;
}
