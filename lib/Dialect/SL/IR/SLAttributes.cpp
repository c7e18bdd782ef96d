//===- SLAttributes.cpp - Formats and layouts -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Parsers.h"
#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "support/Spelling.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::sl;

#include "scaleloom/Dialect/SL/IR/SLEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "scaleloom/Dialect/SL/IR/SLAttributes.cpp.inc"

static_assert(int(Rule::Xla) == int(QuantizeRule::Xla) &&
              int(Rule::Nearest) == int(QuantizeRule::Nearest));

void SLDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "scaleloom/Dialect/SL/IR/SLAttributes.cpp.inc"
      >();
}

llvm::hash_code scaleloom::hash_value(const Format &format) {
  llvm::hash_code hash = llvm::hash_combine(format.element, format.zero);
  for (const ScaleLevel &level : format.levels)
    hash = llvm::hash_combine(hash, level.type, level.rows, level.columns);
  return hash;
}

llvm::hash_code scaleloom::hash_value(const Layout &layout) {
  return llvm::hash_value(layout.toString());
}

const Format &FormatAttr::getValue() const { return getImpl()->stored; }
const Layout &LayoutAttr::getValue() const { return getImpl()->stored; }

LogicalResult FormatAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Format stored) { // NOLINT(*-value-param)
  if (std::optional<std::string> fault = stored.findFault())
    return emitError() << *fault;
  return success();
}

/// Reports a `word` that is no element type and, if `mayBeFormat`, no format's
/// name either.
static ParseResult refuseWord(AsmParser &parser, SMLoc location, StringRef word,
                              bool mayBeFormat) {
  InFlightDiagnostic error =
      parser.emitError(location, "unknown ")
      << (mayBeFormat ? "format '" : "type '") << word
      << "'; use a type such as si8, f4E2M1FN, f8E4M3FN or f16";
  std::vector<std::string> choices;
  if (mayBeFormat) {
    for (const scaleloom::NamedFormat &named : scaleloom::getNamedFormats())
      choices.emplace_back(named.name);
    error << ", or one of " << llvm::join(choices, ", ");
  }
  for (int index = 0; index < scaleloom::kNumElementTypes; ++index)
    if (const auto type = ElementType(index); isTable(type))
      choices.emplace_back(getName(type));
    else if (isFloat(type))
      choices.push_back(
          llvm::to_string(getScalarType(parser.getContext(), type)));
  return error << scaleloom::suggest(word, choices);
}

/// `mayBeFormat` is for the error: a format's name could stand here too.
static ParseResult parseElementType(AsmParser &parser, ElementType &result,
                                    bool mayBeFormat = false) {
  // MLIR has no types for tables.
  for (int index = 0; index < scaleloom::kNumElementTypes; ++index)
    if (result = ElementType(index);
        isTable(result) &&
        succeeded(parser.parseOptionalKeyword(getName(result))))
      return success();
  SMLoc location = parser.getCurrentLocation();
  Type type;
  const OptionalParseResult parsed = parser.parseOptionalType(type);
  if (StringRef word;
      !parsed.has_value() && succeeded(parser.parseOptionalKeyword(&word)))
    return refuseWord(parser, location, word, mayBeFormat);
  if (parsed.has_value() ? *parsed : parser.parseType(type))
    return failure();
  if (type.isSignlessInteger())
    return parser.emitError(location, "a format states its sign; write 's")
           << llvm::to_string(type) << "' or 'u" << llvm::to_string(type)
           << "'";
  std::optional<ElementType> known = lookupElementType(type);
  if (!known)
    return parser.emitError(location)
           << type << " is not supported; use a type such as si8, f4E2M1FN, "
           << "f8E4M3FN or f16";
  result = *known;
  return success();
}

static ParseResult parseBlockExtent(AsmParser &parser, int64_t &extent) {
  extent = ScaleLevel::kAll;
  SMLoc location = parser.getCurrentLocation();
  if (succeeded(parser.parseOptionalStar()))
    return success();
  if (parser.parseInteger(extent))
    return failure();
  if (extent < 1 || extent > kMaxExtent)
    return parser.emitError(
        location, "a block extent is positive, or '*' for the whole axis");
  return success();
}

static ParseResult parseLevel(AsmParser &parser, ScaleLevel &level) {
  return failure(parseElementType(parser, level.type) ||
                 parser.parseKeyword("per") || parser.parseLSquare() ||
                 parseBlockExtent(parser, level.rows) || parser.parseComma() ||
                 parseBlockExtent(parser, level.columns) ||
                 parser.parseRSquare());
}

static ParseResult parseFormatField(AsmParser &parser, Format &format) {
  SMLoc location = parser.getCurrentLocation();
  StringRef key;
  if (parser.parseKeyword(&key) || parser.parseEqual())
    return failure();
  if (key == "zero")
    return parser.parseInteger(format.zero);
  if (key == "round")
    return parseElementType(parser, format.rounding.emplace());
  if (key == "scales" || key == "offset")
    return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
      format.levels.emplace_back().isOffset = key == "offset";
      return parseLevel(parser, format.levels.back());
    });
  return parser.emitError(location, "unknown field '")
         << key << "'; write 'zero', 'scales', 'offset' or 'round'";
}

Attribute FormatAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  for (const scaleloom::NamedFormat &named : scaleloom::getNamedFormats())
    if (succeeded(parser.parseOptionalKeyword(named.name)))
      return parser.parseGreater() ? Attribute()
                                   : get(parser.getContext(), named.format);

  Format format = {};
  if (parseElementType(parser, format.element, /*mayBeFormat=*/true))
    return {};
  while (succeeded(parser.parseOptionalComma()))
    if (parseFormatField(parser, format))
      return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<FormatAttr>(location, parser.getContext(), format);
}

ParseResult sl::parseFormatAttr(AsmParser &parser, FormatAttr &format) {
  const SMLoc location = parser.getCurrentLocation();
  Type type;
  StringRef word;
  const OptionalParseResult parsed = parser.parseOptionalType(type);
  if (parsed.has_value() && failed(*parsed))
    return failure();
  if (!type && failed(parser.parseOptionalKeyword(&word)))
    return parser.parseAttribute(format);
  if (!type && !scaleloom::lookupFormat(word))
    return refuseWord(parser, location, word, /*mayBeFormat=*/true);
  return parser.emitError(location,
                          "a format is an attribute; write '#sl.format<")
         << (type ? llvm::to_string(type) : word.str()) << ">'";
}

void FormatAttr::print(AsmPrinter &printer) const {
  printer << "<" << spell(getValue()) << ">";
}

LogicalResult SLDialect::addLayoutName(StringRef name, const Layout &layout) {
  auto isInName = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  std::string error;
  if (name.empty() || !llvm::isAlpha(name[0]) ||
      !llvm::all_of(name, isInName) || parseLayout(name, error))
    return emitError(UnknownLoc::get(getContext()), "the layout name '")
           << name << "' is taken, or is no identifier";
  layoutNames.emplace_back(name.str(), layout);
  return success();
}

std::optional<Layout> SLDialect::parseLayout(StringRef text,
                                             std::string &error) const {
  for (const auto &[name, layout] : layoutNames)
    if (name == text)
      return layout;
  return Layout::parse(text, error);
}

std::optional<StringRef> SLDialect::getLayoutName(const Layout &layout) const {
  if (std::optional<std::string_view> name = layout.getName())
    return StringRef(*name);
  for (const auto &[name, named] : layoutNames)
    if (named == layout)
      return StringRef(name);
  return std::nullopt;
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  std::string text, error;
  if (parser.parseLess() || parser.parseKeywordOrString(&text) ||
      parser.parseGreater())
    return {};
  if (std::optional<Layout> layout =
          parser.getContext()->getLoadedDialect<SLDialect>()->parseLayout(
              text, error))
    return get(parser.getContext(), *layout);
  parser.emitError(location, error);
  return {};
}

void LayoutAttr::print(AsmPrinter &printer) const {
  if (std::optional<StringRef> name =
          cast<SLDialect>(getDialect()).getLayoutName(getValue()))
    printer << "<" << *name << ">";
  else
    printer << "<\"" << getValue().toString() << "\">";
}
