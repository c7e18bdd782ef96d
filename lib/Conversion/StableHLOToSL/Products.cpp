//===- Products.cpp - Dots that `sl.dot` does not take as they are --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Products.h"
#include "Scalars.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

static std::optional<ElementType> lookupTypeNamed(StringRef name) {
  for (int index = 0; index < scaleloom::kNumElementTypes; ++index)
    if (name == StringRef(getName(ElementType(index))))
      return ElementType(index);
  return std::nullopt;
}

/// The type to which the algorithm rounds an operand, or else nothing. One that
/// splits its operands into pieces wants nearly f32's accuracy, and gets f32's.
static std::optional<std::string> findRounding(const SourceOp &source,
                                               size_t index) {
  const std::string text = source.getText("algorithm"),
                    side = index == 0 ? "lhs_" : "rhs_";
  const std::optional<StringRef> name =
      findField(text, side + "precision_type");
  const ElementType own = source.getOperandType(index);
  if (!name || !isFloat(own) ||
      findField(text, side + "component_count") != "1" ||
      findField(text, "num_primitive_operations") != "1")
    return std::nullopt;
  const std::optional<ElementType> type = lookupTypeNamed(*name);
  if (type ? holdsAllValuesOf(*type, own)
           : *name == "tf32" && getBitWidth(own) <= 16)
    return std::nullopt;
  return name->str();
}

bool sl::roundsOperands(const SourceOp &source) {
  return findRounding(source, 0) || findRounding(source, 1);
}

LogicalResult sl::prepareDotOperand(const SourceOp &source, size_t index,
                                    Value &tensor, ElementType &type) {
  auto convertTo = [&](ElementType to) {
    tensor = convertTensor(source.builder, source.getLoc(), tensor, type, to);
    type = to;
  };
  if (const std::optional<std::string> name = findRounding(source, index)) {
    const std::optional<ElementType> rounded =
        *name == "tf32" ? ElementType::F32 : lookupTypeNamed(*name);
    if (!rounded ||
        getInfo(*rounded).kind != scaleloom::ElementInfo::Kind::Float)
      return source.error() << "is not supported with an algorithm that rounds "
                            << "its operands to " << *name;
    convertTo(*rounded);
    if (*name == "tf32")
      tensor = createElementwise(
          source.builder, source.getLoc(), tensor, getShape(tensor.getType()),
          source.builder.getF32Type(),
          [](OpBuilder &builder, Location location, ValueRange x) {
            return reducePrecision({builder, location, ElementType::F32}, x[0],
                                   /*exponentBits=*/8, /*mantissaBits=*/10);
          });
  }
  if (isFloat(type) && getBitWidth(type) <= 8 && Format{type}.findFault())
    convertTo(ElementType::BF16);
  return success();
}

FailureOr<ProductSum> ProductSum::create(const SourceOp &source,
                                         ElementType lhs, ElementType rhs) {
  ElementType acc = widen(source.getType(), ElementType::F32);
  if (!isFloat(acc) && (isFloat(lhs) || isFloat(rhs)))
    return source.error() << "is not supported on floats with the result type "
                          << source.resultTypes[0];
  if (lhs == ElementType::F64 || rhs == ElementType::F64)
    acc = ElementType::F64;
  InFlightDiagnostic remark =
      emitRemark(source.getLoc(), "no kernel takes this ") << source.name;
  if (ShapedType::isDynamicShape(source.getOperandShape(0)) &&
      ShapedType::isDynamicShape(source.getOperandShape(1)))
    remark << " of two operands with dynamic sizes";
  else
    remark << " of " << StringRef(getName(lhs)) << " and "
           << StringRef(getName(rhs)) << " into "
           << StringRef(getName(source.getType()));
  remark << ", so it is a plain loop";
  return ProductSum{source, lhs, rhs, acc};
}

Value ProductSum::createStart() const {
  return createSplat(source.builder, source.getLoc(), source.getShape(),
                     getScalarAttr(source.op->getContext(), acc, 0));
}

Value ProductSum::addProduct(OpBuilder &builder, Value sum, Value a,
                             Value b) const {
  const Scalars s = {builder, source.getLoc(), acc};
  a = convertScalar(builder, s.location, a, lhs, acc);
  b = convertScalar(builder, s.location, b, rhs, acc);
  if (isFloat(acc))
    return s.make<arith::AddFOp>(sum, s.make<arith::MulFOp>(a, b));
  Value product = s.make<arith::MulIOp>(a, b);
  return acc == ElementType::I1 ? s.make<arith::OrIOp>(sum, product)
                                : s.make<arith::AddIOp>(sum, product);
}

Value ProductSum::toResult(Value sums) const {
  return convertTensor(source.builder, source.getLoc(), sums, acc,
                       source.getType());
}

LogicalResult sl::translateDotAsLoop(SourceOp &source, const DotSide &lhs,
                                     const DotSide &rhs) {
  const FailureOr<ProductSum> sum =
      ProductSum::create(source, lhs.type, rhs.type);
  if (failed(sum))
    return failure();
  // The loops are the result's dimensions, and then the contracting ones.
  const size_t rank = source.getShape().size();
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  iterators.append(lhs.contracting.size(), utils::IteratorType::reduction);
  const AffineMap loops =
      source.builder.getMultiDimIdentityMap(iterators.size());
  auto getMap = [&](const DotSide &side, size_t firstFree) {
    SmallVector<unsigned> targets(getShape(side.tensor.getType()).size());
    for (auto [dims, first] :
         {std::pair(side.batch, size_t(0)), std::pair(side.free, firstFree),
          std::pair(side.contracting, rank)})
      for (auto [index, dim] : llvm::enumerate(dims))
        targets[dim] = first + index;
    return loops.getSubMap(targets);
  };
  Value start = sum->createStart();
  auto generic = linalg::GenericOp::create(
      source.builder, source.getLoc(), start.getType(),
      ValueRange{lhs.tensor, rhs.tensor}, start,
      {getMap(lhs, lhs.batch.size()), getMap(rhs, rank - rhs.free.size()),
       loops.getSliceMap(0, rank)},
      iterators, [&](OpBuilder &inner, Location location, ValueRange x) {
        linalg::YieldOp::create(inner, location,
                                sum->addProduct(inner, x[2], x[0], x[1]));
      });
  return source.replaceWith(sum->toResult(generic.getResult(0)));
}
