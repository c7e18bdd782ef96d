//===- FakeCudnn.cpp - A libcudnn that counts, and fails on demand --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The simulator computes its graphs. The first FAKE_BAD_PLANS engines fail to
// compile, and the first FAKE_BAD_RUNS refuse to run. No engine after the first
// FAKE_GOOD_PLANS compiles, nor with FAKE_STATIC_ONLY any for dynamic shapes.
// FAKE_CUDNN_VERSION sets its version, and FAKE_RUN_MILLISECONDS how long a
// thread stays in an execution.
//
//===----------------------------------------------------------------------===//

#include "Fake.h"

#include <chrono>
#include <climits>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

using namespace fake;

static void *stream = nullptr;
static cudnnBackendDescriptor_t dynamicPlan = nullptr;

static std::set<cudnnBackendDescriptor_t> &getPlans() {
  static std::set<cudnnBackendDescriptor_t> plans;
  return plans;
}

// NOLINTBEGIN(readability-identifier-naming): these are cuDNN's names.

size_t cudnnGetVersion() { return getSetting("FAKE_CUDNN_VERSION", 91900); }
size_t cudnnGetCudartVersion() { return 13000; }
const char *cudnnGetErrorString(cudnnStatus_t) { return "a fake refusal"; }
void cudnnGetLastErrorString(char *text, size_t size) {
  getCudnn().cudnnGetLastErrorString(text, size);
}
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  return getCudnn().cudnnCreate(handle);
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return getCudnn().cudnnDestroy(handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t given) {
  stream = given;
  return getCudnn().cudnnSetStream(handle, given);
}

cudnnStatus_t
cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                             cudnnBackendDescriptor_t *descriptor) {
  ++getCounters().descriptors;
  cudnnStatus_t status =
      getCudnn().cudnnBackendCreateDescriptor(type, descriptor);
  if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
    getPlans().insert(*descriptor);
  return status;
}

cudnnStatus_t
cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  getPlans().erase(descriptor);
  return getCudnn().cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t count, const void *items) {
  if (name == CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE)
    dynamicPlan = descriptor;
  return getCudnn().cudnnBackendSetAttribute(descriptor, name, type, count,
                                             items);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t *count,
                                       void *items) {
  return getCudnn().cudnnBackendGetAttribute(descriptor, name, type, room,
                                             count, items);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  if (std::exchange(dynamicPlan, nullptr) == descriptor &&
      getSetting("FAKE_STATIC_ONLY", 0))
    return CUDNN_STATUS_NOT_SUPPORTED;
  if (getPlans().contains(descriptor)) {
    const int earlier = getCounters().plans++;
    if (earlier < getSetting("FAKE_BAD_PLANS", 0) ||
        earlier >= getSetting("FAKE_GOOD_PLANS", INT_MAX))
      return CUDNN_STATUS_NOT_SUPPORTED;
  }
  return getCudnn().cudnnBackendFinalize(descriptor);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle,
                                  cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  static std::mutex mutex;
  static std::multiset<cudnnBackendDescriptor_t> running;
  std::unique_lock lock(mutex);
  getCounters().overlaps += running.contains(plan);
  const auto entry = running.insert(plan);
  lock.unlock();
  std::this_thread::sleep_for(
      std::chrono::milliseconds(getSetting("FAKE_RUN_MILLISECONDS", 0)));
  lock.lock();
  running.erase(entry);
  if (getCounters().executions++ < getSetting("FAKE_BAD_RUNS", 0))
    return CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  getCounters().lastStream = stream;
  return getCudnn().cudnnBackendExecute(handle, plan, pack);
}

// NOLINTEND(readability-identifier-naming)
