//===- CudnnGraph.cpp - A reference for cuDNN's graphs --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Evaluates a graph from its descriptors and the device's bytes. It has its own
// index arithmetic, so that it checks the compiler's layouts independently.
// Tensor cores read the padding of swizzled scales, so it requires that padding
// to be zero.
//
//===----------------------------------------------------------------------===//

#include "ptx/CudnnGraph.h"

#include "scaleloom/Layout/ElementType.h"
#include "support/Error.h"

#include <algorithm>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::sim;

static void require(bool condition, const char *rule) {
  if (!condition)
    fail("a graph breaks the rule that ", rule);
}

namespace {

struct Index {
  int64_t batch, row, column;

  auto operator<=>(const Index &) const = default;
};

class Evaluator {
public:
  Evaluator(const Node &pack, GlobalMemory &memory)
      : pack(pack), memory(memory) {}

  void run(const Node &op) {
    if (op.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      multiply(op);
    else if (op.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      combine(op);
#if CUDNN_VERSION >= 91500
    else if (op.type == CUDNN_BACKEND_OPERATION_MOE_GROUPED_MATMUL_DESCRIPTOR)
      multiplyGroups(op);
#endif
    else
      dequantize(op);
  }

private:
  static int64_t size(const Node &tensor, size_t dim) {
    return tensor.get(CUDNN_ATTR_TENSOR_DIMENSIONS, dim);
  }

  static ElementType getType(const Node &tensor) {
    using enum ElementType;
    static const std::map<int64_t, ElementType> types = {
        {CUDNN_DATA_FLOAT, F32},     {CUDNN_DATA_HALF, F16},
        {CUDNN_DATA_BFLOAT16, BF16}, {CUDNN_DATA_FP8_E4M3, E4M3},
        {CUDNN_DATA_FP8_E5M2, E5M2}, {CUDNN_DATA_FP8_E8M0, E8M0},
        {CUDNN_DATA_FP4_E2M1, E2M1}, {CUDNN_DATA_INT32, I32}};
    return types.at(tensor.get(CUDNN_ATTR_TENSOR_DATA_TYPE));
  }

  static int64_t locate(const Node &tensor, Index index) {
    int64_t position = 0;
    size_t dim = 0;
    for (int64_t at : {index.batch, index.row, index.column}) {
      require(at < size(tensor, dim) || size(tensor, dim) == 1, "shapes agree");
      position +=
          at % size(tensor, dim) * tensor.get(CUDNN_ATTR_TENSOR_STRIDES, dim);
      ++dim;
    }
    return position;
  }

  uint64_t getAddress(const Node &tensor, int64_t position) const {
    const std::vector<int64_t> &ids =
        pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    int64_t address = pack.get(
        CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
        std::ranges::find(ids, tensor.get(CUDNN_ATTR_TENSOR_UNIQUE_ID)) -
            ids.begin());
    require(address % 16 == 0, "pointers have the alignment that was stated");
    return address + position * getBitWidth(getType(tensor)) / 8;
  }

  double load(const Node &tensor, int64_t position) const {
    if (tensor.get(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
      return virtuals.at(&tensor).at(position);
    ElementType type = getType(tensor);
    uint64_t code = loadCode(
        memory.read(getAddress(tensor, position), getStorageBytes(type)), 0,
        getStorageBytes(type));
    return decode(type,
                  type == ElementType::E2M1 && position % 2 ? code >> 4 : code);
  }

  double load(const Node &tensor, Index index) const {
    return load(tensor, locate(tensor, index));
  }

  void fill(const Node &tensor, auto compute) {
    ElementType type = getType(tensor);
    std::vector<double> &values = virtuals[&tensor];
    values.resize(size(tensor, 0) * size(tensor, 1) * size(tensor, 2));
    for (int64_t at = 0; at < std::ssize(values); ++at) {
      Index index = {at / size(tensor, 2) / size(tensor, 1),
                     at / size(tensor, 2) % size(tensor, 1),
                     at % size(tensor, 2)};
      int64_t position = locate(tensor, index);
      if (tensor.get(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
        values.at(position) = roundTo(type, compute(index));
      else
        storeCode(
            memory.write(getAddress(tensor, position), getStorageBytes(type)),
            0, getStorageBytes(type), encode(type, compute(index)));
    }
  }

  void dequantize(const Node &op) {
    const Node &codes =
        op.follow(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_XDESC);
    const Node &scales =
        op.follow(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_SCALE_DESC);
    const std::vector<int64_t> &block = op.attributes.at(
        CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_BLOCK_SIZE);
    const bool isLeft = block.at(0) == 1;
    const size_t rowDim = isLeft ? 1 : 2, kDim = isLeft ? 2 : 1;
    const int64_t rows = size(scales, rowDim), columns = size(scales, kDim);
    auto locateSwizzled = [&](int64_t batch, int64_t r, int64_t c) {
      return batch * rows * columns + (r / 128 * (columns / 4) + c / 4) * 512 +
             r % 32 * 16 + r % 128 / 32 * 4 + c % 4;
    };

    const bool isSwizzled =
        scales.attributes.contains(CUDNN_ATTR_TENSOR_REORDERING_MODE);
    require(!isSwizzled || (rows % 128 == 0 && columns % 4 == 0),
            "swizzled scales are whole tiles");
    for (int64_t at = 0; isSwizzled && at < size(scales, 0) * rows * columns;
         ++at) {
      int64_t r = at / columns % rows, c = at % columns;
      if (r >= size(codes, rowDim) || c * block[kDim - 1] >= size(codes, kDim))
        require(*memory.read(getAddress(scales, locateSwizzled(
                                                    at / columns / rows, r, c)),
                             1) == 0,
                "the padding of swizzled scales is zero");
    }

    fill(op.follow(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_YDESC),
         [&](Index index) {
           Index at = {index.batch, index.row / block[0],
                       index.column / block[1]};
           return load(codes, index) *
                  load(scales,
                       !isSwizzled ? locate(scales, at)
                       : isLeft ? locateSwizzled(at.batch, at.row, at.column)
                                : locateSwizzled(at.batch, at.column, at.row));
         });
  }

  void multiply(const Node &op) {
    const Node &a = op.follow(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
    const Node &b = op.follow(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    require(size(a, 2) == size(b, 1), "K agrees");
    std::map<Index, std::vector<double>> rows, columns;
    auto getLine = [&](const Node &tensor,
                       Index first) -> const std::vector<double> & {
      std::vector<double> &line = (&tensor == &a ? rows : columns)[first];
      for (int64_t k = std::ssize(line); k < size(a, 2); ++k)
        line.push_back(load(tensor, &tensor == &a
                                        ? Index{first.batch, first.row, k}
                                        : Index{first.batch, k, first.column}));
      return line;
    };
    fill(op.follow(CUDNN_ATTR_OPERATION_MATMUL_CDESC), [&](Index index) {
      const std::vector<double> &row = getLine(a, {index.batch, index.row, 0});
      return std::inner_product(
          row.begin(), row.end(),
          getLine(b, {index.batch, 0, index.column}).begin(), 0.0);
    });
  }

#if CUDNN_VERSION >= 91500
  void multiplyGroups(const Node &op) {
    const Node &a =
        op.follow(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_TOKEN_DESC);
    const Node &b =
        op.follow(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_WEIGHT_DESC);
    std::vector<int64_t> starts(size(b, 0));
    for (int64_t group = 0; group < size(b, 0); ++group) {
      starts[group] = int64_t(load(
          op.follow(
              CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_FIRST_TOKEN_OFFSET_DESC),
          group));
      require(starts[group] % 128 == 0, "a group starts a tile of scales");
    }
    require(starts[0] == 0 && std::ranges::is_sorted(starts) &&
                starts.back() <= size(a, 1),
            "the groups follow one another from row 0");
    fill(op.follow(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_OUTPUT_DESC),
         [&](Index index) {
           const int64_t group =
               std::ranges::upper_bound(starts, index.row) - starts.begin() - 1;
           double sum = 0;
           for (int64_t k = 0; k < size(a, 2); ++k)
             sum +=
                 load(a, {0, index.row, k}) * load(b, {group, k, index.column});
           return sum;
         });
  }
#endif

  void combine(const Node &op) {
    bool isProduct = op.follow(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                         .get(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_MUL;
    fill(op.follow(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), [&](Index index) {
      double x = load(op.follow(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), index);
      double y = load(op.follow(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), index);
      return roundTo(ElementType::F32, isProduct ? x * y : x + y);
    });
  }

  const Node &pack;
  GlobalMemory &memory;
  std::map<const Node *, std::vector<double>> virtuals;
};
} // namespace

void sim::evaluateGraph(const Node &graph, const Node &pack,
                        GlobalMemory &memory) {
  Evaluator evaluator(pack, memory);
  for (size_t index = 0;
       index < graph.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size();
       ++index)
    evaluator.run(graph.follow(CUDNN_ATTR_OPERATIONGRAPH_OPS, index));
}
