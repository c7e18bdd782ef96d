//===- Conversions.cpp - mov, cvt and cvta --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"
#include "scaleloom/Layout/ElementType.h"

#include <cmath>

using namespace scaleloom;
using namespace scaleloom::sim;

static Handler mapBits(const Decoder &decoder, auto function) {
  return [function, &result = decoder.value(0),
          &input = decoder.value(1)](Warp &warp) {
    uint64_t *to = warp[result], *from = warp[input];
    forEachLane(warp.active,
                [&](int lane) { to[lane] = function(from[lane]); });
  };
}

/// With a list on either side, it packs or unpacks, low part first.
static Handler decodeMove(Decoder &decoder) {
  const Type type = decoder.takeType();
  std::span<const Operand> results = decoder.list(0, 0),
                           inputs = decoder.list(1, 0);
  if (type.bits > 64 && inputs.size() == 2 && results[0].bits > 64)
    return [=](Warp &warp) {
      forEachLane(warp.active, [&](int lane) {
        warp[results[0]][lane] = warp[inputs[0]][lane];
        warp[results[0]][kLanes + lane] = warp[inputs[1]][lane];
      });
    };
  if (type.bits > 64 || std::max(results.size(), inputs.size()) > 4)
    decoder.refuse();
  if (results.size() == 1 && inputs.size() == 1)
    return mapBits(decoder, std::identity());
  return [=](Warp &warp) {
    const Type part = {'b', type.bits / int(inputs.size())};
    forEachLane(warp.active, [&](int lane) {
      uint64_t whole = 0;
      for (size_t index = 0; index < inputs.size(); ++index)
        whole |= part.truncate(warp[inputs[index]][lane]) << index * part.bits;
      for (size_t index = 0; index < results.size(); ++index)
        warp[results[index]][lane] =
            whole >> index * type.bits / results.size();
    });
  };
}

static ElementType takeElement(Decoder &decoder, bool &isPair) {
  using enum ElementType;
  static const std::map<std::string_view, ElementType> types = {
      {"u8", U8},     {"s8", I8},     {"u16", U16},  {"s16", I16},
      {"u32", U32},   {"s32", I32},   {"u64", U64},  {"s64", I64},
      {"f16", F16},   {"bf16", BF16}, {"f32", F32},  {"f64", F64},
      {"e4m3", E4M3}, {"e5m2", E5M2}, {"e2m1", E2M1}};
  std::string_view name = decoder.takeNext();
  isPair = name.ends_with("x2");
  auto found = types.find(name.substr(0, name.size() - (isPair ? 2 : 0)));
  if (found == types.end())
    decoder.refuse();
  if (found->second == E2M1)
    decoder.requireFeature(feature::kFp4Conversion);
  return found->second;
}

static Type toIntegerType(ElementType type) {
  return {getInfo(type).kind == ElementInfo::Kind::Signed ? 's' : 'u',
          getBitWidth(type)};
}

static Handler decodeConvert(Decoder &decoder) {
  const std::string_view rounding =
      decoder.takeAny({"rn", "rni", "rzi", "rmi", "rpi"});
  bool toPair = false, fromPair = false;
  const ElementType to = takeElement(decoder, toPair),
                    from = takeElement(decoder, fromPair);
  if (toPair && from == ElementType::F32 && getBitWidth(to) == 16)
    return [=, &result = decoder.value(0), &high = decoder.value(1),
            &low = decoder.value(2)](Warp &warp) {
      forEachLane(warp.active, [&](int lane) {
        warp[result][lane] = encode(to, decode(from, warp[high][lane])) << 16 |
                             encode(to, decode(from, warp[low][lane]));
      });
    };
  if (toPair != fromPair)
    decoder.refuse();
  if (toPair)
    return mapBits(decoder, [=](uint64_t pair) {
      return encode(to, decode(from, pair)) |
             encode(to, decode(from, pair >> getBitWidth(from)))
                 << getBitWidth(to);
    });
  if (!isFloat(from) && !isFloat(to))
    return mapBits(decoder,
                   [to = toIntegerType(to), from = toIntegerType(from)](
                       uint64_t bits) { return to.extend(from.extend(bits)); });
  if (!isFloat(from))
    return mapBits(decoder, [to, from = toIntegerType(from)](uint64_t bits) {
      auto convert = [&](auto value) {
        return encode(to,
                      to == ElementType::F32 ? float(value) : double(value));
      };
      return from.kind == 's' ? convert(int64_t(from.extend(bits)))
                              : convert(from.extend(bits));
    });
  const char direction = rounding.ends_with('i') ? rounding[1] : '\0';
  return mapBits(decoder, [=](uint64_t bits) {
    double value = decode(from, bits);
    value = direction == 'n'   ? std::nearbyint(value)
            : direction == 'z' ? std::trunc(value)
            : direction == 'm' ? std::floor(value)
            : direction == 'p' ? std::ceil(value)
                               : value;
    return isFloat(to) ? encode(to, value)
                       : toIntegerType(to).extend(encode(to, value));
  });
}

static Handler decodeConvertAddress(Decoder &decoder) {
  const bool isToSpace = decoder.take("to");
  const Space space = decoder.takeSpace();
  decoder.require({"u64"});
  const uint64_t window =
      space == Space::Global ? 0 : uint64_t(space) << kSpaceShift;
  return mapBits(decoder, [=](uint64_t address) {
    return isToSpace ? address - window : address + window;
  });
}

Handler sim::decodeConversion(Decoder &decoder) {
  if (decoder.name == "mov")
    return decodeMove(decoder);
  if (decoder.name == "cvt")
    return decodeConvert(decoder);
  return decoder.name == "cvta" ? decodeConvertAddress(decoder) : nullptr;
}
