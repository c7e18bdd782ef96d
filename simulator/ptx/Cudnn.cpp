//===- Cudnn.cpp - cuDNN's functions, on a simulated GPU ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/CudnnGraph.h"
#include "ptx/Tables.h"
#include "scaleloom/Layout/ElementType.h"

#include <algorithm>
#include <cstdio>

using namespace scaleloom;
using namespace scaleloom::sim;

// Like the real cuDNN, this offers several engines and needs a workspace, so
// that the runtime's code for both is exercised.
static constexpr int64_t kNumEngines = 3, kWorkspaceBytes = 640;

static thread_local std::string lastCudnnError;

static cudnnStatus_t refuse(cudnnStatus_t status, const char *reason) {
  lastCudnnError = reason;
  return status;
}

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

static cudnnStatus_t setAttribute(cudnnBackendDescriptor_t descriptor,
                                  Name name, cudnnBackendAttributeType_t type,
                                  int64_t count, const void *items) {
  Node &node = toNode(descriptor);
  if (node.isFinal)
    return refuse(CUDNN_STATUS_BAD_PARAM,
                  "a finalized descriptor does not change");
  for (int64_t index = 0; index < count; ++index) {
    node.attributes[name].push_back(int64_t(loadCode(
        static_cast<const uint8_t *>(items), index, getItemBytes(type))));
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR &&
        !node.follow(name, index).isFinal)
      return refuse(CUDNN_STATUS_BAD_PARAM,
                    "only finalized descriptors can be linked");
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t getAttribute(cudnnBackendDescriptor_t descriptor,
                                  Name name, cudnnBackendAttributeType_t,
                                  int64_t room, int64_t *count, void *items) {
  const Node &node = toNode(descriptor);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t *>(items) = kWorkspaceBytes;
    return CUDNN_STATUS_SUCCESS;
  }
  *count = node.get(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_A
               ? kNumEngines
               : 0;
  for (Node *configuration :
       std::span(static_cast<Node **>(items), std::min(room, *count))) {
    configuration->graph = &node.follow(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    configuration->isFinal = true;
  }
  return CUDNN_STATUS_SUCCESS;
}

namespace {
struct CudnnHandle {
  const Gpu *gpu;
  cudaStream_t stream = nullptr;
};
} // namespace

static cudnnStatus_t execute(cudnnHandle_t handle,
                             cudnnBackendDescriptor_t plan,
                             cudnnBackendDescriptor_t pack) {
  try {
    Context &gpu = getCurrentGpu();
    const auto &[owner, stream] = fromHandle<CudnnHandle>(handle);
    if (&gpu != owner)
      return refuse(CUDNN_STATUS_BAD_PARAM,
                    "the handle is for another context");
    std::scoped_lock lock(gpu.mutex);
    const Node *graph =
        toNode(plan).follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).graph;
    gpu.streams.enqueue(stream, [&gpu, graph, pointers = toNode(pack)] {
      // Overwrite the workspace, to expose any tensor that overlaps it.
      std::fill_n(
          gpu.memory.write(pointers.get(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                           kWorkspaceBytes),
          kWorkspaceBytes, 0xFF);
      evaluateGraph(*graph, pointers, gpu.memory);
    });
    return CUDNN_STATUS_SUCCESS;
  } catch (const std::exception &error) {
    return refuse(CUDNN_STATUS_EXECUTION_FAILED, error.what());
  }
}

const cuda::Cudnn &sim::getCudnn() {
  static const cuda::Cudnn table = {
      .cudnnBackendCreateDescriptor =
          [](cudnnBackendDescriptorType_t type,
             cudnnBackendDescriptor_t *descriptor) {
            *descriptor = new Node{type};
            return CUDNN_STATUS_SUCCESS;
          },
      .cudnnBackendDestroyDescriptor =
          [](cudnnBackendDescriptor_t descriptor) {
            delete &toNode(descriptor);
            return CUDNN_STATUS_SUCCESS;
          },
      .cudnnBackendExecute = execute,
      .cudnnBackendFinalize =
          [](cudnnBackendDescriptor_t descriptor) {
            toNode(descriptor).isFinal = true;
            return CUDNN_STATUS_SUCCESS;
          },
      .cudnnBackendGetAttribute = getAttribute,
      .cudnnBackendSetAttribute = setAttribute,
      .cudnnCreate =
          [](cudnnHandle_t *handle) {
            giveHandle(handle, CudnnHandle{&getCurrentGpu()});
            return CUDNN_STATUS_SUCCESS;
          },
      .cudnnDestroy =
          [](cudnnHandle_t handle) {
            delete &fromHandle<CudnnHandle>(handle);
            return CUDNN_STATUS_SUCCESS;
          },
      .cudnnGetCudartVersion = []() -> size_t { return CUDA_VERSION; },
      .cudnnGetErrorString =
          [](cudnnStatus_t) { return "an error in the simulator"; },
      .cudnnGetLastErrorString =
          [](char *text, size_t size) {
            std::snprintf(text, size, "%s",
                          std::exchange(lastCudnnError, "").c_str());
          },
      .cudnnSetStream =
          [](cudnnHandle_t handle, cudaStream_t stream) {
            fromHandle<CudnnHandle>(handle).stream = stream;
            return CUDNN_STATUS_SUCCESS;
          },
  };
  return table;
}
