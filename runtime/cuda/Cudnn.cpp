//===- Cudnn.cpp - cuDNN's backend API ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Cudnn.h"
#include "cuda/CudnnSearch.h"
#include "support/SharedLibrary.h"
#include "support/Version.h"

#include <algorithm>
#include <array>

using namespace scaleloom;
using namespace scaleloom::cuda;

static int64_t readVersion(const SharedLibrary &library) {
  decltype(&cudnnGetVersion) getVersion = nullptr;
  library.load(getVersion, "cudnnGetVersion");
  return int64_t(getVersion());
}

const Cudnn &Cudnn::get(int version, std::string_view reason) {
  auto refuse = [&](const std::string &found) {
    fail("the plan needs cuDNN ", formatCudnnVersion(version), " for ", reason,
         ", and found ", found);
  };
  const SharedLibrary library = findCudnn();
  if (!library) {
    SharedLibrary older("libcudnn.so.8");
    refuse(older ? formatCudnnVersion(readVersion(older))
                 : "none (" + library.getError() + ")");
  }
  if (int64_t found = readVersion(library); found < version)
    refuse(formatCudnnVersion(found) +
           "; upgrade it, or compile with --cudnn-version=" +
           formatCudnnVersion(found));

  static const Cudnn cudnn = [&] {
    Cudnn table = {};
#define SL_LOAD(name) library.load(table.name, SL_SYMBOL_NAME(name));
    SL_CUDNN_FUNCTIONS(SL_LOAD)
#undef SL_LOAD
    return table;
  }();
  return cudnn;
}

std::string Cudnn::describe(cudnnStatus_t status) const {
  std::array<char, 1024> account = {};
  cudnnGetLastErrorString(account.data(), account.size());
  std::ranges::replace(account, '\n', ' ');
  std::string text = cudnnGetErrorString(status);
  return account[0] ? text + " (" + account.data() + ")" : text;
}

void Cudnn::check(cudnnStatus_t status, const char *action) const {
  if (status != CUDNN_STATUS_SUCCESS)
    fail("cuDNN cannot ", action, ": ", describe(status));
}

Descriptor::State::~State() {
  if (handle)
    cudnn.cudnnBackendDestroyDescriptor(handle);
}

Descriptor::Descriptor(const Cudnn &cudnn, cudnnBackendDescriptorType_t type)
    : state(std::make_shared<State>(cudnn)) {
  cudnn.check(cudnn.cudnnBackendCreateDescriptor(type, &state->handle),
              "create a descriptor");
}

static std::vector<cudnnBackendDescriptor_t>
getHandles(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor &descriptor : descriptors)
    handles.push_back(descriptor.get());
  return handles;
}

Descriptor &Descriptor::link(Name name, std::span<const Descriptor> others) {
  state->linked.insert(state->linked.end(), others.begin(), others.end());
  std::vector<cudnnBackendDescriptor_t> handles = getHandles(others);
  return setAll(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles));
}

int64_t Descriptor::getInteger(Name name) const {
  int64_t value = 0, count = 0;
  state->cudnn.check(state->cudnn.cudnnBackendGetAttribute(
                         get(), name, CUDNN_TYPE_INT64, 1, &count, &value),
                     "read an attribute");
  return value;
}

std::vector<Descriptor>
Descriptor::getDescriptors(Name name, cudnnBackendDescriptorType_t type) const {
  const Cudnn &cudnn = state->cudnn;
  int64_t count = 0;
  auto query = [&](cudnnBackendDescriptor_t *handles) {
    cudnn.check(cudnn.cudnnBackendGetAttribute(get(), name,
                                               CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                               count, &count, handles),
                "list its engines");
  };
  query(nullptr);
  std::vector<Descriptor> results;
  for (int64_t index = 0; index < count; ++index)
    results.emplace_back(cudnn, type).state->linked = {*this};
  if (count > 0)
    query(getHandles(results).data());
  results.resize(count);
  return results;
}
