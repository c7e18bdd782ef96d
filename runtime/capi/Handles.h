//===- Handles.h - Owning wrappers for the C API --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CAPI_HANDLES_H
#define SCALELOOM_RUNTIME_CAPI_HANDLES_H

#include "scaleloom/Layout/Npy.h"
#include "scaleloom/MicroKernel.h"
#include "support/Error.h"

#include <memory>

namespace scaleloom {

class GpuDevice;
class Job;

struct Destroy {
  void operator()(SlError *error) const { slErrorDestroy(error); }
  void operator()(SlPlan *plan) const { slPlanDestroy(plan); }
  void operator()(SlThreadPool *pool) const { slThreadPoolDestroy(pool); }
  void operator()(SlModel *model) const { slModelDestroy(model); }
  void operator()(SlContext *context) const { slContextDestroy(context); }
  void operator()(SlDevice *device) const { slDeviceDestroy(device); }
  void operator()(SlBuffer *buffer) const { slBufferDestroy(buffer); }
  void operator()(SlDot *dot) const { slDotDestroy(dot); }
};

template <typename T> using Handle = std::unique_ptr<T, Destroy>;

inline void throwIfError(SlError *error) {
  if (Handle<SlError> owned{error})
    fail(slErrorGetMessage(error));
}

/// Calls a function whose last parameter receives a new T.
template <typename T> Handle<T> create(auto function, auto... arguments) {
  T *object = nullptr;
  throwIfError(function(arguments..., &object));
  return Handle<T>(object);
}

/// Where the plan says that its checkpoint is; empty if it has none.
std::string getWeightsPath(const SlPlan *plan);

/// The object behind the handle, for tools that need more than the C API.
std::shared_ptr<GpuDevice> getGpuDevice(const SlDevice *device);

/// The processes that mpirun has started, for a plan of several ranks.
Job &joinJob(int ranks);

inline SlTensor getView(HostTensor &tensor) {
  return {SlElementType(tensor.type), tensor.shape.size(), tensor.shape.data(),
          tensor.data.data()};
}

inline TensorSpec getSpec(const SlTensor &tensor) {
  return {ElementType(tensor.type), {tensor.shape, tensor.shape + tensor.rank}};
}

/// The results of a call with these inputs, with every dynamic size resolved.
inline std::vector<TensorSpec>
getResultSpecs(const SlPlan *plan, std::span<const SlTensor> inputs) {
  std::vector<TensorSpec> specs(slPlanGetNumResults(plan));
  std::vector<int64_t *> shapes(specs.size());
  for (size_t index = 0; index < specs.size(); ++index) {
    specs[index] = getSpec(slPlanGetResult(plan, index));
    if (slPlanGetMaxSequences(plan) > 0 && inputs.size() == 1 &&
        inputs[0].rank == 2)
      specs[index].shape.push_back(0);
    shapes[index] = specs[index].shape.data();
  }
  throwIfError(
      slPlanGetResultShapes(plan, inputs.data(), inputs.size(), shapes.data()));
  return specs;
}

/// Copies `tensors` to the device, and points them at the copies. Does nothing
/// if `device` is null.
inline std::vector<Handle<SlBuffer>> upload(SlDevice *device,
                                            std::span<SlTensor> tensors) {
  std::vector<Handle<SlBuffer>> buffers;
  for (SlTensor &tensor : device ? tensors : tensors.first(0)) {
    buffers.push_back(create<SlBuffer>(slBufferUpload, device, &tensor));
    tensor = slBufferGetTensor(buffers.back().get());
  }
  return buffers;
}

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CAPI_HANDLES_H
