//===- Arithmetic.cpp - Integer, float and logical instructions -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An approximate instruction gives the exact result, which its bounds allow.
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"
#include "scaleloom/Layout/ElementType.h"

#include <cmath>
#include <limits>

using namespace scaleloom;
using namespace scaleloom::sim;

namespace {
/// f16 or bf16, held in a double. Arithmetic on these types is exact in f64, or
/// its rounding there does not change the final result.
template <ElementType Element> struct Narrow {
  Narrow(double value) : value(value) {}    // NOLINT(*-explicit-*)
  operator double() const { return value; } // NOLINT(*-explicit-*)

  static constexpr ElementType kElement = Element;
  double value;
};
} // namespace

template <typename T>
concept IsNarrow = requires { T::kElement; };

template <typename T> static T fromSlot(uint64_t slot) {
  if constexpr (IsNarrow<T>)
    return decode(T::kElement, slot);
  else if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(uint32_t(slot));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(slot);
  else
    return T(slot);
}

template <typename T> static uint64_t toSlot(T value) {
  // Except in f64, a GPU's arithmetic returns only the canonical NaN.
  if constexpr (IsNarrow<T>)
    return std::isnan(value.value) ? 0x7FFF : encode(T::kElement, value);
  else if constexpr (std::is_same_v<T, float>)
    return std::isnan(value) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return uint64_t(value);
}

/// As `map` below, for a packed type such as f16x2: applies `function` to each
/// half. setp has two results, and writes one half to each.
template <typename... In, size_t... Index>
static Handler mapHalves(const Decoder &decoder, auto function,
                         std::index_sequence<Index...>) {
  return [function, half = Type{'b', decoder.halfBits},
          results = decoder.list(0, decoder.name == "setp" ? 2 : 1),
          inputs = std::array{&decoder.value(Index + 1)...}](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      auto compute = [&](int shift) {
        return half.truncate(toSlot(function(fromSlot<In>(
            half.truncate(warp[*inputs[Index]][lane] >> shift))...)));
      };
      const uint64_t low = compute(0), high = compute(half.bits);
      warp[results.back()][lane] = high;
      warp[results.front()][lane] =
          results.size() == 2 ? low : low | high << half.bits;
    });
  };
}

/// `result = function(operands...)` in each lane, with operands of the types
/// `In`.
template <typename... In>
static Handler map(const Decoder &decoder, auto function) {
  if (decoder.size() != sizeof...(In) + 1)
    decoder.refuse();
  if (decoder.halfBits)
    return mapHalves<In...>(decoder, function,
                            std::index_sequence_for<In...>());
  return [&]<size_t... Index>(std::index_sequence<Index...>) -> Handler {
    return [function,
            slots = std::array{decoder.value(0).slot,
                               decoder.value(Index + 1).slot...}](Warp &warp) {
      uint64_t *file = warp.slots.data();
      std::array<uint64_t, kLanes> results;
      for (size_t lane = 0; lane < kLanes; ++lane)
        results[lane] = toSlot(function(
            fromSlot<In>(file[size_t(slots[Index + 1]) * kLanes + lane])...));
      uint64_t *result = file + size_t(slots[0]) * kLanes;
      if (warp.active == ~Mask(0))
        std::ranges::copy(results, result);
      else
        forEachLane(warp.active,
                    [&](int lane) { result[lane] = results[lane]; });
    };
  }(std::index_sequence_for<In...>());
}

template <typename T> static Handler decodeComparison(Decoder &decoder) {
  // For each comparison, the outcomes that make it true, as a bit mask: 1 for
  // less, 2 for equal, 4 for greater and 8 for unordered.
  static constexpr std::pair<std::string_view, int> tests[] = {
      {"lt", 1},   {"eq", 2},   {"le", 3},   {"gt", 4},   {"ne", 5},
      {"ge", 6},   {"num", 7},  {"nan", 8},  {"ltu", 9},  {"equ", 10},
      {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}, {"lo", 1},
      {"ls", 3},   {"hi", 4},   {"hs", 6}};
  for (auto [name, outcomes] : tests)
    if (decoder.take(name))
      return map<T, T>(decoder, [outcomes](T a, T b) {
        return (outcomes & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0;
      });
  decoder.refuse();
}

/// For the arithmetic that Blackwell added. It has no feature of its own, so
/// the FP4 conversions, which the same chips have, stand for it.
static void requireBlackwell(const Decoder &d) {
  if (std::ranges::count(d.chip.features, feature::kFp4Conversion) == 0)
    fail(d.chip.name, " lacks this instruction");
}

template <typename T> static Handler decodeExtreme(Decoder &d) {
  auto choose = [isMax = d.name == "max", keepsNaN = d.take("NaN")](T a,
                                                                    T b) -> T {
    if (std::isnan(double(a)) || std::isnan(double(b)))
      return std::isnan(double(a)) == keepsNaN ? a : b;
    return (a < b || (a == b && std::signbit(double(a)))) == isMax ? b : a;
  };
  if (d.size() != 4)
    return map<T, T>(d, choose);
  requireBlackwell(d);
  return map<T, T, T>(
      d, [choose](T a, T b, T c) { return choose(choose(a, b), c); });
}

template <typename T> static Handler decodeFloat(Decoder &d) {
  const std::string_view name = d.name;
  if (name == "setp")
    return decodeComparison<T>(d);
  if (name == "min" || name == "max")
    return decodeExtreme<T>(d);
  if (name == "testp" && d.take("infinite"))
    return map<T>(d, [](T a) { return std::isinf(double(a)); });

  static constexpr uint64_t sign = uint64_t(1)
                                   << (IsNarrow<T> ? 15 : 8 * sizeof(T) - 1);
  if (name == "abs")
    return map<uint64_t>(d, [](uint64_t a) { return a & ~sign; });
  if (name == "neg")
    return map<uint64_t>(d, [](uint64_t a) { return a ^ sign; });
  if (name == "copysign")
    return map<uint64_t, uint64_t>(
        d, [](uint64_t a, uint64_t b) { return (a & sign) | (b & ~sign); });

  using Wide = std::conditional_t<IsNarrow<T>, double, T>;
  d.takeAny({"rn", "approx", "full"});
  if (name == "add")
    return map<T, T>(d, [](Wide a, Wide b) -> T { return a + b; });
  if (name == "sub")
    return map<T, T>(d, [](Wide a, Wide b) -> T { return a - b; });
  if (name == "mul")
    return map<T, T>(d, [](Wide a, Wide b) -> T { return a * b; });
  if (name == "fma")
    return map<T, T, T>(
        d,
        [isRelu = IsNarrow<T> && d.take("relu")](Wide a, Wide b, Wide c) -> T {
          const Wide sum = std::fma(a, b, c);
          return isRelu && sum <= 0 ? 0 : sum;
        });
  if constexpr (!IsNarrow<T>) {
    if (name == "div")
      return map<T, T>(d, std::divides());
    if (name == "rcp")
      return map<T>(d, [](T a) { return 1 / a; });
    if (name == "sqrt")
      return map<T>(d, [](T a) { return std::sqrt(a); });
    if (name == "ex2" && d.take("ftz"))
      return map<T>(d, [](T a) { return a < -126 ? 0 : std::exp2(a); });
    if (name == "ex2")
      return map<T>(d, [](T a) { return std::exp2(a); });
  }
  d.refuse();
}

/// add, sub or fma in f32, where all inputs but the last are f16 or bf16.
static Handler decodeMixedPrecision(Decoder &d, ElementType narrow) {
  requireBlackwell(d);
  d.take("rn");
  auto widen = [narrow](uint16_t bits) { return float(decode(narrow, bits)); };
  if (d.name == "fma")
    return map<uint16_t, uint16_t, float>(
        d, [=](uint16_t a, uint16_t b, float c) {
          return std::fma(widen(a), widen(b), c);
        });
  if (d.name != "add" && d.name != "sub")
    d.refuse();
  return map<uint16_t, float>(
      d, [=, sign = d.name == "add" ? 1.0F : -1.0F](uint16_t a, float c) {
        return widen(a) + sign * c;
      });
}

template <typename T> static Handler decodeProduct(Decoder &d) {
  using Wide = std::conditional_t<
      sizeof(T) < 8, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
      std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>>;
  const int shift = d.takeAny({"lo", "wide"}).empty()
                        ? (d.require({"hi"}), 8 * sizeof(T))
                        : 0;
  auto multiply = [shift](T a, T b) {
    return uint64_t(Wide(a) * Wide(b) >> shift);
  };
  if (d.name == "mul")
    return map<T, T>(d, multiply);
  return map<T, T, uint64_t>(
      d, [multiply](T a, T b, uint64_t c) { return multiply(a, b) + c; });
}

template <typename T> static Handler decodeBitField(Decoder &d) {
  using U = std::make_unsigned_t<T>;
  static constexpr int bits = 8 * sizeof(T);
  auto getOnes = [](int count) {
    return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
  };
  if (d.name == "bfi")
    return map<U, U, uint8_t, uint8_t>(
        d, [=](U field, U into, int start, int length) -> uint64_t {
          return start >= bits ? into
                               : (into & ~(getOnes(length) << start)) |
                                     (field & getOnes(length)) << start;
        });
  return map<T, uint8_t, uint8_t>(d, [=](T a, int start, int length) {
    uint64_t field =
        (start >= bits ? (a < 0 ? -1 : 0) : a >> start) & getOnes(length);
    return std::is_signed_v<T> && length > 0 &&
                   field >> (std::min(length, bits) - 1) & 1
               ? field | ~getOnes(length)
               : field;
  });
}

/// add.cc, addc, sub.cc and subc, from which LLVM builds integers of more than
/// 64 bits. For a subtraction, the carry is a borrow.
template <typename U> static Handler decodeCarry(Decoder &d, bool setsCarry) {
  return [setsCarry, adds = d.name.starts_with("add"),
          takesCarry = d.name.ends_with('c'), &result = d.value(0),
          &left = d.value(1), &right = d.value(2)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      using Wide = unsigned __int128;
      const Wide a = U(warp[left][lane]),
                 b = Wide(U(warp[right][lane])) +
                     (takesCarry && warp.carries[lane]),
                 whole = adds ? a + b : a - b;
      warp[result][lane] = U(whole);
      if (setsCarry)
        warp.carries[lane] = whole != U(whole);
    });
  };
}

template <typename T> static Handler decodeInteger(Decoder &d) {
  using U = std::make_unsigned_t<T>;
  static constexpr uint32_t bits = 8 * sizeof(T);
  const std::string_view name = d.name;
  if (name == "setp")
    return decodeComparison<T>(d);
  if (name == "mul" || name == "mad")
    return decodeProduct<T>(d);
  if (name == "bfe" || name == "bfi")
    return decodeBitField<T>(d);
  if (const bool setsCarry =
          (name.starts_with("add") || name.starts_with("sub")) && d.take("cc");
      setsCarry || name == "addc" || name == "subc")
    return decodeCarry<U>(d, setsCarry);
  if (name == "add")
    return map<uint64_t, uint64_t>(d, std::plus());
  if (name == "sub")
    return map<uint64_t, uint64_t>(d, std::minus());
  if (name == "neg")
    return map<uint64_t>(d, std::negate());
  if (name == "abs")
    return map<T>(d, [](T a) { return a < 0 ? -uint64_t(a) : uint64_t(a); });
  if (name == "min" || name == "max")
    return map<T, T>(
        d, [isMax = name == "max",
            floor = d.take("relu") ? T(0)
                                   : std::numeric_limits<T>::min()](T a, T b) {
          return std::max(isMax ? std::max(a, b) : std::min(a, b), floor);
        });
  if (name == "div" || name == "rem")
    return map<T, T>(d, [isQuotient = name == "div"](T a, T b) -> uint64_t {
      if (b == 0 || (std::is_signed_v<T> && b == T(-1)))
        return b == 0 ? ~uint64_t(0) : isQuotient ? -uint64_t(a) : 0;
      return isQuotient ? a / b : a % b;
    });
  if (name == "shl")
    return map<uint64_t, uint32_t>(d, [](uint64_t a, uint32_t count) {
      return count >= bits ? 0 : a << count;
    });
  if (name == "shr")
    return map<T, uint32_t>(d, [](T a, uint32_t count) {
      return count >= bits ? T(a < 0 ? -1 : 0) : T(a >> count);
    });
  if (name == "clz")
    return map<U>(d, [](U a) { return std::countl_zero(a); });
  if (name == "szext" && d.take("clamp"))
    return map<T, uint32_t>(d, [](T a, uint32_t count) {
      return count == 0      ? T(0)
             : count >= bits ? a
                             : T(T(U(a) << (bits - count)) >> (bits - count));
    });
  if (name == "brev")
    return map<U>(d, [](U a) {
      uint64_t reversed = 0;
      for (uint32_t bit = 0; bit < bits; ++bit)
        reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  if (name == "popc")
    return map<U>(d, [](U a) { return std::popcount(a); });
  d.refuse();
}

static uint32_t permuteBytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int byte = 0; byte < 4; ++byte, selectors >>= 4) {
    auto chosen = uint8_t((uint64_t(b) << 32 | a) >> (selectors & 7) * 8);
    result |= uint32_t(selectors & 8 ? uint8_t(int8_t(chosen) >> 7) : chosen)
              << byte * 8;
  }
  return result;
}

/// The instructions whose effect does not depend on their type. Returns null
/// for any other.
static Handler decodeBitwise(Decoder &d) {
  using Bits = uint64_t;
  if (d.name == "and")
    return map<Bits, Bits>(d, std::bit_and());
  if (d.name == "or")
    return map<Bits, Bits>(d, std::bit_or());
  if (d.name == "xor")
    return map<Bits, Bits>(d, std::bit_xor());
  if (d.name == "not")
    return map<Bits>(d, std::bit_not());
  if (d.name == "selp")
    return map<Bits, Bits, Bits>(d, [](Bits a, Bits b, Bits condition) {
      return condition & 1 ? a : b;
    });
  if (d.name == "lop3")
    return map<Bits, Bits, Bits, Bits>(
        d, [](Bits a, Bits b, Bits c, Bits table) {
          Bits result = 0;
          for (int row = 0; row < 8; ++row)
            if (table >> row & 1)
              result |=
                  (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
          return result;
        });
  if (d.name == "prmt" && d.take("f4e"))
    return map<uint32_t, uint32_t, uint32_t>(
        d, [](uint32_t low, uint32_t high, uint32_t first) {
          return (uint64_t(high) << 32 | low) >> first % 4 * 8;
        });
  if (d.name == "prmt")
    return map<uint32_t, uint32_t, uint32_t>(d, permuteBytes);
  if (d.name != "shf")
    return nullptr;
  const bool isLeft = d.takeAny({"l", "r"}) == "l",
             wraps = d.takeAny({"wrap", "clamp"}) == "wrap";
  return map<uint32_t, uint32_t, uint32_t>(
      d, [=](uint32_t low, uint32_t high, uint32_t count) {
        count = wraps ? count % 32 : std::min(count, 32U);
        return (uint64_t(high) << 32 | low) >> (isLeft ? 32 - count : count);
      });
}

/// Decodes an instruction on a packed pair, such as f16x2. Returns null for any
/// other type.
static Handler decodePair(Decoder &d) {
  const std::string_view type =
      d.takeAny({"f32x2", "f16x2", "bf16x2", "s16x2", "u16x2"});
  if (type.empty())
    return nullptr;
  auto isOneOf = [&](Decoder::Names names) {
    return std::ranges::count(names, d.name) > 0;
  };
  d.halfBits = type == "f32x2" ? 32 : 16;
  if (type == "f16x2")
    return decodeFloat<Narrow<ElementType::F16>>(d);
  if (type == "bf16x2")
    return decodeFloat<Narrow<ElementType::BF16>>(d);
  if (type == "f32x2" && isOneOf({"add", "sub", "mul", "fma"})) {
    requireBlackwell(d);
    return decodeFloat<float>(d);
  }
  if (type == "f32x2" || !isOneOf({"add", "min", "max"}))
    d.refuse();
  return type == "s16x2" ? decodeInteger<int16_t>(d)
                         : decodeInteger<uint16_t>(d);
}

/// dp4a: adds the products of four pairs of bytes to a sum.
static Handler decodeDotOfBytes(Decoder &d) {
  const Type left = {d.takeType().kind, 8}, right = {d.takeType().kind, 8};
  return map<uint32_t, uint32_t, uint32_t>(
      d, [=](uint32_t a, uint32_t b, uint32_t sum) {
        for (int shift = 0; shift < 32; shift += 8)
          sum += uint32_t(left.extend(a >> shift) * right.extend(b >> shift));
        return sum;
      });
}

Handler sim::decodeArithmetic(Decoder &d) {
  if (d.name == "dp4a")
    return decodeDotOfBytes(d);
  static constexpr std::string_view names[] = {
      "abs",  "add",      "addc", "and",  "bfe",   "bfi",   "brev",
      "clz",  "copysign", "div",  "ex2",  "fma",   "lop3",  "mad",
      "max",  "min",      "mul",  "neg",  "not",   "or",    "popc",
      "prmt", "rcp",      "rem",  "selp", "setp",  "shf",   "shl",
      "shr",  "sqrt",     "sub",  "subc", "szext", "testp", "xor"};
  if (std::ranges::find(names, d.name) == std::end(names))
    return nullptr;
  if (Handler handler = decodePair(d))
    return handler;
  if (d.statement.opcode.ends_with(".bf16") &&
      d.statement.opcode.find(".f32") == std::string::npos && d.take("bf16"))
    return decodeFloat<Narrow<ElementType::BF16>>(d);
  const Type type = d.takeType();
  if (Handler handler = decodeBitwise(d))
    return handler;
  if (const std::string_view narrow = d.takeAny({"f16", "bf16"});
      !narrow.empty() && type.kind == 'f' && type.bits == 32)
    return decodeMixedPrecision(d, narrow == "f16" ? ElementType::F16
                                                   : ElementType::BF16);
  if (type.kind == 'f' && type.bits >= 32)
    return type.bits == 32 ? decodeFloat<float>(d) : decodeFloat<double>(d);
  if (type.kind == 'f' && type.bits == 16)
    return decodeFloat<Narrow<ElementType::F16>>(d);
  const bool isSigned = type.kind == 's';
  switch (type.kind == 'f' ? 0 : type.bits) {
  case 16:
    return isSigned ? decodeInteger<int16_t>(d) : decodeInteger<uint16_t>(d);
  case 32:
    return isSigned ? decodeInteger<int32_t>(d) : decodeInteger<uint32_t>(d);
  case 64:
    return isSigned ? decodeInteger<int64_t>(d) : decodeInteger<uint64_t>(d);
  default:
    d.refuse();
  }
}
