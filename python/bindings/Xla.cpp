//===- Xla.cpp - Plans as handlers of XLA's FFI ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A custom call names its plan by a key. XLA looks that up once, as it
// compiles, and its executable then owns the plan. No handler takes the GIL.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "Runtime.h"

#include "xla/ffi/api/ffi.h"

#include <nanobind/stl/map.h>

#include <map>
#include <mutex>
#include <random>

using namespace scaleloom;
namespace ffi = xla::ffi;

namespace {
/// A plan that XLA can call. `model` is null if each call passes the weights.
class Callee {
public:
  Callee(const python::Plan &plan, const python::LoadedModel *model,
         const python::Pool &pool, const python::Gpu *gpu)
      : plan(plan.handle), model(model ? model->handle : nullptr),
        pool(pool.handle), device(gpu ? gpu->handle : nullptr) {}

  /// Runs on buffers in host memory, which are copied if the plan is for a GPU.
  void run(ffi::RemainingArgs arguments, ffi::RemainingRets results) {
    Call call = describe(arguments, results);
    if (!model) {
      const SlLoadOptions options = {sizeof options, pool.get(), nullptr,
                                     device.get(), nullptr};
      const Handle<SlModel> packed =
          create<SlModel>(slModelLoadWithOptions, plan.get(),
                          call.weights.data(), call.weights.size(), &options);
      return runFromHost(createContext(packed.get()).get(), call);
    }
    Handle<SlContext> context = takeIdleContext();
    runFromHost(context.get(), call);
    const std::scoped_lock lock(mutex);
    idle.push_back(std::move(context));
  }

  /// Queues a call on buffers in the GPU's memory. Each stream has its own
  /// arena, as nothing orders the calls on two of them.
  void queue(void *stream, ffi::RemainingArgs arguments,
             ffi::RemainingRets results) {
    if (!model || !device)
      fail("a call on a GPU's stream needs a plan that is loaded on that GPU");
    const Call call = describe(arguments, results);
    const std::scoped_lock lock(mutex);
    Handle<SlContext> &context = byStream[stream];
    if (!context)
      context = createContext(model.get());
    throwIfError(slContextSetStream(context.get(), stream));
    start(context.get(), call);
  }

private:
  struct Call {
    std::vector<SlTensor> weights, inputs, outputs;
  };

  /// Takes the element type from the plan, since XLA passes narrower elements
  /// as plain bytes. The runtime checks the shape.
  static SlTensor view(const ffi::AnyBuffer &buffer, SlElementType type) {
    const auto shape = buffer.dimensions();
    if (buffer.size_bytes() !=
        buffer.element_count() * getStorageBytes(ElementType(type)))
      fail("a buffer of the call does not hold ", getName(ElementType(type)));
    return {type, shape.size(), shape.begin(), buffer.untyped_data()};
  }

  Call describe(ffi::RemainingArgs arguments,
                ffi::RemainingRets results) const {
    std::vector<size_t> given;
    for (size_t index = 0; index < slPlanGetNumArguments(plan.get()); ++index)
      if (!model || !slPlanIsWeight(plan.get(), index))
        given.push_back(index);
    if (arguments.size() != given.size() ||
        results.size() != slPlanGetNumResults(plan.get()))
      fail("the call does not have the plan's arguments and results");
    Call call;
    for (size_t at = 0; at < given.size(); ++at)
      (slPlanIsWeight(plan.get(), given[at]) ? call.weights : call.inputs)
          .push_back(view(*arguments.get<ffi::AnyBuffer>(at),
                          slPlanGetArgument(plan.get(), given[at]).type));
    for (size_t at = 0; at < results.size(); ++at)
      call.outputs.push_back(view(**results.get<ffi::AnyBuffer>(at),
                                  slPlanGetResult(plan.get(), at).type));
    return call;
  }

  Handle<SlContext> createContext(const SlModel *packed) const {
    return create<SlContext>(slContextCreate, packed, pool.get());
  }
  Handle<SlContext> takeIdleContext() {
    const std::scoped_lock lock(mutex);
    if (idle.empty())
      return createContext(model.get());
    Handle<SlContext> context = std::move(idle.back());
    idle.pop_back();
    return context;
  }

  /// XLA assumes that a call is pure, but we reuse contexts. So each sequence
  /// of a language model is emptied first.
  void start(SlContext *context, const Call &call) const {
    // This empties only sequence 0.
    throwIfError(slContextRewind(context, 0));
    const int64_t sequences = slPlanGetMaxSequences(plan.get());
    for (int64_t sequence = 1; sequence < sequences; ++sequence)
      throwIfError(slSequenceRewind(context, sequence, 0));
    throwIfError(slContextRun(context, call.inputs.data(), call.inputs.size(),
                              call.outputs.data(), call.outputs.size()));
  }

  void runFromHost(SlContext *context, const Call &host) const {
    Call call = host;
    const auto inputs = upload(device.get(), call.inputs),
               outputs = upload(device.get(), call.outputs);
    start(context, call);
    throwIfError(slContextWait(context));
    for (size_t at = 0; at < outputs.size(); ++at)
      throwIfError(slBufferDownload(outputs[at].get(), &host.outputs[at]));
  }

  std::shared_ptr<SlPlan> plan;
  std::shared_ptr<SlModel> model;
  std::shared_ptr<SlThreadPool> pool;
  std::shared_ptr<SlDevice> device;

  std::mutex mutex;
  std::vector<Handle<SlContext>> idle;
  std::map<void *, Handle<SlContext>> byStream;
};

/// Python's reference to a callee. While it lives, XLA can find the callee by
/// `key`.
class Registration {
public:
  Registration(const python::Plan &plan, const python::LoadedModel *model,
               const python::Pool &pool, const python::Gpu *gpu) {
    auto callee = std::make_shared<Callee>(plan, model, pool, gpu);
    const std::scoped_lock lock(getTable().mutex);
    getTable().callees.emplace(key, std::move(callee));
  }
  Registration(const Registration &) = delete;
  Registration &operator=(const Registration &) = delete;
  ~Registration() {
    const std::scoped_lock lock(getTable().mutex);
    getTable().callees.erase(key);
  }

  static std::shared_ptr<Callee> find(int64_t key) {
    const std::scoped_lock lock(getTable().mutex);
    const auto found = getTable().callees.find(key);
    return found == getTable().callees.end() ? nullptr : found->second;
  }

  /// Random, so that a program from another process finds no plan of this one.
  const int64_t key = [] {
    std::random_device source;
    return std::uniform_int_distribution<int64_t>()(source);
  }();

private:
  struct Table {
    std::mutex mutex;
    std::map<int64_t, std::shared_ptr<Callee>> callees;
  };
  /// Never destroyed: at exit, a GPU's driver may be gone before it.
  static Table &getTable() {
    static auto *table = new Table;
    return *table;
  }
};

/// The state that keeps a callee alive for an executable. JAX's GPU plugin has
/// its own copy of XLA with its own type IDs, so we need a type for each.
template <bool OnGpu> struct Hold {
  static inline ffi::TypeId id = {};
  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is one pointer.
  static inline ffi::TypeInfo info = ffi::MakeTypeInfo<Hold>();

  static ffi::ErrorOr<std::unique_ptr<Hold>> instantiate(int64_t key) {
    if (std::shared_ptr<Callee> callee = Registration::find(key))
      return std::make_unique<Hold>(Hold{std::move(callee)});
    return ffi::Unexpected(ffi::Error(
        ffi::ErrorCode::kNotFound,
        "this program calls a Scaleloom plan that is not loaded in this "
        "process; trace it again"));
  }

  std::shared_ptr<Callee> callee;
};
} // namespace

static ffi::Error reportErrors(auto action) {
  try {
    action();
    return ffi::Error::Success();
  } catch (const std::exception &error) {
    return ffi::Error::Internal(std::string("scaleloom: ") + error.what());
  }
}

static ffi::Error executeOnHost(Hold<false> *hold, int64_t /*key*/,
                                ffi::RemainingArgs arguments,
                                ffi::RemainingRets results) {
  return reportErrors([&] { hold->callee->run(arguments, results); });
}

static ffi::Error executeOnGpu(Hold<true> *hold, void *stream, int32_t ordinal,
                               int64_t /*key*/, int64_t device,
                               ffi::RemainingArgs arguments,
                               ffi::RemainingRets results) {
  return reportErrors([&] {
    if (ordinal != device)
      fail("the plan is loaded on GPU ", device, ", but JAX calls it on GPU ",
           ordinal);
    hold->callee->queue(stream, arguments, results);
  });
}

XLA_FFI_DEFINE_HANDLER(kInstantiateOnHost, Hold<false>::instantiate,
                       ffi::Ffi::BindInstantiate().Attr<int64_t>("key"));
XLA_FFI_DEFINE_HANDLER(kExecuteOnHost, executeOnHost,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::State<Hold<false>>>()
                           .Attr<int64_t>("key")
                           .RemainingArgs()
                           .RemainingRets());
XLA_FFI_DEFINE_HANDLER(
    kInstantiateOnGpu,
    [](int64_t key, int64_t /*device*/) {
      return Hold<true>::instantiate(key);
    },
    ffi::Ffi::BindInstantiate().Attr<int64_t>("key").Attr<int64_t>("device"));
XLA_FFI_DEFINE_HANDLER(kExecuteOnGpu, executeOnGpu,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::State<Hold<true>>>()
                           .Ctx<ffi::PlatformStream<void *>>()
                           .Ctx<ffi::DeviceOrdinal>()
                           .Attr<int64_t>("key")
                           .Attr<int64_t>("device")
                           .RemainingArgs()
                           .RemainingRets());

/// The arguments of `register_ffi_type` and of `register_ffi_target`.
template <bool OnGpu>
static auto listCapsules(XLA_FFI_Handler *instantiate,
                         XLA_FFI_Handler *execute) {
  using nanobind::capsule;
  using Capsules = std::map<std::string, capsule>;
  return std::tuple(
      Capsules{{"type_id", capsule(&Hold<OnGpu>::id)},
               {"type_info", capsule(&Hold<OnGpu>::info)}},
      Capsules{{"instantiate", capsule(reinterpret_cast<void *>(instantiate))},
               {"execute", capsule(reinterpret_cast<void *>(execute))}});
}

void python::bindXla(nanobind::module_ &module) {
  using namespace nanobind::literals;
  nanobind::class_<Registration>(module, "XlaCallee",
                                 nanobind::is_weak_referenceable())
      .def(nanobind::init<const Plan &, const LoadedModel *, const Pool &,
                          const Gpu *>(),
           "plan"_a, "model"_a.none(), "pool"_a, "gpu"_a.none())
      .def_ro("key", &Registration::key);
  module.def("list_xla_capsules", [](bool onGpu) {
    return onGpu ? listCapsules<true>(kInstantiateOnGpu, kExecuteOnGpu)
                 : listCapsules<false>(kInstantiateOnHost, kExecuteOnHost);
  });
}
