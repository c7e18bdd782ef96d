//===- CustomCalls.cpp - Custom calls, such as XLA's scaled dot -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::sl;

/// Under `api_version = 4` the config is a dictionary, and has another name.
static std::string getConfig(const SourceOp &source) {
  return source.getText("backend_config") +
         source.getText("mhlo.backend_config");
}

static FailureOr<int64_t> inferBlockSize(SourceOp &source,
                                         ArrayRef<int64_t> codes,
                                         ArrayRef<int64_t> scales) {
  if (codes.empty() || codes.size() != scales.size() ||
      ShapedType::isDynamic(codes.back()) ||
      ShapedType::isDynamic(scales.back()))
    return source.error() << "needs scales of the rank of their codes, and a "
                             "static last dimension";
  std::string config = getConfig(source);
  if (std::optional<StringRef> text = findField(config, "block_size")) {
    int64_t size = 0;
    if (text->getAsInteger(10, size) || size < 1 || size > kMaxExtent)
      return source.error() << "has the invalid block_size '" << *text << "'";
    return size;
  }
  if (codes.back() % scales.back() != 0)
    return source.error() << "cannot split K = " << codes.back() << " into "
                          << scales.back() << " blocks; if the scales are "
                          << "padded, give block_size in the backend config";
  return codes.back() / scales.back();
}

static ScaledType getScaledType(SourceOp &source, ArrayRef<int64_t> shape,
                                const Format &format,
                                const Layout &layout = {}) {
  auto error = [&] { return source.error() << "cannot be read: "; };
  MLIRContext *context = source.op->getContext();
  auto formatAttr = FormatAttr::getChecked(error, context, format);
  return formatAttr
             ? ScaledType::getChecked(error, context, shape, formatAttr,
                                      LayoutAttr::get(context, layout),
                                      /*packed=*/false, /*zeroPadded=*/false)
             : ScaledType();
}

/// Drops the extra rows and columns that row-major scales may have.
static Value trimScales(SourceOp &source, Value scales,
                        ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> given = getShape(scales.getType());
  if (given == shape || ShapedType::isDynamicShape(shape) ||
      given.drop_back(2) != shape.drop_back(2) ||
      !std::ranges::equal(given, shape, std::greater_equal()))
    return scales;
  return createSlice(source.builder, source.getLoc(), scales,
                     SmallVector<int64_t>(shape.size()), shape);
}

static FailureOr<Value> assembleDotOperand(SourceOp &source, size_t index) {
  if (index + 2 >= source.operands.size())
    return createDotOperand(source, source.operands[index],
                            {source.getOperandType(index)});
  StringRef side = index == 0 ? "lhs" : "rhs";
  std::string config = getConfig(source);
  StringRef flag =
      findField(config, (side + "_scale_pre_swizzled").str()).value_or("false");
  if (flag != "true" && flag != "false")
    return source.error() << "needs " << side
                          << "_scale_pre_swizzled to be true or false";

  ArrayRef<int64_t> shape = source.getOperandShape(index);
  FailureOr<int64_t> block =
      inferBlockSize(source, shape, source.getOperandShape(index + 2));
  if (failed(block))
    return failure();
  ScaledType type =
      getScaledType(source, shape,
                    {source.getOperandType(index),
                     {{source.getOperandType(index + 2), 1, *block}}},
                    flag == "true" ? Layout::getSwizzled128x4() : Layout());
  if (!type)
    return failure();

  RankedTensorType expected = type.getPartTypes()[1];
  Value scales = source.operands[index + 2];
  if (flag == "false")
    scales = trimScales(source, scales, expected.getShape());
  if (scales.getType() != expected)
    return source.error() << "needs " << side << " scales of type " << expected
                          << " for blocks of " << *block << ", not "
                          << scales.getType();
  return Value(AssembleOp::create(source.builder, source.getLoc(), type,
                                  {source.operands[index], scales}));
}

/// `lhs, rhs, lhs_scale[, rhs_scale[, global_scale]]`
static LogicalResult translateScaledDot(SourceOp &source) {
  if (source.operands.size() < 3 || source.operands.size() > 5 ||
      source.resultTypes.size() != 1)
    return source.error() << "needs 3, 4 or 5 operands and one result";
  ArrayRef<int64_t> lhs = source.getOperandShape(0),
                    rhs = source.getOperandShape(1);
  if (lhs.size() < 2 || lhs.size() != rhs.size() || lhs.back() != rhs.back() ||
      lhs.drop_back(2) != rhs.drop_back(2) || ShapedType::isDynamicShape(rhs))
    return source.error() << "needs operands of shapes [batch.., M, K] and "
                             "[batch.., N, K], in which only M may be dynamic";
  SmallVector<int64_t> shape(lhs);
  shape.back() = rhs.drop_back().back();
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  if (!isFloat(source.getType()) || source.getType() == ElementType::F64)
    return source.error() << "needs a result of f32, f16 or bf16";

  Value global = source.operands.size() == 5 ? source.operands[4] : Value();
  if (global && (!canReshape(source.getOperandShape(4), {}) ||
                 !isFloat(source.getOperandType(4))))
    return source.error() << "needs one float as its global scale";
  FailureOr<Value> left, right;
  if (failed(left = assembleDotOperand(source, 0)) ||
      failed(right = assembleDotOperand(source, 1)))
    return failure();
  return source.replaceWith(
      createDot(source, *left, *right, ElementType::F32, global));
}

/// The type of row-major `codes` with `scales`. A vector becomes one row.
static ScaledType getPairType(SourceOp &source, RankedTensorType codes,
                              RankedTensorType scales, ElementType wide) {
  if (!isFloat(wide) || getBitWidth(wide) < 16 || wide == ElementType::F64) {
    source.error() << "needs unquantized values of f32, f16 or bf16";
    return {};
  }
  FailureOr<int64_t> block =
      inferBlockSize(source, codes.getShape(), scales.getShape());
  if (failed(block))
    return {};
  SmallVector<int64_t> shape(codes.getShape());
  if (scales.getShape().drop_back() != codes.getShape().drop_back() ||
      scales.getShape().back() * *block != shape.back()) {
    source.error() << "needs one scale for each block of the last dimension";
    return {};
  }
  if (shape.size() == 1)
    shape.insert(shape.begin(), 1);
  return getScaledType(
      source, shape,
      {getElementType(codes), {{getElementType(scales), 1, *block}}});
}

static LogicalResult translateQuantize(SourceOp &source) {
  if (failed(source.expectCounts(1, 2)) ||
      failed(source.expectResult(source.getOperandShape(0), source.getType())))
    return failure();
  ScaledType type =
      getPairType(source, source.resultTypes[0], source.resultTypes[1],
                  source.getOperandType(0));
  if (!type)
    return failure();
  if (findQuantizeFault(type.getFormat(), QuantizeRule::Xla))
    return source.error() << "needs FP8 or FP4 codes";

  OpBuilder &builder = source.builder;
  Location location = source.getLoc();
  Value input =
      createReshape(builder, location, source.operands[0], type.getShape());
  Value scaled =
      QuantizeOp::create(builder, location, type, input, Value(), Rule::Xla);
  auto parts = DisassembleOp::create(builder, location, scaled);
  for (auto [part, result] :
       llvm::zip_equal(parts.getParts(), source.resultTypes))
    source.results.push_back(
        createReshape(builder, location, part, result.getShape()));
  return success();
}

/// XLA converts both operands to the result's type, and multiplies there.
static LogicalResult translateDequantize(SourceOp &source) {
  if (failed(source.expectCounts(2)) ||
      failed(source.expectResult(source.getOperandShape(0), source.getType())))
    return failure();
  OpBuilder &builder = source.builder;
  Location location = source.getLoc();
  SmallVector<RankedTensorType> types;
  for (auto [index, operand] : llvm::enumerate(source.operands)) {
    auto type = cast<RankedTensorType>(source.op->getOperand(index).getType());
    if (!holdsAllValuesOf(source.getType(), getElementType(type))) {
      operand = convertTensor(builder, location, operand, getElementType(type),
                              source.getType());
      type = cast<RankedTensorType>(operand.getType());
    }
    types.push_back(type);
  }
  ScaledType type = getPairType(source, types[0], types[1], source.getType());
  if (!type)
    return failure();

  SmallVector<Value> parts;
  for (auto [operand, part] :
       llvm::zip_equal(source.operands, type.getPartTypes()))
    parts.push_back(createReshape(builder, location, operand, part.getShape()));
  Value values = DequantizeOp::create(
      builder, location,
      RankedTensorType::get(type.getShape(), source.getScalarType()),
      AssembleOp::create(builder, location, type, parts));
  return source.replaceWith(
      createReshape(builder, location, values, source.getShape()));
}

/// JAX's checks on symbolic shapes. ExtentInference has already read them, and
/// the runtime checks the conditions that it states.
static LogicalResult dropShapeAssertion(SourceOp &source) {
  return source.expectCounts(source.operands.size(), 0);
}

static bool hasDefaultLayouts(Attribute layouts) {
  auto list = dyn_cast_or_null<ArrayAttr>(layouts);
  return !list || llvm::all_of(list, [](Attribute layout) {
    auto order = dyn_cast<DenseIntElementsAttr>(layout);
    return order &&
           llvm::all_of(llvm::enumerate(order), [&](const auto &entry) {
             return entry.value() == order.size() - 1 - entry.index();
           });
  });
}

LogicalResult sl::translateCustomCall(SourceOp &source) {
  std::string target = source.getText("call_target_name");
  // An op that StableHLO lacked, such as `mhlo.erf`, was exported as a call.
  if (StringRef name = target; name.consume_front("mhlo.") &&
                               !name.ends_with("iota") &&
                               lookupElementwise(name)) {
    const llvm::SaveAndRestore rename(source.name, name);
    return lookupElementwise(name)(source);
  }
  Translation translate =
      llvm::StringSwitch<Translation>(target)
          .Case("__op$block_scaled_dot", translateScaledDot)
          .Case("__op$quantize", translateQuantize)
          .Case("__op$dequantize", translateDequantize)
          .Cases({"TopK", "mhlo.topk", "stablehlo.dynamic_top_k"},
                 translateTopK)
          .Case("ApproxTopK", translateApproxTopK)
          .Cases({"cu_threefry2x32", "cu_threefry2x32_ffi", "hip_threefry2x32",
                  "hip_threefry2x32_ffi"},
                 translateThreefry)
          .Case("shape_assertion", dropShapeAssertion)
          // A plan has one device, and one kind of memory.
          .Cases({"Sharding", "annotate_device_placement", "LayoutConstraint"},
                 translateIdentity)
          .Default(nullptr);
  if (!translate)
    return source.error() << "is not supported with the target @" << target;
  if (translate == translateIdentity)
    return translate(source);
  for (StringRef name : {"operand_layouts", "result_layouts"})
    if (!hasDefaultLayouts(getSourceAttr(source.op, name)))
      return source.error() << "is supported only with row-major " << name;
  return translate(source);
}
