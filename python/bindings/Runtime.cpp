//===- Runtime.cpp - The C API, on buffers of bytes -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// NumPy has no types for most of our elements, so a tensor is passed as its
// type's name, its shape and its bytes.
//
//===----------------------------------------------------------------------===//

#include "Runtime.h"
#include "Bindings.h"
#include "abi/CallTable.h"
#include "capi/Handles.h"
#include "core/Job.h"

#include <nanobind/ndarray.h>

#include <mutex>

using namespace scaleloom;
using python::LoadedModel;
using python::Plan;
using python::Pool;
namespace nb = nanobind;

using Shape = std::vector<int64_t>;
using Buffer =
    nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Tokens =
    nb::ndarray<const int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Tensors = std::vector<std::tuple<std::string, Shape, Buffer>>;
/// Tensors on a GPU, each with an address instead of bytes.
using DeviceTensors = std::vector<std::tuple<std::string, Shape, uintptr_t>>;

static std::vector<SlTensor> getViews(const Tensors &tensors) {
  std::vector<SlTensor> views;
  for (const auto &[name, shape, bytes] : tensors) {
    const ElementType type = python::findElementType(name);
    checkLimits(shape);
    if (TensorSpec{type, shape}.getBytes(0) != int64_t(bytes.size()))
      fail(bytes.size(), " bytes are no tensor of ", name, " ",
           formatShape(shape));
    views.push_back({SlElementType(type), shape.size(), shape.data(),
                     const_cast<uint8_t *>(bytes.data())});
  }
  return views;
}

static std::vector<SlTensor> getViews(const DeviceTensors &tensors) {
  std::vector<SlTensor> views;
  for (const auto &[name, shape, address] : tensors)
    views.push_back({SlElementType(python::findElementType(name)), shape.size(),
                     shape.data(), python::toPointer(address)});
  return views;
}

static std::tuple<std::string, Shape> describe(const SlTensor &tensor) {
  TensorSpec spec = getSpec(tensor);
  return {std::string(getName(spec.type)), spec.shape};
}

/// Constructs `self`.
static void loadModel(LoadedModel *self, const Plan &plan,
                      const Tensors &weights, const Pool &pool,
                      const std::string &kernels,
                      const std::string &weightsPath, const python::Gpu *gpu) {
  std::vector<SlTensor> views = getViews(weights);
  nb::gil_scoped_release release;
  SlLoadOptions options = {sizeof options, pool.handle.get(), kernels.c_str(),
                           gpu ? gpu->handle.get() : nullptr,
                           weightsPath.c_str()};
  new (self)
      LoadedModel{create<SlModel>(slModelLoadWithOptions, plan.handle.get(),
                                  views.data(), views.size(), &options)};
}

namespace {
class Session {
public:
  Session(const LoadedModel &model, const Pool &pool)
      : context(create<SlContext>(slContextCreate, model.handle.get(),
                                  pool.handle.get())) {
    throwIfError(
        slContextSetInterruptPoll(context.get(), checkSignals, nullptr));
  }

  /// Without `outputs`, it only feeds tokens to a language model.
  template <typename List>
  void run(const List &inputs, const std::optional<List> &outputs) {
    const std::vector<SlTensor> in = getViews(inputs),
                                out = outputs ? getViews(*outputs)
                                              : std::vector<SlTensor>();
    Handle<SlError> error;
    {
      nb::gil_scoped_release release;
      std::scoped_lock lock(mutex);
      error.reset(outputs ? slContextRun(context.get(), in.data(), in.size(),
                                         out.data(), out.size())
                          : slContextFeed(context.get(), in.data(), in.size()));
    }
    // An exception from a signal handler is the reason for any `error`.
    if (PyErr_Occurred())
      throw nb::python_error();
    throwIfError(error.release());
  }

  /// Each step is a sequence, its tokens, and an SlLogits.
  template <typename List>
  void advance(const std::vector<std::tuple<int64_t, Tokens, int>> &given,
               const List &outputs) {
    std::vector<SlSequenceStep> steps;
    steps.reserve(given.size());
    for (const auto &[sequence, tokens, logits] : given)
      steps.push_back(
          {sequence, tokens.data(), tokens.size(), SlLogits(logits)});
    const std::vector<SlTensor> out = getViews(outputs);
    call(slContextAdvance, steps.data(), steps.size(), &out.at(0));
  }

  void interrupt() { slContextInterrupt(context.get()); }

  void wait() { call(slContextWait); }
  void setStream(uintptr_t stream) {
    call(slContextSetStream, python::toPointer(stream));
  }

  void rewind(int64_t position) { call(slContextRewind, position); }
  void rewindSequence(int64_t sequence, int64_t position) {
    call(slSequenceRewind, sequence, position);
  }
  void fork(int64_t source, int64_t target) {
    call(slSequenceFork, source, target);
  }
  int64_t getSequencePosition(int64_t sequence) {
    int64_t position = 0;
    call(slSequenceGetPosition, sequence, &position);
    return position;
  }
  int64_t getFreeTokens() {
    int64_t tokens = 0;
    call(slContextGetFreeTokens, &tokens);
    return tokens;
  }
  int64_t getPosition() {
    nb::gil_scoped_release release;
    std::scoped_lock lock(mutex);
    return slContextGetPosition(context.get());
  }

private:
  /// Calls a C API function on the context, with `mutex` held and the GIL
  /// released.
  void call(auto function, auto... arguments) {
    nb::gil_scoped_release release;
    std::scoped_lock lock(mutex);
    throwIfError(function(context.get(), arguments...));
  }

  /// Runs Python's signal handlers. If one raises, the runtime ends the call,
  /// and `run` passes the exception on.
  static bool checkSignals(void *) {
    const nb::gil_scoped_acquire acquire;
    return PyErr_CheckSignals() != 0;
  }

  Handle<SlContext> context;
  std::mutex mutex;
};
} // namespace

/// DLPack's type code and width, the shape, and a view of the bytes.
static auto
viewDLPack(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> &array) {
  using Held = std::remove_cvref_t<decltype(array)>;
  nb::capsule owner(new Held(array), [](void *held) noexcept {
    delete static_cast<Held *>(held);
  });
  return std::tuple(
      int(array.dtype().code), int(array.dtype().bits),
      Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
      nb::ndarray<nb::numpy, const uint8_t>(
          static_cast<const uint8_t *>(array.data()), {array.nbytes()}, owner));
}

static Plan openPlan(const std::string &path) {
  return {create<SlPlan>(slPlanOpenFile, path.c_str())};
}

static Plan parsePlan(const nb::bytes &bytes) {
  return {create<SlPlan>(slPlanOpenMemory, bytes.data(), bytes.size())};
}

static std::vector<Shape>
getResultShapes(const Plan &plan,
                const std::vector<std::tuple<std::string, Shape>> &inputs) {
  std::vector<SlTensor> views;
  views.reserve(inputs.size());
  for (const auto &[name, shape] : inputs)
    views.push_back({SlElementType(python::findElementType(name)), shape.size(),
                     shape.data(), nullptr});
  std::vector<Shape> shapes;
  for (const TensorSpec &spec : getResultSpecs(plan.handle.get(), views))
    shapes.push_back(spec.shape);
  return shapes;
}

static void bindPlan(nb::module_ &module) {
  auto list = [](auto count, auto get) {
    return [=](const Plan &plan) {
      std::vector<decltype(get(nullptr, 0))> items;
      items.reserve(count(plan.handle.get()));
      for (size_t index = 0; index < count(plan.handle.get()); ++index)
        items.push_back(get(plan.handle.get(), index));
      return items;
    };
  };
  nb::class_<Plan>(module, "Plan")
      .def_static("open", openPlan)
      .def_static("parse", parsePlan)
      .def("weights_path",
           [](const Plan &plan) { return getWeightsPath(plan.handle.get()); })
      .def("arguments", list(slPlanGetNumArguments,
                             [](const SlPlan *plan, size_t index) {
                               return describe(slPlanGetArgument(plan, index));
                             }))
      .def("results", list(slPlanGetNumResults,
                           [](const SlPlan *plan, size_t index) {
                             return describe(slPlanGetResult(plan, index));
                           }))
      .def("are_weights", list(slPlanGetNumArguments, slPlanIsWeight))
      .def("targets", list(slPlanGetNumTargets, slPlanGetTarget))
      .def("bounds", list(slPlanGetNumExtents,
                          [](const SlPlan *plan, size_t index) {
                            return std::tuple(
                                std::string(slPlanGetExtentName(plan, index)),
                                slPlanGetExtentBound(plan, index));
                          }))
      .def("result_shapes", getResultShapes)
      .def("device_kind",
           [](const Plan &plan) {
             return slPlanGetDeviceKind(plan.handle.get());
           })
      .def("max_context",
           [](const Plan &plan) {
             return slPlanGetMaxContext(plan.handle.get());
           })
      .def(
          "ranks",
          [](const Plan &plan) { return slPlanGetNumRanks(plan.handle.get()); })
      .def("max_sequences",
           [](const Plan &plan) {
             return slPlanGetMaxSequences(plan.handle.get());
           })
      .def("memory_use", [](const Plan &plan) {
        SlMemoryUse use = slPlanGetMemoryUse(plan.handle.get());
        return std::tuple(use.weights, use.arena, use.cache);
      });
}

void python::bindRuntime(nb::module_ &module) {
  using namespace nb::literals;
  module.attr("PAGE_TOKENS") = plan::kPageTokens;
  bindPlan(module);
  nb::class_<Pool>(module, "Pool").def(nb::init<int>());
  nb::class_<LoadedModel>(module, "Model", nb::is_weak_referenceable())
      .def("__init__", loadModel, "plan"_a, "weights"_a, "pool"_a, "kernels"_a,
           "checkpoint"_a, "gpu"_a.none())
      .def("take_warning", &LoadedModel::takeWarning)
      .def("kernels", &LoadedModel::getKernels);
  nb::class_<Session>(module, "Session")
      .def(nb::init<const LoadedModel &, const Pool &>())
      .def("run", &Session::run<Tensors>, "inputs"_a, "outputs"_a.none())
      .def("queue", &Session::run<DeviceTensors>, "inputs"_a,
           "outputs"_a.none())
      .def("advance", &Session::advance<Tensors>)
      .def("queue_advance", &Session::advance<DeviceTensors>)
      .def("fork", &Session::fork)
      .def("rewind_sequence", &Session::rewindSequence)
      .def("sequence_position", &Session::getSequencePosition)
      .def("free_tokens", &Session::getFreeTokens)
      .def("interrupt", &Session::interrupt)
      .def("wait", &Session::wait)
      .def("set_stream", &Session::setStream)
      .def("rewind", &Session::rewind)
      .def("position", &Session::getPosition);

  module.def("add_cudnn_folder", [](const nb::bytes &folder) {
    throwIfError(slAddCudnnFolder(folder.c_str()));
  });
  module.def("take_from_first_rank", [](int ranks, const std::string &text) {
    nb::gil_scoped_release release;
    return joinJob(ranks).exchange(text).front();
  });
  module.def("view_dlpack", viewDLPack);
}
