//===- MatmulGraph.cpp - A block-scaled dot as a cuDNN graph --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/MatmulGraph.h"
#include "scaleloom/Layout/Signature.h"
#include "support/Error.h"

using namespace scaleloom;
using namespace scaleloom::cuda;

using Tensor = MatmulGraph::Tensor;

static Tensor getDense(ElementType type, int64_t batch, int64_t rows,
                       int64_t columns) {
  return {type, {batch, rows, columns}, {rows * columns, columns, 1}};
}

static Tensor readTensor(const plan::OperandT &stored, int64_t extent) {
  MatrixShape shape(stored.shape, extent);
  return getDense(toElementType(stored.element), shape.batch, shape.rows,
                  shape.columns);
}

static void transpose(Tensor &tensor) {
  std::swap(tensor.sizes[1], tensor.sizes[2]);
  std::swap(tensor.strides[1], tensor.strides[2]);
}

/// The scales' shape is derived from the codes', and never read from the plan,
/// because cuDNN accepts scales that are too small and then reads past them.
static MatmulGraph::Factor readFactor(const plan::OperandT &stored,
                                      int64_t extent) {
  MatmulGraph::Factor factor = {readTensor(stored, extent)};
  Operand operand(stored);
  cpu::ScaledMatrix matrix = operand.getShape(extent);
  const std::vector<ScaleLevel> &levels = matrix.format->levels;
  if (levels.empty())
    return factor;
  const Layout &layout = *matrix.scaleLayout;
  if (levels.size() != 1 || levels[0].rows != 1 || !levels[0].variesAlongK() ||
      stored.buffers.size() != 2 || !layout.getName())
    requireValid("it gives cuDNN scales that cuDNN does not take");
  factor.block = int32_t(levels[0].columns);
  factor.scales = getDense(
      levels[0].type, matrix.batch,
      layout.getPaddedExtent(Axis::Row, matrix.rows),
      layout.getPaddedExtent(Axis::Column, matrix.columns / factor.block));
  factor.scales->isSwizzled = !layout.isRowMajor();
  return factor;
}

/// Folds a batch that shares its right operand into one tall matrix. That reads
/// the weight once, and avoids broadcasting a batch, which not every engine can
/// do. It does nothing if each matrix has padded scales, or if an operand of
/// the epilogue is broadcast along only the batch or only the rows.
static void foldBatch(MatmulGraph &graph) {
  auto [batch, rows, columns] = graph.result.sizes;
  std::vector<Tensor *> tensors = {&graph.lhs.codes, &graph.result};
  if (graph.lhs.scales)
    tensors.push_back(&*graph.lhs.scales);
  for (MatmulGraph::Step &step : graph.epilogue)
    if (step.operand.sizes[0] * step.operand.sizes[1] != 1)
      tensors.push_back(&step.operand);
  for (const Tensor *tensor : tensors)
    if (tensor->sizes[0] != batch || tensor->sizes[1] != rows)
      return;
  for (Tensor *tensor : tensors) {
    tensor->sizes = {1, batch * rows, tensor->sizes[2]};
    tensor->strides[0] *= batch;
  }
}

MatmulGraph::MatmulGraph(const plan::CudnnMatmulT &stored, int64_t extent)
    : lhs(readFactor(*stored.lhs, extent)),
      rhs(readFactor(*stored.rhs, extent)),
      dequantized(toElementType(stored.dequantized)),
      result(readTensor(*stored.output, extent)),
      isGrouped(bool(stored.offsets)) {
  transpose(rhs.codes);
  if (rhs.scales)
    transpose(*rhs.scales);
  for (const auto &step : stored.epilogue)
    epilogue.push_back({step->is_factor, readTensor(*step->operand, extent)});
  if (rhs.codes.sizes[0] == 1 && !isGrouped)
    foldBatch(*this);
}

std::vector<plan::Buffer>
MatmulGraph::getBuffers(const plan::CudnnMatmulT &stored) {
  std::vector<const plan::OperandT *> operands = {stored.lhs.get(),
                                                  stored.rhs.get()};
  if (stored.offsets)
    operands.push_back(stored.offsets.get());
  for (const auto &step : stored.epilogue)
    operands.push_back(step->operand.get());
  operands.push_back(stored.output.get());
  std::vector<plan::Buffer> buffers;
  for (const plan::OperandT *operand : operands)
    buffers.insert(buffers.end(), operand->buffers.begin(),
                   operand->buffers.end());
  return buffers;
}

std::string MatmulGraph::toString() const {
  auto describe = [](const Tensor &tensor) {
    return std::string(getName(tensor.type)) + " " + formatShape(tensor.sizes);
  };
  return describe(lhs.codes) + " x " + describe(rhs.codes);
}

static cudnnDataType_t toCudnnType(ElementType type) {
  switch (type) {
  case ElementType::E2M1:
    return CUDNN_DATA_FP4_E2M1;
  case ElementType::E4M3:
    return CUDNN_DATA_FP8_E4M3;
  case ElementType::E5M2:
    return CUDNN_DATA_FP8_E5M2;
  case ElementType::E8M0:
    return CUDNN_DATA_FP8_E8M0;
  case ElementType::F16:
    return CUDNN_DATA_HALF;
  case ElementType::BF16:
    return CUDNN_DATA_BFLOAT16;
  case ElementType::F32:
    return CUDNN_DATA_FLOAT;
  case ElementType::I32:
    return CUDNN_DATA_INT32;
  default:
    fail("the plan is invalid: it gives cuDNN a tensor of ", getName(type));
  }
}

namespace {
/// Builds cuDNN's descriptors. Tensors in memory get unique ids from 1, in the
/// order in which they are added, which `getBuffers` must match.
class GraphBuilder {
public:
  explicit GraphBuilder(const Cudnn &cudnn) : cudnn(cudnn) {}

  Descriptor addStored(const Tensor &tensor) {
    return addTensor(tensor, nextStored++, /*isVirtual=*/false);
  }

  Descriptor addVirtual(Tensor like, ElementType type) {
    like.type = type;
    return addTensor(like, nextVirtual++, /*isVirtual=*/true);
  }

  /// `axis` is the one that blocks run along.
  Descriptor addFactor(const MatmulGraph::Factor &factor, ElementType wide,
                       int axis) {
    Descriptor codes = addStored(factor.codes);
    if (!factor.scales)
      return codes;
    Descriptor values = addVirtual(factor.codes, wide);
    std::array<int32_t, 2> block = {1, 1};
    block[axis] = factor.block;
    addOperation(CUDNN_BACKEND_OPERATION_BLOCK_SCALE_DEQUANTIZE_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_XDESC, codes)
        .link(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_SCALE_DESC,
              addStored(*factor.scales))
        .link(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_YDESC, values)
        .set(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_MATH_PREC,
             CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .setAll(CUDNN_ATTR_OPERATION_BLOCK_SCALE_DEQUANTIZE_BLOCK_SIZE,
                CUDNN_TYPE_INT32, std::span<int32_t>(block))
        .finalize("dequantize this operand");
    return values;
  }

  void addMatmul(const Descriptor &lhs, const Descriptor &rhs,
                 const Descriptor &product) {
    Descriptor matmul(cudnn, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    matmul
        .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
             CUDNN_DATA_FLOAT)
        .finalize("sum in f32");
    addOperation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, lhs)
        .link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, rhs)
        .link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, product)
        .link(CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul)
        .finalize("multiply these operands");
  }

  /// The rows are sorted already, so cuDNN neither gathers nor scatters.
  void addGroupedMatmul(const Descriptor &lhs, const Descriptor &rhs,
                        const Descriptor &offsets, const Descriptor &product) {
#if CUDNN_VERSION >= 91500
    addOperation(CUDNN_BACKEND_OPERATION_MOE_GROUPED_MATMUL_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_MODE,
             CUDNN_TYPE_MOE_GROUPED_MATMUL_MODE,
             CUDNN_MOE_GROUPED_MATMUL_MODE_NONE)
        .set(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_MATH_PREC,
             CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .link(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_TOKEN_DESC, lhs)
        .link(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_WEIGHT_DESC, rhs)
        .link(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_FIRST_TOKEN_OFFSET_DESC,
              offsets)
        .link(CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_OUTPUT_DESC, product)
        .finalize("multiply these groups");
#else
    fail("this runtime was built with headers from before cuDNN 9.15, which "
         "have no grouped matmul");
#endif
  }

  void addPointwise(bool isFactor, const Descriptor &input,
                    const Descriptor &operand, const Descriptor &output) {
    Descriptor pointwise(cudnn, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    pointwise
        .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
             isFactor ? CUDNN_POINTWISE_MUL : CUDNN_POINTWISE_ADD)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
             CUDNN_DATA_FLOAT)
        .finalize("multiply or add in f32");
    addOperation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, input)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operand)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output)
        .finalize("apply this epilogue");
  }

  Descriptor finish(cudnnHandle_t handle, bool isDynamic) {
    Descriptor graph(cudnn, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    if (handle)
      graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    if (isDynamic)
      graph.set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED,
                CUDNN_TYPE_BOOLEAN, true);
    return graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
        .finalize("build this graph");
  }

private:
  static constexpr int64_t kAlignment = 16;

  Descriptor addOperation(cudnnBackendDescriptorType_t type) {
    return operations.emplace_back(cudnn, type);
  }

  Descriptor addTensor(const Tensor &tensor, int64_t id, bool isVirtual) {
    using Sizes = std::span<const int64_t>;
    Descriptor descriptor(cudnn, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    descriptor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             toCudnnType(tensor.type))
        .setAll(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
                Sizes(tensor.sizes))
        .setAll(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
                Sizes(tensor.strides))
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kAlignment)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, isVirtual);
    if (tensor.isSwizzled)
      descriptor.set(CUDNN_ATTR_TENSOR_REORDERING_MODE,
                     CUDNN_TYPE_TENSOR_REORDERING_MODE,
                     CUDNN_TENSOR_REORDERING_F8_128x4);
    return descriptor.finalize("describe this tensor");
  }

  const Cudnn &cudnn;
  std::vector<Descriptor> operations;
  int64_t nextStored = 1, nextVirtual = 1001;
};
} // namespace

Descriptor MatmulGraph::build(const Cudnn &cudnn, cudnnHandle_t handle,
                              bool isDynamic) const {
  GraphBuilder builder(cudnn);
  Descriptor left = builder.addFactor(lhs, dequantized, 1);
  Descriptor right = builder.addFactor(rhs, dequantized, 0);
  // Sums stay in f32 until the last step, so that a global scale comes before
  // any narrowing.
  auto addOutput = [&](size_t stepsDone) {
    return stepsDone == epilogue.size()
               ? builder.addStored(result)
               : builder.addVirtual(result, ElementType::F32);
  };
  const Descriptor offsets =
      isGrouped ? builder.addStored(
                      getDense(ElementType::I32, rhs.codes.sizes[0], 1, 1))
                : Descriptor();
  Descriptor value = addOutput(0);
  if (isGrouped)
    builder.addGroupedMatmul(left, right, offsets, value);
  else
    builder.addMatmul(left, right, value);
  for (size_t index = 0; index < epilogue.size(); ++index) {
    Descriptor operand = builder.addStored(epilogue[index].operand);
    Descriptor output = addOutput(index + 1);
    builder.addPointwise(epilogue[index].isFactor, value, operand, output);
    value = output;
  }
  return builder.finish(handle, isDynamic);
}
