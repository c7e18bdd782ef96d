//===- ExtentInference.cpp - Which size each `?` is -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ExtentInference.h"

#include "SourceOp.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::ExtentCondition;

static int64_t countDynamic(Type type) {
  return isa<RankedTensorType, ScaledType>(type)
             ? llvm::count_if(getShape(type), ShapedType::isDynamic)
             : 0;
}

/// The symbolic dimension that a `jax.global_constant` attribute names. Empty
/// if the attribute is null, or names none.
static std::string getDimensionName(Attribute attribute) {
  auto text = dyn_cast_or_null<StringAttr>(attribute);
  const std::optional<Extent> formula =
      Extent::parse(text ? text.getValue() : "");
  // An export for several platforms passes the platform's index this way too.
  return formula && formula->getName() && text != "_platform_index"
             ? *formula->getName()
             : "";
}

void sl::markSymbolicDimensions(ModuleOp module) {
  const SymbolTable symbols(module);
  module.walk([&](func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    for (OpOperand &use : call->getOpOperands()) {
      const Attribute name =
          callee && use.getOperandNumber() < callee.getNumArguments()
              ? callee.getArgAttr(use.getOperandNumber(), kGlobalConstantAttr)
              : Attribute();
      if (isa<BlockArgument>(use.get()) || getDimensionName(name).empty())
        continue;
      OperationState mark(call.getLoc(), "stablehlo.convert", use.get(),
                          use.get().getType(), {{kGlobalConstantAttr, name}});
      use.set(OpBuilder(call).create(mark)->getResult(0));
    }
  });
}

ExtentInference::ExtentInference(func::FuncOp function)
    : function(function),
      sizes([this](Value value) { return getShape(value); }) {}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

Extents ExtentInference::getShape(Value value) {
  const ArrayRef<int64_t> type = sl::getShape(value.getType());
  const auto *found = shapes.find(value);
  if (found != shapes.end())
    return llvm::map_to_vector<4>(
        found->second.front(),
        [&](const Extent &size) { return equations.resolve(size); });
  if (auto cast = value.getDefiningOp<UnrealizedConversionCastOp>();
      cast && cast->getNumOperands() == 1 &&
      isa<RankedTensorType>(cast.getOperand(0).getType()) &&
      sl::getShape(cast.getOperand(0).getType()) == type)
    return getShape(cast.getOperand(0));
  return mixExtents(type,
                    Extents(countDynamic(value.getType()), kUnknownExtent));
}

SmallVector<Extents> ExtentInference::getShapes(Value value) {
  if (isa<RankedTensorType, ScaledType>(value.getType()))
    return {getShape(value)};
  return llvm::to_vector(shapes.lookup(value));
}

std::optional<Extent> ExtentInference::readSize(Value tensor, int64_t index) {
  const std::optional<Extent> size = sizes.read(tensor, index);
  return size ? std::optional(equations.resolve(*size)) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Gathering equations
//===----------------------------------------------------------------------===//

/// Formats a size for an error. Unnamed unknowns are shown as `?`, `??` and so
/// on.
static std::string describeSize(const ExtentEquations &equations,
                                const Extent &size) {
  std::map<std::string, Extent> marks;
  for (const std::string &name : size.getNames())
    if (equations.isUnnamed(name))
      marks[name] = Extent::get(std::string(marks.size() + 1, '?'));
  return size.substitute(marks).toString();
}

LogicalResult ExtentInference::equate(Operation *op, ArrayRef<Extent> a,
                                      ArrayRef<Extent> b) {
  for (auto [left, right] : llvm::zip(a, b))
    if (!left.getConstant() && !right.getConstant() &&
        failed(equations.equate(left, right)))
      return op->emitOpError("needs the sizes ")
             << describeSize(equations, equations.resolve(left)) << " and "
             << describeSize(equations, equations.resolve(right))
             << " to be equal";
  return success();
}

LogicalResult ExtentInference::require(Operation *op, const Extent &a,
                                       const Extent &b) {
  if (a == kUnknownExtent || (a.getConstant() && b.getConstant()))
    return success();
  if (failed(equations.require(a, b)))
    return op->emitOpError("needs the size ")
           << describeSize(equations, equations.resolve(a))
           << " to be at least "
           << describeSize(equations, equations.resolve(b));
  needsNames |= equations.resolve(a - b).getRange({}, /*least=*/0).min < 0;
  return success();
}

/// Whether the function has one size argument, and no op takes a result's size
/// from an operand. That argument then stays in the plan's signature like any
/// other, as version 0.1 had it.
static bool ignoresSizeArgument(func::FuncOp function, size_t numConstants) {
  auto takesSizes = [](Operation *op) {
    return op->getName().stripDialect().contains("dynamic_") &&
                   op->getNumResults() > 0 &&
                   countDynamic(op->getResult(0).getType()) > 0 &&
                   !isStableHLOOp(op, "dynamic_update_slice")
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return numConstants == 1 && !function.walk(takesSizes).wasInterrupted();
}

LogicalResult ExtentInference::addArguments() {
  bool isStated = false, hasSeveral = false;
  for (BlockArgument argument : function.getArguments()) {
    const unsigned index = argument.getArgNumber();
    if (!getDimensionName(function.getArgAttr(index, kGlobalConstantAttr))
             .empty())
      sizeArguments.push_back(argument);
    isStated |= bool(function.getArgAttr(index, SLDialect::kExtentsAttr));
    hasSeveral |= countDynamic(argument.getType()) > 1;
  }
  if (!isStated && !hasSeveral &&
      ignoresSizeArgument(function, sizeArguments.size()))
    sizeArguments.clear();
  for (BlockArgument argument : sizeArguments) {
    const std::string name = getDimensionName(
        function.getArgAttr(argument.getArgNumber(), kGlobalConstantAttr));
    givenNames.insert(name);
    sizes.define(argument, Extent::get(name));
  }

  // `sl.max_m` promises that every `?` is the same.
  std::optional<Extent> only;
  if (!isStated && !hasSeveral && function->hasAttr(SLDialect::kMaxMAttr))
    only = equations.addUnknown();
  for (BlockArgument argument : function.getArguments()) {
    const int64_t count = countDynamic(argument.getType());
    const Attribute stated =
        function.getArgAttr(argument.getArgNumber(), SLDialect::kExtentsAttr);
    Extents dynamic = parseExtents(stated);
    for (const Extent &extent : dynamic)
      givenNames.merge(extent.getNames());
    if (stated && (std::ssize(dynamic) != count ||
                   llvm::any_of(dynamic, std::mem_fn(&Extent::getConstant))))
      return function.emitError("argument ")
             << argument.getArgNumber()
             << " needs 'sl.extents', with a formula of names for each '?'";
    while (std::ssize(dynamic) < count)
      dynamic.push_back(only ? *only : equations.addUnknown());
    if (count > 0)
      shapes[argument] = {
          mixExtents(sl::getShape(argument.getType()), dynamic)};
  }
  if (auto stated =
          function->getAttrOfType<ArrayAttr>(SLDialect::kConditionsAttr))
    for (StringRef text : stated.getAsValueRange<StringAttr>()) {
      const auto [lhs, rhs, isEquality] = *ExtentCondition::parse(text);
      if (failed(isEquality ? equations.equate(lhs, rhs)
                            : equations.require(lhs, rhs)))
        return function.emitError("the condition ") << text << " cannot hold";
    }
  return success();
}

/// `jax.export` checks its arguments' shapes with `shape_assertion` calls. One
/// that we cannot read is skipped: the ops that rely on it add the same
/// equation.
LogicalResult ExtentInference::addAssertion(Operation *op) {
  Operation *compare =
      op->getNumOperands() > 0 ? op->getOperand(0).getDefiningOp() : nullptr;
  const std::string direction = getComparison(compare);
  std::optional<Extent> a, b;
  if ((direction != "eq" && direction != "ge") ||
      !(a = readSize(compare->getOperand(0))) ||
      !(b = readSize(compare->getOperand(1))))
    return success();
  if (failed(direction == "eq" ? equations.equate(*a, *b)
                               : equations.require(*a, *b)))
    return op->emitOpError("asserts what can never hold");
  return success();
}

LogicalResult ExtentInference::setShape(Value result,
                                        const std::optional<Extents> &shape) {
  Operation *op = result.getDefiningOp();
  const ArrayRef<int64_t> type = sl::getShape(result.getType());
  Extents dynamic;
  for (auto [dim, size] : llvm::enumerate(type)) {
    if (!ShapedType::isDynamic(size))
      continue;
    Extent extent =
        shape && dim < shape->size() ? (*shape)[dim] : kUnknownExtent;
    if (extent == kUnknownExtent &&
        !op->getName().stripDialect().contains("dynamic_"))
      if (const Names names = getNames(/*ofArguments=*/true); names.size() == 1)
        extent = Extent::get(names.front());
    // `checkEntry` judges an op of another dialect.
    if (extent.getConstant() && !isSourceOp(op))
      return success();
    if (const StringRef target = getCallTarget(op);
        !target.empty() && extent.getConstant())
      return op->emitOpError("is not supported with the target @")
             << target << " and these dynamic sizes";
    if (extent.getConstant())
      return op->emitOpError("has a '?' whose size does not follow from those "
                             "of the arguments");
    if (failed(require(op, extent, 0)))
      return failure();
    dynamic.push_back(extent);
  }
  if (!dynamic.empty())
    shapes[result] = {mixExtents(type, dynamic)};
  return success();
}

void ExtentInference::forward(Value to, Value from) {
  if (to.getType() == from.getType() && shapes.contains(from))
    shapes.insert_or_assign(to, shapes.lookup(from));
}

/// What a loop carries keeps its shape, and all branches give the same.
LogicalResult ExtentInference::visitControlFlow(Operation *op) {
  const bool isLoop = isStableHLOOp(op, "while");
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      if (isLoop)
        for (auto [to, from] :
             llvm::zip(block.getArguments(), op->getOperands()))
          forward(to, from);
      if (failed(visit(block)))
        return failure();
    }
  for (Region &region : llvm::reverse(op->getRegions())) {
    if (region.empty() || region.front().empty())
      continue;
    for (auto [index, result, yielded] :
         llvm::zip(llvm::seq(op->getNumResults()), op->getResults(),
                   region.front().back().getOperands())) {
      if (!shapes.contains(result))
        forward(result, isLoop && index < op->getNumOperands()
                            ? op->getOperand(index)
                            : yielded);
      for (auto [a, b] : llvm::zip(getShapes(result), getShapes(yielded)))
        if (failed(equate(op, a, b)))
          return failure();
    }
    if (isLoop)
      break;
  }
  return success();
}

LogicalResult ExtentInference::visit(Operation *op) {
  if (isStableHLOOp(op, "while") || isStableHLOOp(op, "case") ||
      isStableHLOOp(op, "if"))
    return visitControlFlow(op);
  if (isStableHLOOp(op, "custom_call") &&
      getCallTarget(op) == "shape_assertion")
    return addAssertion(op);
  if (const std::string name =
          getDimensionName(op->getAttr(kGlobalConstantAttr));
      !name.empty() && op->getNumResults() == 1) {
    givenNames.insert(name);
    if (const std::optional<Extent> value = readSize(op->getResult(0)))
      (void)equations.equate(*value, Extent::get(name));
    return success();
  }
  if (isStableHLOOp(op, "tuple") && op->getNumResults() == 1) {
    SmallVector<Extents, 1> parts;
    for (Value operand : op->getOperands())
      parts.append(getShapes(operand));
    shapes[op->getResult(0)] = parts;
    return success();
  }
  auto isDynamic = [](Type type) { return countDynamic(type) > 0; };
  if (llvm::none_of(op->getOperandTypes(), isDynamic) &&
      llvm::none_of(op->getResultTypes(), isDynamic))
    return success();

  FailureOr<SmallVector<Extents>> results;
  if (auto index = dyn_cast_or_null<IntegerAttr>(getSourceAttr(op, "index"));
      index && isStableHLOOp(op, "get_tuple_element") &&
      op->getNumOperands() == 1) {
    results = getShapes(op->getOperand(0));
    results->erase(results->begin(),
                   results->begin() +
                       index.getValue().getLimitedValue(results->size()));
  } else if (failed(results = applyShapeRule(op, *this))) {
    return failure();
  }
  for (auto [index, result] : llvm::enumerate(op->getResults())) {
    if (isa<TupleType>(result.getType()))
      shapes[result].assign(*results);
    else if (isDynamic(result.getType()) &&
             failed(setShape(result, index < results->size()
                                         ? std::optional((*results)[index])
                                         : std::nullopt)))
      return failure();
  }
  return success();
}

LogicalResult ExtentInference::visit(Block &block) {
  return success(llvm::all_of(
      block, [&](Operation &op) { return succeeded(visit(&op)); }));
}

LogicalResult ExtentInference::checkFormulaLengths() {
  for (const auto &[value, parts] : shapes)
    for (const Extents &shape : parts)
      for (const Extent &size : shape)
        if (const size_t length = equations.resolve(size).toString().size();
            length > Extent::kMaxLength)
          return emitError(value.getLoc(), "the formula of this dynamic size ")
                 << "has " << length << " characters, and the limit is "
                 << Extent::kMaxLength << " characters; use fewer or shorter "
                 << "names";
  return success();
}

LogicalResult ExtentInference::run() {
  // Other dialects say for themselves what their sizes are.
  auto stopAtSourceOp = [](Operation *op) {
    return isSourceOp(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  const bool hasSourceOps = function.walk(stopAtSourceOp).wasInterrupted();
  if (failed(addArguments()))
    return failure();
  if (!hasSourceOps && givenNames.empty() &&
      llvm::all_of(function.getArgumentTypes(), [](Type type) {
        return translateType(type) == type && countDynamic(type) < 2;
      }))
    return success();
  needsNames = !hasSourceOps && !givenNames.empty();
  if (shapes.empty()) {
    sizeArguments.clear();
    return success();
  }
  if (failed(visit(function.front())))
    return failure();
  equations.solvePending();
  if (!sizeArguments.empty())
    guessSymbolicDimensions();
  if (const Names loose = getLooseNames(); !loose.empty())
    return function.emitError("cannot tell which sizes of the arguments are ")
           << llvm::interleaved(loose).str()
           << "; write the IR with jax.export, or give each argument "
              "'sl.extents'";
  stateNames();
  return checkFormulaLengths();
}
