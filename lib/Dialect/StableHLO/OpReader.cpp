//===- OpReader.cpp - The custom syntax of StableHLO ops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "OpReader.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace {
/// Most ops are written `operands, key = value, ... {attributes} : types`.
class OpReader {
public:
  OpReader(OpAsmParser &parser, OperationState &state)
      : parser(parser), state(state), builder(parser.getContext()),
        name(state.name.stripDialect()) {}

  ParseResult read();

private:
  ParseResult parseHead();
  ParseResult parseItem();
  ParseResult parseClause(StringRef key);
  ParseResult parseDotDimensions(StringRef key);
  ParseResult parseAlgorithm();
  ParseResult parsePrecision();
  ParseResult parseFloatFormat();
  ParseResult parseSlice();
  ParseResult parseReduce();
  ParseResult parseReducer();
  ParseResult parseConvolution();
  ParseResult parseWindowField();
  ParseResult parseWhile();
  ParseResult parseTypes();
  ParseResult parseManualComputation();
  ParseResult parseSharding(std::string &text);
  void buildReducer();

  ParseResult parseList(function_ref<ParseResult()> parseElement) {
    return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                          parseElement);
  }
  ParseResult parseIntegers(SmallVectorImpl<int64_t> &values) {
    return parseList(
        [&] { return parser.parseInteger(values.emplace_back()); });
  }
  ParseResult parseIntegersAs(StringRef attribute) {
    SmallVector<int64_t> values;
    if (parseIntegers(values))
      return failure();
    state.addAttribute(attribute, builder.getDenseI64ArrayAttr(values));
    return success();
  }
  ParseResult parseIntegerAs(StringRef attribute) {
    int32_t value = 0;
    if (parser.parseInteger(value))
      return failure();
    state.addAttribute(attribute, attribute == "index"
                                      ? builder.getI32IntegerAttr(value)
                                      : builder.getI64IntegerAttr(value));
    return success();
  }
  /// StableHLO's own attributes are kept as their text.
  Attribute getText(const Twine &text, StringRef dialect = "stablehlo") {
    return OpaqueAttr::get(builder.getStringAttr(dialect), text.str(),
                           builder.getNoneType());
  }
  void addText(StringRef attribute, const Twine &text) {
    state.attributes.set(attribute, getText(text));
  }

  OpAsmParser &parser;
  OperationState &state;
  OpBuilder builder;
  StringRef name, reducer;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<std::string> dotFields;
};
} // namespace

ParseResult OpReader::parseDotDimensions(StringRef key) {
  SmallVector<int64_t> lhs, rhs;
  if (parseIntegers(lhs) || parser.parseKeyword("x") || parseIntegers(rhs))
    return failure();
  for (const auto &[side, dims] :
       {std::pair("lhs_", lhs), std::pair("rhs_", rhs)}) {
    llvm::raw_string_ostream os(dotFields.emplace_back());
    os << side << key.drop_back(strlen("dims")) << "dimensions = [";
    llvm::interleaveComma(dims, os);
    os << "]";
  }
  addText("dot_dimension_numbers", "dot<" + llvm::join(dotFields, ", ") + ">");
  return success();
}

ParseResult OpReader::parseAlgorithm() {
  SmallVector<std::string> fields;
  auto parseField = [&]() -> ParseResult {
    StringRef key;
    Attribute value;
    if (parser.parseKeyword(&key) || parser.parseEqual() ||
        parser.parseAttribute(value))
      return failure();
    llvm::raw_string_ostream os(fields.emplace_back());
    os << key << " = ";
    value.print(os, /*elideType=*/true);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseField))
    return failure();
  addText("algorithm", "dot_algorithm<" + llvm::join(fields, ", ") + ">");
  return success();
}

/// We never take up the lesser accuracy that it permits, but XLA may.
ParseResult OpReader::parsePrecision() {
  SmallVector<Attribute> levels;
  ParseResult result = parseList([&] {
    StringRef level;
    ParseResult status = parser.parseKeyword(&level);
    levels.push_back(getText("precision " + level));
    return status;
  });
  state.attributes.set("precision_config", builder.getArrayAttr(levels));
  return result;
}

/// `e5m10`
ParseResult OpReader::parseFloatFormat() {
  StringRef text;
  int32_t exponent = 0, mantissa = 0;
  if (parser.parseKeyword(&text))
    return failure();
  if (!text.consume_front("e") || text.consumeInteger(10, exponent) ||
      !text.consume_front("m") || text.getAsInteger(10, mantissa))
    return parser.emitError(parser.getNameLoc(),
                            "expected a format such as e5m10");
  state.addAttribute("exponent_bits", builder.getI32IntegerAttr(exponent));
  state.addAttribute("mantissa_bits", builder.getI32IntegerAttr(mantissa));
  return success();
}

ParseResult OpReader::parseClause(StringRef key) {
  if (key == "k")
    return parseIntegerAs(key);
  if (key == "format")
    return parseFloatFormat();
  if (StringRef cipher; key == "algorithm" && name == "rng_bit_generator") {
    ParseResult result = parser.parseKeyword(&cipher);
    addText("rng_algorithm", "rng_algorithm " + cipher);
    return result;
  }
  if (key == "dim")
    return parseIntegerAs(name.ends_with("iota") ? "iota_dimension"
                                                 : "dimension");
  if (key == "batching_dims" || key == "contracting_dims")
    return parseDotDimensions(key);
  if (key == "algorithm")
    return parseAlgorithm();
  if (key == "precision")
    return parsePrecision();
  StringRef dims = name == "transpose"             ? "permutation"
                   : name.contains("broadcast_in") ? "broadcast_dimensions"
                                                   : "dimensions";
  return parseIntegersAs(llvm::StringSwitch<StringRef>(key)
                             .Case("dims", dims)
                             .Case("sizes", "slice_sizes")
                             .Case("low", "edge_padding_low")
                             .Case("high", "edge_padding_high")
                             .Case("interior", "interior_padding")
                             .Default(key));
}

ParseResult OpReader::parseItem() {
  OpAsmParser::UnresolvedOperand operand;
  if (OptionalParseResult result = parser.parseOptionalOperand(operand);
      result.has_value()) {
    operands.push_back(operand);
    return *result;
  }
  StringRef key;
  if (parser.parseKeyword(&key))
    return failure();
  if (name != "compare")
    return failure(parser.parseEqual() || parseClause(key));
  if (operands.empty())
    addText("comparison_direction", "comparison_direction " + key);
  else
    addText("compare_type", "comparison_type " + key);
  return success();
}

ParseResult OpReader::parseSlice() {
  SmallVector<int64_t> starts, limits, strides;
  auto parseRange = [&]() -> ParseResult {
    strides.push_back(1);
    return failure(parser.parseInteger(starts.emplace_back()) ||
                   parser.parseColon() ||
                   parser.parseInteger(limits.emplace_back()) ||
                   (succeeded(parser.parseOptionalColon()) &&
                    parser.parseInteger(strides.back())));
  };
  if (parser.parseOperand(operands.emplace_back()) || parseList(parseRange))
    return failure();
  state.addAttribute("start_indices", builder.getDenseI64ArrayAttr(starts));
  state.addAttribute("limit_indices", builder.getDenseI64ArrayAttr(limits));
  state.addAttribute("strides", builder.getDenseI64ArrayAttr(strides));
  return success();
}

/// `(%x init: %c), ... [applies op] across dimensions = [..]`.
ParseResult OpReader::parseReduce() {
  SmallVector<OpAsmParser::UnresolvedOperand> inits;
  auto parseInput = [&] {
    return failure(
        parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
        parser.parseKeyword("init") || parser.parseColon() ||
        parser.parseOperand(inits.emplace_back()) || parser.parseRParen());
  };
  if (parser.parseCommaSeparatedList(parseInput))
    return failure();
  operands.append(inits);
  return failure((succeeded(parser.parseOptionalKeyword("applies")) &&
                  parser.parseKeyword(&reducer)) ||
                 parser.parseKeyword("across") ||
                 parser.parseKeyword("dimensions") || parser.parseEqual() ||
                 parseIntegersAs("dimensions"));
}

/// `reducer(%partial, %element) ... {..}`, with a pair for each input.
ParseResult OpReader::parseReducer() {
  SmallVector<OpAsmParser::Argument> partials, elements;
  if (parser.parseKeyword("reducer"))
    return failure();
  while (succeeded(parser.parseOptionalLParen()))
    if (parser.parseArgument(partials.emplace_back(), /*allowType=*/true) ||
        parser.parseComma() ||
        parser.parseArgument(elements.emplace_back(), /*allowType=*/true) ||
        parser.parseRParen())
      return failure();
  partials.append(elements);
  return parser.parseRegion(*state.addRegion(), partials);
}

ParseResult OpReader::parseWindowField() {
  StringRef key;
  SmallVector<int64_t> values;
  auto parseElement = [&]() -> ParseResult {
    if (key == "pad")
      return parseIntegers(values);
    return parser.parseInteger(values.emplace_back());
  };
  if (parser.parseKeyword(&key) || parser.parseEqual() ||
      parseList(parseElement))
    return failure();
  Attribute list = builder.getDenseI64ArrayAttr(values);
  if (key == "reverse")
    list = builder.getDenseBoolArrayAttr(
        SmallVector<bool>(values.begin(), values.end()));
  if (key == "pad" && values.size() % 2 == 0)
    list = DenseIntElementsAttr::get(
        RankedTensorType::get({std::ssize(values) / 2, 2},
                              builder.getI64Type()),
        values);
  state.addAttribute(llvm::StringSwitch<StringRef>(key)
                         .Case("stride", "window_strides")
                         .Case("pad", "padding")
                         .Case("lhs_dilate", "lhs_dilation")
                         .Case("rhs_dilate", "rhs_dilation")
                         .Case("reverse", "window_reversal")
                         .Default(key),
                     list);
  return success();
}

/// `(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {..}`.
ParseResult OpReader::parseConvolution() {
  SmallVector<std::string> lists;
  auto parseLabels = [&] {
    SmallVector<std::string> labels;
    ParseResult result = parseList([&]() -> ParseResult {
      StringRef letter;
      int64_t number = 0;
      if (failed(parser.parseOptionalKeyword(&letter)) &&
          parser.parseInteger(number))
        return failure();
      labels.push_back(letter.empty() ? std::to_string(number) : letter.str());
      return success();
    });
    lists.push_back("[" + llvm::join(labels, ", ") + "]");
    return result;
  };
  if (parser.parseOperandList(operands, AsmParser::Delimiter::Paren) ||
      parser.parseKeyword("dim_numbers") || parser.parseEqual() ||
      parseLabels() || parser.parseKeyword("x") || parseLabels() ||
      parser.parseArrow() || parseLabels())
    return failure();
  addText("dimension_numbers",
          "conv<" + lists[0] + "x" + lists[1] + "->" + lists[2] + ">");
  return failure(
      parser.parseComma() || parser.parseKeyword("window") ||
      parser.parseEqual() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces,
                                     [&] { return parseWindowField(); }));
}

/// `(%carried = %start, ...) : types cond {..} do {..}`.
ParseResult OpReader::parseWhile() {
  SmallVector<OpAsmParser::Argument> carried;
  if (parser.parseAssignmentList(carried, operands) ||
      parser.parseOptionalColonTypeList(state.types) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(),
                             state.operands))
    return failure();
  for (auto [argument, type] : llvm::zip_equal(carried, state.types))
    argument.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseKeyword("cond") ||
                 parser.parseRegion(*state.addRegion(), carried) ||
                 parser.parseKeyword("do") ||
                 parser.parseRegion(*state.addRegion(), carried));
}

void OpReader::buildReducer() {
  Type type = state.operands[1].getType();
  Location location = state.location;
  Block *body = builder.createBlock(state.addRegion(), {}, {type, type},
                                    {location, location});
  Operation *combined = builder.create(location, builder.getStringAttr(reducer),
                                       body->getArguments(), type);
  builder.create(location, builder.getStringAttr("stablehlo.return"),
                 combined->getResults());
}

/// Shardy's meshes and shardings, such as `<@mesh, [{"x", ?}, {}]>`.
ParseResult OpReader::parseSharding(std::string &text) {
  using Skip = ParseResult (AsmParser::*)();
  static constexpr Skip punctuation[] = {
      &AsmParser::parseOptionalColon,    &AsmParser::parseOptionalComma,
      &AsmParser::parseOptionalEqual,    &AsmParser::parseOptionalLBrace,
      &AsmParser::parseOptionalLParen,   &AsmParser::parseOptionalLSquare,
      &AsmParser::parseOptionalQuestion, &AsmParser::parseOptionalRBrace,
      &AsmParser::parseOptionalRParen,   &AsmParser::parseOptionalRSquare};
  const char *start = parser.getCurrentLocation().getPointer(), *last = start;
  if (parser.parseLess())
    return failure();
  for (int depth = 1; depth > 0;) {
    last = parser.getCurrentLocation().getPointer();
    std::string word;
    StringAttr symbol;
    int64_t number = 0;
    if (succeeded(parser.parseOptionalLess()))
      ++depth;
    else if (succeeded(parser.parseOptionalGreater()))
      --depth;
    else if (llvm::none_of(
                 punctuation,
                 [&](Skip skip) { return succeeded((parser.*skip)()); }) &&
             failed(parser.parseOptionalKeywordOrString(&word)) &&
             failed(parser.parseOptionalSymbolName(symbol)) &&
             parser.parseInteger(number))
      return failure();
  }
  text.assign(start, last + 1);
  return success();
}

/// `(%x) in_shardings=[..] out_shardings=[..] manual_axes={"a"} (%own: type)
/// {..}`.
ParseResult OpReader::parseManualComputation() {
  auto parseShardings = [&](StringRef key) -> ParseResult {
    SmallVector<std::string> items;
    if (parser.parseKeyword(key) || parser.parseEqual() ||
        parseList([&] { return parseSharding(items.emplace_back()); }))
      return failure();
    state.addAttribute(
        key, getText("sharding_per_value<[" + llvm::join(items, ", ") + "]>",
                     "sdy"));
    return success();
  };
  SmallVector<std::string> axes;
  auto parseAxis = [&] {
    std::string axis;
    ParseResult result = parser.parseString(&axis);
    llvm::raw_string_ostream(axes.emplace_back())
        << builder.getStringAttr(axis);
    return result;
  };
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseOperandList(operands, AsmParser::Delimiter::Paren) ||
      parseShardings("in_shardings") || parseShardings("out_shardings") ||
      parser.parseKeyword("manual_axes") || parser.parseEqual() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces, parseAxis) ||
      parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren,
                               /*allowType=*/true))
    return failure();
  state.addAttribute(
      "manual_axes",
      getText("manual_axes{" + llvm::join(axes, ", ") + "}", "sdy"));
  return parser.parseRegion(*state.addRegion(), arguments,
                            /*enableNameShadowing=*/true);
}

ParseResult OpReader::parseHead() {
  StringAttr text;
  if (name == "custom_call")
    return failure(
        parser.parseSymbolName(text, "call_target_name", state.attributes) ||
        parser.parseOperandList(operands, AsmParser::Delimiter::Paren));
  if (name == "composite")
    return failure(parser.parseAttribute(text, "name", state.attributes) ||
                   parser.parseOperandList(operands));
  if (name == "get_tuple_element")
    return failure(parser.parseOperand(operands.emplace_back(),
                                       /*allowResultNumber=*/true) ||
                   parser.parseLSquare() || parseIntegerAs("index") ||
                   parser.parseRSquare());
  if (std::string unused; name == "sharding_constraint" || name == "reshard")
    return failure(parser.parseOperand(operands.emplace_back()) ||
                   parseSharding(unused));
  if (name == "manual_computation")
    return parseManualComputation();
  if (name == "partition_id")
    return success();
  if (name == "convolution")
    return parseConvolution();
  if (name == "slice")
    return parseSlice();
  if (name == "reduce")
    return parseReduce();
  return parser.parseCommaSeparatedList(name == "top_k"
                                            ? AsmParser::Delimiter::Paren
                                            : AsmParser::Delimiter::None,
                                        [&] { return parseItem(); });
}

ParseResult OpReader::parseTypes() {
  SmallVector<Type> listed, inputs;
  if (parser.parseColonTypeList(listed))
    return failure();
  auto tuple = dyn_cast<TupleType>(listed.front());
  if (auto function = dyn_cast<FunctionType>(listed.front())) {
    llvm::append_range(inputs, function.getInputs());
    state.addTypes(function.getResults());
  } else if (parser.parseOptionalArrowTypeList(state.types)) {
    return failure();
  } else if (!state.types.empty() || name == "return") {
    inputs = listed;
  } else if (name == "optimization_barrier") {
    inputs = listed;
    state.addTypes(listed);
  } else if (name == "tuple" && tuple) {
    llvm::append_range(inputs, tuple.getTypes());
    state.addTypes(tuple);
  } else {
    // One type for all, after that of select's condition.
    inputs.assign(operands.size(), listed.back());
    if (name == "select" && !inputs.empty())
      inputs.front() = listed.front();
    state.addTypes(listed.back());
  }
  return parser.resolveOperands(operands, inputs, parser.getNameLoc(),
                                state.operands);
}

ParseResult OpReader::read() {
  if (name == "mesh") {
    StringAttr symbol;
    std::string axes;
    if (parser.parseSymbolName(symbol, "sym_name", state.attributes) ||
        parser.parseEqual() || parseSharding(axes))
      return failure();
    state.addAttribute("mesh", getText("mesh" + axes, "sdy"));
    return parser.parseOptionalAttrDict(state.attributes);
  }
  if (name == "while")
    return parseWhile();
  // A branch or a loop may return nothing.
  if (name == "return")
    return failure(parser.parseOperandList(operands) ||
                   parser.parseOptionalAttrDict(state.attributes) ||
                   (!operands.empty() && parseTypes()));
  if (name == "constant") {
    ElementsAttr value;
    if (parser.parseOptionalAttrDict(state.attributes) ||
        parser.parseAttribute(value, "value", state.attributes))
      return failure();
    state.addTypes(value.getType());
    return success();
  }
  if (parseHead() || parser.parseOptionalAttrDict(state.attributes) ||
      parseTypes())
    return failure();
  if (reducer.empty())
    return name == "reduce" ? parseReducer() : ParseResult(success());
  buildReducer();
  return success();
}

ParseResult sl::readStandInOp(OpAsmParser &parser, OperationState &state) {
  return OpReader(parser, state).read();
}
