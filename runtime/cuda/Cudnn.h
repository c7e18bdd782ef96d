//===- Cudnn.h - cuDNN's backend API ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_CUDNN_H
#define SCALELOOM_RUNTIME_CUDA_CUDNN_H

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace scaleloom::cuda {

// clang-format off
#define SL_CUDNN_FUNCTIONS(X) \
  X(cudnnBackendCreateDescriptor) \
  X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendExecute) \
  X(cudnnBackendFinalize) \
  X(cudnnBackendGetAttribute) \
  X(cudnnBackendSetAttribute) \
  X(cudnnCreate) \
  X(cudnnDestroy) \
  X(cudnnGetCudartVersion) \
  X(cudnnGetErrorString) \
  X(cudnnGetLastErrorString) \
  X(cudnnSetStream)
// clang-format on

/// Every call to cuDNN goes through this table, so the simulator can replace
/// it.
struct Cudnn {
  /// Opens the system's cuDNN. Throws unless it has at least `version`, which
  /// `reason` needs.
  static const Cudnn &get(int version, std::string_view reason);

  /// The name of the status, and cuDNN's last error message.
  std::string describe(cudnnStatus_t status) const;
  /// Throws "cuDNN cannot `action`: ..." unless the call succeeded.
  void check(cudnnStatus_t status, const char *action) const;

#define SL_DECLARE(name) decltype(&::name) name; // NOLINT(*-macro-parentheses)
  SL_CUDNN_FUNCTIONS(SL_DECLARE)
#undef SL_DECLARE
};

/// A shared descriptor, which keeps alive the ones that it refers to.
class Descriptor {
public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  Descriptor() = default;
  Descriptor(const Cudnn &cudnn, cudnnBackendDescriptorType_t type);

  explicit operator bool() const { return bool(state); }
  cudnnBackendDescriptor_t get() const { return state->handle; }

  template <typename T>
  Descriptor &setAll(Name name, Type type, std::span<T> values) {
    state->cudnn.check(state->cudnn.cudnnBackendSetAttribute(get(), name, type,
                                                             std::ssize(values),
                                                             values.data()),
                       "set an attribute");
    return *this;
  }
  template <typename T> Descriptor &set(Name name, Type type, T value) {
    return setAll(name, type, std::span(&value, 1));
  }
  Descriptor &link(Name name, std::span<const Descriptor> others);
  Descriptor &link(Name name, const Descriptor &other) {
    return link(name, {&other, 1});
  }

  cudnnStatus_t tryFinalize() {
    return state->cudnn.cudnnBackendFinalize(get());
  }
  Descriptor &finalize(const char *action) {
    state->cudnn.check(tryFinalize(), action);
    return *this;
  }

  int64_t getInteger(Name name) const;
  std::vector<Descriptor>
  getDescriptors(Name name, cudnnBackendDescriptorType_t type) const;

private:
  struct State {
    explicit State(const Cudnn &cudnn) : cudnn(cudnn) {}
    State(const State &) = delete;
    State &operator=(const State &) = delete;
    ~State();

    const Cudnn &cudnn;
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> linked;
  };
  std::shared_ptr<State> state;
};

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_CUDNN_H
