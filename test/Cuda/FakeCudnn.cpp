//===- FakeCudnn.cpp - A libcudnn that computes graphs in f64 -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It reads the descriptors and the device's bytes, with index code of its own.
// Like the tensor cores it reads the padding of swizzled scales, and it refuses
// any but zeros there.
//
// There are three engines. The first FAKE_BAD_PLANS fail to compile, and the
// first FAKE_BAD_RUNS refuse to run. FAKE_CUDNN_VERSION sets its version.
//
//===----------------------------------------------------------------------===//

#include "Fake.h"
#include "scaleloom/Layout/ElementType.h"

#include <cudnn_graph.h>

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

using namespace fake;
using scaleloom::ElementType;

static constexpr int64_t kNumEngines = 3;
static constexpr int64_t kWorkspaceBytes = 640;

namespace {
using Name = cudnnBackendAttributeName_t;

/// Every attribute is held as 64-bit words.
struct Node {
  int64_t get(Name name, size_t index = 0) const {
    return attributes.at(name).at(index);
  }
  const Node &follow(Name name, size_t index = 0) const {
    return *std::bit_cast<const Node *>(get(name, index));
  }

  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<int64_t>> attributes = {};
  bool isFinal = false;
  /// Of an engine configuration.
  const Node *graph = nullptr;
  int64_t rank = 0;
};

struct Handle {
  void *stream = nullptr;
};

struct Index {
  int64_t batch, row, column;
};

class Evaluator {
public:
  explicit Evaluator(const Node &pack) : pack(pack) {}

  void run(const Node &op) {
    if (op.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      multiply(op);
    else if (op.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      combine(op);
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
        {CUDNN_DATA_FP4_E2M1, E2M1}};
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

  uint8_t *getBytes(const Node &tensor, int64_t position) const {
    const std::vector<int64_t> &ids =
        pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    int64_t address = pack.get(
        CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
        std::ranges::find(ids, tensor.get(CUDNN_ATTR_TENSOR_UNIQUE_ID)) -
            ids.begin());
    require(address % 16 == 0, "pointers have the alignment that was stated");
    ElementType type = getType(tensor);
    return resolve(address + position * getBitWidth(type) / 8,
                   getStorageBytes(type));
  }

  double load(const Node &tensor, int64_t position) const {
    if (tensor.get(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
      return virtuals.at(&tensor).at(position);
    ElementType type = getType(tensor);
    uint64_t code = scaleloom::loadCode(getBytes(tensor, position), 0,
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
        scaleloom::storeCode(getBytes(tensor, position), 0,
                             getStorageBytes(type),
                             encode(type, compute(index)));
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
        require(*getBytes(scales, locateSwizzled(at / columns / rows, r, c)) ==
                    0,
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
    fill(op.follow(CUDNN_ATTR_OPERATION_MATMUL_CDESC), [&](Index index) {
      double sum = 0;
      for (int64_t k = 0; k < size(a, 2); ++k)
        sum += load(a, {index.batch, index.row, k}) *
               load(b, {index.batch, k, index.column});
      return sum;
    });
  }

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
  std::map<const Node *, std::vector<double>> virtuals;
};
} // namespace

static Node &toNode(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<Node *>(descriptor);
}

static int getItemBytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN)
    return 1;
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE ||
                 type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_BACKEND_DESCRIPTOR
             ? 8
             : 4;
}

// NOLINTBEGIN(readability-identifier-naming): these are cuDNN's names.
size_t cudnnGetVersion() { return getSetting("FAKE_CUDNN_VERSION", 91900); }
size_t cudnnGetCudartVersion() { return 13000; }
const char *cudnnGetErrorString(cudnnStatus_t) { return "a fake refusal"; }
void cudnnGetLastErrorString(char *, size_t) {}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  require(getCounters().depth > 0, "a context is current");
  *handle = reinterpret_cast<cudnnHandle_t>(new Handle);
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete reinterpret_cast<Handle *>(handle);
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  reinterpret_cast<Handle *>(handle)->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                             cudnnBackendDescriptor_t *descriptor) {
  ++getCounters().descriptors;
  *descriptor = new Node{type};
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t
cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &toNode(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       Name name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t count, const void *items) {
  Node &node = toNode(descriptor);
  require(!node.isFinal, "a finalized descriptor does not change");
  for (int64_t index = 0; index < count; ++index) {
    node.attributes[name].push_back(int64_t(scaleloom::loadCode(
        static_cast<const uint8_t *>(items), index, getItemBytes(type))));
    require(type != CUDNN_TYPE_BACKEND_DESCRIPTOR ||
                node.follow(name, index).isFinal,
            "only finalized descriptors are linked");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Node &node = toNode(descriptor);
  if (node.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    ++getCounters().plans;
    if (node.follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).rank <
        getSetting("FAKE_BAD_PLANS", 0))
      return CUDNN_STATUS_NOT_SUPPORTED;
  }
  node.isFinal = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       Name name, cudnnBackendAttributeType_t,
                                       int64_t room, int64_t *count,
                                       void *items) {
  const Node &node = toNode(descriptor);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t *>(items) = kWorkspaceBytes;
    return CUDNN_STATUS_SUCCESS;
  }
  *count = node.get(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_A
               ? kNumEngines
               : 0;
  for (int64_t rank = 0; rank < std::min(room, *count); ++rank) {
    Node &configuration = *static_cast<Node **>(items)[rank];
    configuration.graph = &node.follow(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    configuration.rank = rank;
    configuration.isFinal = true;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle,
                                  cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const Node &configuration =
      toNode(plan).follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  if (configuration.rank < getSetting("FAKE_BAD_RUNS", 0))
    return CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  ++getCounters().executions;
  getCounters().lastStream = reinterpret_cast<Handle *>(handle)->stream;
  // Whatever overlaps the workspace is spoilt.
  std::fill_n(resolve(toNode(pack).get(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                      kWorkspaceBytes),
              kWorkspaceBytes, 0xFF);
  Evaluator evaluator(toNode(pack));
  const Node &graph = *configuration.graph;
  for (size_t index = 0;
       index < graph.attributes.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size();
       ++index)
    evaluator.run(graph.follow(CUDNN_ATTR_OPERATIONGRAPH_OPS, index));
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
