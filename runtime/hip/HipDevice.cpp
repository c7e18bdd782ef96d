//===- HipDevice.cpp - An AMD GPU -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "hip/HipDevice.h"

#include "core/GpuDevice.h"
#include "hip/Gpu.h"
#include "hip/HipStreams.h"
#include "support/SharedLibrary.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::hip;

namespace {

class HipModule final : public KernelModule {
public:
  HipModule(const Gpu &gpu, const plan::PlanT &plan)
      : gpu(gpu), plan(plan), module(load(), {&gpu}) {
    for (const auto &command : plan.call->commands) {
      hipFunction_t &function = functions.emplace_back();
      if (const plan::LaunchT *launch = command->action.AsLaunch())
        gpu.check(gpu.call(gpu.driver.hipModuleGetFunction, &function,
                           module.get(), launch->symbol.c_str()),
                  "find a kernel of the plan");
    }
  }

  void launch(plan::LaunchArguments &arguments, unsigned blocks,
              void *stream) const override {
    const plan::LaunchT &stored =
        *plan.call->commands[arguments.command]->action.AsLaunch();
    if (uint64_t(blocks) * stored.threads > UINT32_MAX)
      fail("a kernel needs ", blocks,
           " blocks, which is more than this GPU can launch");
    size_t size = sizeof arguments;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): HIP's keys are small pointers.
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments,
                     HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    if (hipError_t status = gpu.call(
            gpu.driver.hipModuleLaunchKernel, functions[arguments.command],
            blocks, 1, 1, stored.threads, 1, 1, stored.shared_bytes,
            static_cast<hipStream_t>(stream), nullptr, extra))
      gpu.check(status, "launch a kernel");
  }

private:
  struct Unload {
    void operator()(hipModule_t module) const {
      std::ignore = gpu->call(gpu->driver.hipModuleUnload, module);
    }
    const Gpu *gpu;
  };

  /// A plan has its kernels in several versions of the code object format. This
  /// tries the newest that this HIP is sure to read, and then the others.
  hipModule_t load() const {
    const int preferred = gpu.getMajorVersion() >= 6 ? 5 : 4;
    std::vector<const void *> images;
    for (const auto &object : plan.code_objects)
      images.insert(object->version == preferred ? images.begin()
                                                 : images.end(),
                    object->bytes.data());
    if (gpu.simulator)
      images = {plan.device_source.c_str()};

    hipModule_t loaded = nullptr;
    hipError_t status = hipErrorNoBinaryForGpu;
    for (size_t index = 0; index < images.size() && status != hipSuccess;
         ++index)
      status = gpu.call(gpu.driver.hipModuleLoadData, &loaded, images[index]);
    gpu.check(status, "load the plan's kernels");
    return loaded;
  }

  const Gpu &gpu;
  const plan::PlanT &plan;
  std::unique_ptr<ihipModule_t, Unload> module;
  /// For each command; null if it is no launch.
  std::vector<hipFunction_t> functions;
};

class HipDevice final : public GpuDevice {
public:
  explicit HipDevice(const Gpu &opened) : gpu(opened), driver(gpu.driver) {
    hipDeviceProp_t properties = {};
    gpu.check(driver.hipGetDeviceProperties(&properties, gpu.ordinal),
              "read the GPU's properties");
    name = properties.name;
    // Drop the features from a name such as "gfx906:sramecc+:xnack-", since our
    // code objects run with either setting of each.
    target = properties.gcnArchName;
    target = target.substr(0, target.find(':'));
  }

  ~HipDevice() override {
    if (gpu.simulator)
      gpu.simulator->removeGpu(gpu.ordinal);
  }

  std::string_view getKind() const override { return "hip"; }
  const std::string &getName() const override { return name; }
  std::string getTarget() const override { return target; }
  bool isSimulated() const override { return gpu.simulator; }

  std::unique_ptr<KernelModule> loadKernels(const plan::PlanT &plan) override {
    return std::make_unique<HipModule>(gpu, plan);
  }
  std::unique_ptr<Library> loadCudnn(const plan::PlanT &) override {
    fail("the plan is invalid: it needs cuDNN on an AMD GPU");
  }

  uint8_t *allocate(int64_t bytes) override {
    void *pointer = nullptr;
    gpu.check(gpu.call(driver.hipMalloc, &pointer, bytes),
              "allocate " + std::to_string(bytes) + " bytes on the GPU");
    return static_cast<uint8_t *>(pointer);
  }

  void release(uint8_t *pointer) noexcept override {
    std::ignore = gpu.call(driver.hipFree, pointer);
  }

  bool canReach(const uint8_t *pointer) override {
    // Some HIP releases report success for any address, but return a device
    // pointer only for memory that they know.
    void *reached = nullptr;
    return gpu.call(driver.hipPointerGetAttribute,
                    static_cast<void *>(&reached),
                    HIP_POINTER_ATTRIBUTE_DEVICE_POINTER,
                    const_cast<uint8_t *>(pointer)) == hipSuccess &&
           reached;
  }

  void copy(uint8_t *to, const uint8_t *from, int64_t bytes,
            void *stream) override {
    gpu.check(gpu.call(driver.hipMemcpyAsync, to, from, bytes,
                       hipMemcpyDeviceToDevice,
                       static_cast<hipStream_t>(stream)),
              "copy on the GPU");
  }

  void fill(uint8_t *to, int32_t word, size_t count, void *stream) override {
    gpu.check(gpu.call(driver.hipMemsetD32Async, to, word, count,
                       static_cast<hipStream_t>(stream)),
              "write to the GPU");
  }

  void synchronize(void *stream) override {
    gpu.check(
        gpu.call(driver.hipStreamSynchronize, static_cast<hipStream_t>(stream)),
        "finish the GPU's work");
  }

  std::unique_ptr<Event> createEvent() override {
    return hip::createEvent(gpu);
  }

  /// Graphs need HIP 6. HIP 5 is reported to refuse a module's kernels in a
  /// graph, and to run every graph of a kernel with the latest arguments.
  bool hasGraphs() const override {
    return gpu.simulator || gpu.getMajorVersion() >= 6;
  }

  bool isCapturing(void *stream) override {
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    // The null stream is never captured.
    return stream &&
           (gpu.call(driver.hipStreamIsCapturing,
                     static_cast<hipStream_t>(stream), &status) != hipSuccess ||
            status != hipStreamCaptureStatusNone);
  }

  std::unique_ptr<Graph> capture(const Recorder &record) override {
    return hip::capture(gpu, record);
  }

  void whileCurrent(const std::function<void()> &body) override {
    int outer = gpu.ordinal;
    gpu.check(driver.hipGetDevice(&outer), "find the current GPU");
    gpu.check(driver.hipSetDevice(gpu.ordinal), "select the GPU");
    auto restore = [&](const int *ordinal) {
      std::ignore = driver.hipSetDevice(*ordinal);
    };
    const std::unique_ptr<int, decltype(restore)> scope(&outer, restore);
    body();
  }

  void simulate(const HostWork &work, std::span<const uint8_t> input,
                std::span<uint8_t> output, void *stream) override {
    if (!gpu.simulator)
      fail(name, " is no simulator");
    gpu.check(gpu.call(gpu.simulator->enqueueOnHost, work, input, output,
                       static_cast<hipStream_t>(stream)),
              "simulate a library's work");
  }

private:
  void write(uint8_t *to, std::span<const uint8_t> host) override {
    gpu.check(gpu.call(driver.hipMemcpy, to, host.data(), host.size(),
                       hipMemcpyHostToDevice),
              "copy to the GPU");
  }

  void read(const uint8_t *from, std::span<uint8_t> host) override {
    gpu.check(gpu.call(driver.hipMemcpy, host.data(), from, host.size(),
                       hipMemcpyDeviceToHost),
              "copy from the GPU");
  }

  const Gpu gpu;
  const Driver &driver;
  std::string name, target;
};

} // namespace

static Driver openDriver() {
  for (const char *name :
       {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}) {
    SharedLibrary library(name);
    if (!library)
      continue;
    Driver driver = {};
#define SL_LOAD(function)                                                      \
  library.load(driver.function, SL_SYMBOL_NAME(function));
    SL_HIP_FUNCTIONS(SL_LOAD)
#undef SL_LOAD
    return driver;
  }
  fail("the plan needs HIP's runtime, libamdhip64.so.5 to .7, and none was "
       "found");
}

std::shared_ptr<Device> hip::openDevice(int index) {
  static const Driver driver = openDriver();
  const Gpu gpu = {driver, index};
  int count = 0;
  if (hipError_t status = driver.hipGetDeviceCount(&count);
      status != hipErrorNoDevice)
    gpu.check(status, "count the GPUs");
  if (index < 0 || index >= count)
    fail("there is no GPU ", index, ": HIP found ", count, ", numbered from 0");
  return std::make_shared<HipDevice>(gpu);
}

/// The simulator needs LLVM, and so is a library of its own.
static const Simulator *openSimulatorLibrary() {
  const auto library = SharedLibrary::openModule("libScaleloomHipSimulator.so");
  if (!library)
    fail("the simulator of AMD's chips is built with the compiler, and was not "
         "found (",
         library.getError(), ")");
  decltype(&slGetHipSimulator) get = nullptr;
  library.load(get, "slGetHipSimulator");
  return get();
}

std::shared_ptr<Device> hip::openSimulator(const Chip &chip, uint64_t seed) {
  const Simulator *simulator = openSimulatorLibrary();
  return std::make_shared<HipDevice>(
      Gpu{simulator->driver,
          simulator->addGpu(std::string(chip.name).c_str(), seed), simulator});
}
