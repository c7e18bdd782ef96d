//===- Random.cpp - Counter-based random bits -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The ciphers are from Salmon et al., "Parallel random numbers: as easy as 1,
// 2, 3" (2011). Which counter gives which element is XLA's choice, and so ours.
//
//===----------------------------------------------------------------------===//

#include "Scalars.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// Builds the ciphers, on words of 32 bits.
struct Ciphers {
  using Words = SmallVector<Value, 4>;

  explicit Ciphers(IndexBuilder &at)
      : word{at.builder, at.location, ElementType::U32},
        pair{at.builder, at.location, ElementType::U64} {}

  Value add(Value a, Value b) const { return word.make<arith::AddIOp>(a, b); }
  Value mix(Value a, Value b) const { return word.make<arith::XOrIOp>(a, b); }
  Value widen(Value a) const {
    return word.make<arith::ExtUIOp>(pair.getBitsType(), a);
  }
  /// The low word is first.
  Words split(Value both) const {
    return {word.make<arith::TruncIOp>(word.getBitsType(), both),
            word.make<arith::TruncIOp>(
                word.getBitsType(),
                word.make<arith::ShRUIOp>(both, pair.bits(32)))};
  }
  Value join(Value low, Value high) const {
    Value shifted = word.make<arith::ShLIOp>(widen(high), pair.bits(32));
    return word.make<arith::OrIOp>(shifted, widen(low));
  }

  /// Threefry-2x32, with 20 rounds.
  Words threefry(Words key, Words x) const {
    constexpr int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    Value parity = mix(key[0], key[1]);
    key.push_back(mix(parity, word.bits(0x1BD11BDA)));
    x = {add(x[0], key[0]), add(x[1], key[1])};
    for (int group = 1; group <= 5; ++group) {
      for (int rotation : rotations[(group - 1) % 2]) {
        x[0] = add(x[0], x[1]);
        Value up = word.make<arith::ShLIOp>(x[1], word.bits(rotation)),
              down = word.make<arith::ShRUIOp>(x[1], word.bits(32 - rotation));
        x[1] = mix(x[0], word.make<arith::OrIOp>(up, down));
      }
      x = {add(x[0], key[group % 3]), add(x[1], key[(group + 1) % 3])};
      x[1] = add(x[1], word.bits(group));
    }
    return x;
  }

  /// Philox-4x32, with 10 rounds.
  Words philox(Words key, Words x) const {
    auto multiply = [&](Value a, uint32_t factor) {
      Value wide = widen(a);
      return split(word.make<arith::MulIOp>(wide, pair.bits(factor)));
    };
    for (int round = 0; round < 10; ++round) {
      const Words p = multiply(x[0], 0xD2511F53),
                  q = multiply(x[2], 0xCD9E8D57);
      x = {mix(mix(q[1], x[1]), key[0]), q[0], mix(mix(p[1], x[3]), key[1]),
           p[0]};
      key = {add(key[0], word.bits(0x9E3779B9)),
             add(key[1], word.bits(0xBB67AE85))};
    }
    return x;
  }

  Scalars word, pair;
};

/// `rng_bit_generator`. Its state is a key, and then a counter of one or two
/// u64.
class BitGenerator {
public:
  BitGenerator(SourceOp &source, bool isThreefry)
      : source(source), shape(source.resultTypes[1].getShape()),
        type(getElementType(source.resultTypes[1])), isThreefry(isThreefry),
        perBlock((isThreefry ? 64 : 128) / std::max(getBitWidth(type), 32)) {
    if (shape.empty())
      shape = {1};
    // Threefry's two words are neighbours along the first even dimension, or
    // else along the longest.
    const auto *even =
        llvm::find_if(shape, [](int64_t size) { return size % 2 == 0; });
    pairedDim =
        (even != shape.end() ? even : llvm::max_element(shape)) - shape.begin();
  }

  Value createState() const {
    return createGenerated(
        source.builder, source.getLoc(), source.getResultType(),
        [&](IndexBuilder &at, ValueRange position) {
          const auto [low, high] = getCounter(at, at.get(countBlocks()));
          Value state = at.extract(source.operands[0], position);
          for (auto [index, word] : {std::pair(1, low), std::pair(2, high)})
            if (index == 1 || !isThreefry)
              state = at.make<arith::SelectOp>(
                  at.isBelow(at.add(position[0], -index), 1), word, state);
          return state;
        });
  }

  Value createBits() const {
    auto result = cast<RankedTensorType>(translateType(source.resultTypes[1]));
    return createGenerated(
        source.builder, source.getLoc(), result,
        [&](IndexBuilder &at, ValueRange position) {
          const Ciphers ciphers(at);
          const auto [block, part] = locate(at, position);
          const auto [low, high] = getCounter(at, block);
          Ciphers::Words key = ciphers.split(readState(at, 0)),
                         words = ciphers.split(low);
          if (!isThreefry)
            words.append(ciphers.split(high));
          words = isThreefry ? ciphers.threefry(key, words)
                             : ciphers.philox(key, words);
          Value bits;
          for (int64_t index = perBlock - 1; index >= 0; --index) {
            Value own =
                getBitWidth(type) == 64
                    ? ciphers.join(words[2 * index], words[2 * index + 1])
                    : words[index];
            bits = bits ? at.make<arith::SelectOp>(at.isBelow(part, index + 1),
                                                   own, bits)
                        : own;
          }
          const Scalars s = {at.builder, at.location, type};
          if (getBitWidth(type) < 32)
            bits = s.make<arith::TruncIOp>(s.getBitsType(), bits);
          return s.bitcast(bits, result.getElementType());
        });
  }

private:
  Value readState(IndexBuilder &at, int64_t index) const {
    return at.extract(source.operands[0], at.get(index));
  }

  /// The low and the high half of the counter, `blocks` on. In a state of two
  /// words, the key is also the high half.
  std::pair<Value, Value> getCounter(IndexBuilder &at, Value blocks) const {
    const Type i64 = at.builder.getI64Type();
    Value start = readState(at, 1),
          low = at.add(start, at.make<arith::IndexCastOp>(i64, blocks));
    Value carry = at.make<arith::ExtUIOp>(
        i64, at.make<arith::CmpIOp>(arith::CmpIPredicate::ult, low, start));
    return {low,
            at.add(readState(at, source.getShape()[0] > 2 ? 2 : 0), carry)};
  }

  int64_t countBlocks() const {
    const int64_t count = llvm::product_of(shape),
                  size = isThreefry ? shape[pairedDim] : count;
    return count / size * scaleloom::divideCeil(size, perBlock);
  }

  /// The block that holds an element, and its place in there.
  std::pair<Value, Value> locate(IndexBuilder &at, ValueRange position) const {
    Value flat = at.get(0), part = at.get(0);
    for (auto [dim, index] : llvm::enumerate(position)) {
      const int64_t shared = isThreefry && dim == pairedDim ? perBlock : 1;
      flat =
          at.add(at.multiply(flat, scaleloom::divideCeil(shape[dim], shared)),
                 at.divide(index, shared));
      if (shared > 1)
        part = at.remainder(index, shared);
    }
    if (isThreefry)
      return {flat, part};
    return {at.divide(flat, perBlock), at.remainder(flat, perBlock)};
  }

  SourceOp &source;
  SmallVector<int64_t> shape;
  ElementType type;
  bool isThreefry;
  /// How many elements one block of the cipher gives.
  int64_t perBlock;
  size_t pairedDim;
};
} // namespace

LogicalResult sl::translateBitGenerator(SourceOp &source) {
  if (failed(source.expectCounts(1, 2)) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))))
    return failure();
  const std::string text = source.getText("rng_algorithm");
  const StringRef algorithm = StringRef(text).rtrim('>');
  // XLA's default is Philox, on CPUs and GPUs alike.
  const bool isThreefry = algorithm.ends_with("THREE_FRY");
  if (!isThreefry && !algorithm.ends_with("PHILOX") &&
      !algorithm.ends_with("DEFAULT"))
    return source.error() << "needs the algorithm DEFAULT, THREE_FRY or PHILOX";
  ArrayRef<int64_t> state = source.getShape();
  if (source.getType() != ElementType::U64 || state.size() != 1 ||
      (state[0] != 2 && (isThreefry || state[0] != 3)))
    return source.error() << "needs a state of 2 ui64, or of 3 for Philox";
  if (!source.resultTypes[1].hasStaticShape() ||
      source.resultTypes[1].getNumElements() == 0)
    return source.error() << "needs a result that is static and not empty";
  const BitGenerator generator(source, isThreefry);
  source.results = {generator.createState(), generator.createBits()};
  return success();
}

/// `(key, key, data, data)`, as JAX lowered Threefry for GPUs before it wrote
/// out the rounds.
LogicalResult sl::translateThreefry(SourceOp &source) {
  if (failed(source.expectCounts(4, 2)) ||
      failed(source.expectResult(source.resultTypes[1].getShape(),
                                 ElementType::U32)) ||
      failed(expectSameOperands(source, 0, ElementType::U32)))
    return failure();
  if (source.resultTypes[1] != source.resultTypes[0])
    return source.error() << "needs two results of one type";
  SmallVector<Value> results;
  for (int index : {0, 1}) {
    if (failed(replaceWithBody(
            source, ElementType::U32, [&](const Scalars &s, ValueRange x) {
              IndexBuilder at = {s.builder, s.location};
              return Ciphers(at).threefry({x[0], x[1]}, {x[2], x[3]})[index];
            })))
      return failure();
    results.push_back(source.results[0]);
  }
  source.results = results;
  return success();
}
