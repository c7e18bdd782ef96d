//===- HipDriver.cpp - HIP's functions, on a simulated GPU ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "abi/Launch.h"
#include "amdgcn/HostKernel.h"
#include "common/Streams.h"
#include "hip/Driver.h"
#include "scaleloom/Layout/Chip.h"
#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <dlfcn.h>
#include <mutex>

using namespace scaleloom;
using namespace scaleloom::sim;

namespace {

struct Gpu {
  Gpu(const Chip &chip, uint64_t seed) : chip(chip), workgroup(memory, seed) {}

  const Chip &chip;
  GlobalMemory memory;
  Workgroup workgroup;
  Streams streams;
};

/// HIP names its GPUs by number, for the whole process.
struct Gpus {
  std::mutex mutex;
  std::vector<std::unique_ptr<Gpu>> byOrdinal;
};

using NamedKernel = std::pair<const std::string, HostKernel>;

} // namespace

static thread_local int current = 0;
static thread_local std::string lastError;

static Gpus &getGpus() {
  static Gpus gpus;
  return gpus;
}

/// Calls `body(gpu)`, and turns what it throws into `status`.
static hipError_t attempt(hipError_t status, auto body, int ordinal = current) {
  try {
    std::scoped_lock lock(getGpus().mutex);
    Gpu *gpu = getGpus().byOrdinal.at(ordinal).get();
    if (!gpu)
      fail("the GPU is gone");
    body(*gpu);
    return hipSuccess;
  } catch (const std::exception &error) {
    lastError = error.what();
    return status;
  }
}

static hipError_t attempt(auto body) {
  return attempt(hipErrorInvalidValue, body);
}

/// Calls `work(gpu)` now, or whenever the graph that captures it is launched.
static hipError_t enqueue(hipStream_t stream, auto work) {
  return attempt([&](Gpu &gpu) {
    gpu.streams.enqueue(stream, [&gpu, work] { work(gpu); });
  });
}

/// As `attempt`, but fails if `stream` is being captured.
static hipError_t attemptLive(hipStream_t stream, auto body) {
  return attempt([&](Gpu &gpu) {
    gpu.streams.requireLive(stream);
    body();
  });
}

static uint64_t toAddress(const void *pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

static hipError_t give(int *result, int value) {
  *result = value;
  return hipSuccess;
}

static void addDevices(hip::Driver &driver) {
  driver.hipGetDevice = [](int *ordinal) { return give(ordinal, current); };
  driver.hipSetDevice = [](int ordinal) { return give(&current, ordinal); };
  driver.hipRuntimeGetVersion = [](int *version) {
    return give(version, HIP_VERSION);
  };
  driver.hipGetErrorString = [](hipError_t) { return lastError.c_str(); };
  driver.hipGetDeviceProperties = [](hipDeviceProp_t *properties, int ordinal) {
    auto describe = [&](Gpu &gpu) {
      *properties = {};
      std::ranges::copy("the simulator", properties->name);
      std::ranges::copy(gpu.chip.name, properties->gcnArchName);
    };
    return attempt(hipErrorInvalidDevice, describe, ordinal);
  };
}

static void addStreams(hip::Driver &driver) {
  driver.hipStreamCreateWithFlags = [](hipStream_t *stream, unsigned) {
    // A stream has no state of its own, and needs only a unique address.
    return attempt([&](Gpu &) { giveHandle(stream, char()); });
  };
  driver.hipStreamDestroy = [](hipStream_t stream) {
    return attemptLive(stream, [&] { delete &fromHandle<char>(stream); });
  };
  driver.hipStreamSynchronize = [](hipStream_t stream) {
    return attemptLive(stream, [] {});
  };
  driver.hipStreamWaitEvent = [](hipStream_t stream, hipEvent_t, unsigned) {
    return attemptLive(stream, [] {});
  };
  driver.hipEventCreate = [](hipEvent_t *event) {
    return attempt([&](Gpu &) { giveHandle(event, Event()); });
  };
  driver.hipEventDestroy = [](hipEvent_t event) {
    return attempt([&](Gpu &) { delete &fromHandle<Event>(event); });
  };
  driver.hipEventRecord = [](hipEvent_t event, hipStream_t stream) {
    return attemptLive(stream, [&] { fromHandle<Event>(event).record(); });
  };
  driver.hipEventSynchronize = [](hipEvent_t) { return hipSuccess; };
  driver.hipEventElapsedTime = [](float *time, hipEvent_t start,
                                  hipEvent_t end) {
    return attempt([&](Gpu &) {
      *time =
          fromHandle<Event>(end).getMillisecondsSince(fromHandle<Event>(start));
    });
  };
}

static void addGraphs(hip::Driver &driver) {
  driver.hipStreamBeginCapture = [](hipStream_t stream, hipStreamCaptureMode) {
    return attempt([&](Gpu &gpu) { gpu.streams.beginCapture(stream); });
  };
  driver.hipStreamEndCapture = [](hipStream_t stream, hipGraph_t *graph) {
    return attempt(
        [&](Gpu &gpu) { giveHandle(graph, gpu.streams.endCapture(stream)); });
  };
  driver.hipStreamIsCapturing = [](hipStream_t stream,
                                   hipStreamCaptureStatus *status) {
    return attempt([&](Gpu &gpu) {
      *status = gpu.streams.isCapturing(stream) ? hipStreamCaptureStatusActive
                                                : hipStreamCaptureStatusNone;
    });
  };
  driver.hipGraphInstantiate = [](hipGraphExec_t *executable, hipGraph_t graph,
                                  hipGraphNode_t *, char *, size_t) {
    return attempt(
        [&](Gpu &) { giveHandle(executable, fromHandle<Graph>(graph)); });
  };
  driver.hipGraphDestroy = [](hipGraph_t graph) {
    return attempt([&](Gpu &) { delete &fromHandle<Graph>(graph); });
  };
  driver.hipGraphExecDestroy = [](hipGraphExec_t executable) {
    return attempt([&](Gpu &) { delete &fromHandle<Graph>(executable); });
  };
  driver.hipGraphLaunch = [](hipGraphExec_t executable, hipStream_t stream) {
    return attemptLive(stream, [&] {
      for (const auto &work : fromHandle<Graph>(executable))
        work();
    });
  };
}

static hipError_t copy(void *to, const void *from, size_t size,
                       hipMemcpyKind kind, hipStream_t stream) {
  return enqueue(stream, [=](Gpu &gpu) {
    const auto bytes = int64_t(size);
    const void *source = kind == hipMemcpyHostToDevice ? from
                         : kind == hipMemcpyDeviceToHost
                             ? gpu.memory.peek(toAddress(from), bytes)
                             : gpu.memory.read(toAddress(from), bytes);
    std::memmove(kind == hipMemcpyDeviceToHost
                     ? to
                     : gpu.memory.write(toAddress(to), bytes),
                 source, size);
  });
}

static hipError_t enqueueOnHost(const HostWork &work,
                                std::span<const uint8_t> input,
                                std::span<uint8_t> output, hipStream_t stream) {
  return enqueue(stream, [=](Gpu &gpu) {
    const uint8_t *source =
        gpu.memory.read(toAddress(input.data()), std::ssize(input));
    work(source,
         gpu.memory.write(toAddress(output.data()), std::ssize(output)));
  });
}

static void addMemory(hip::Driver &driver) {
  driver.hipMalloc = [](void **pointer, size_t bytes) {
    return attempt(hipErrorOutOfMemory, [&](Gpu &gpu) {
      *pointer = std::bit_cast<void *>(gpu.memory.allocate(int64_t(bytes)));
    });
  };
  driver.hipFree = [](void *pointer) {
    return attempt([&](Gpu &gpu) {
      if (!gpu.memory.release(toAddress(pointer)))
        fail("the address starts no allocation");
    });
  };
  driver.hipPointerGetAttribute =
      [](void *value, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
        return attempt([&](Gpu &gpu) {
          if (attribute != HIP_POINTER_ATTRIBUTE_DEVICE_POINTER ||
              !gpu.memory.contains(toAddress(pointer)))
            fail("the address is in no allocation, or the attribute is not "
                 "simulated");
          *static_cast<void **>(value) = pointer;
        });
      };
  driver.hipMemcpy = [](void *to, const void *from, size_t bytes,
                        hipMemcpyKind kind) {
    return copy(to, from, bytes, kind, nullptr);
  };
  driver.hipMemcpyAsync = copy;
  driver.hipMemsetD32Async = [](hipDeviceptr_t to, int word, size_t count,
                                hipStream_t stream) {
    return enqueue(stream, [=](Gpu &gpu) {
      std::fill_n(reinterpret_cast<int *>(
                      gpu.memory.write(toAddress(to), int64_t(4 * count))),
                  count, word);
    });
  };
}

static hipError_t launchKernel(hipFunction_t function, unsigned groups,
                               unsigned gridY, unsigned gridZ, unsigned threads,
                               unsigned threadsY, unsigned threadsZ,
                               unsigned sharedBytes, hipStream_t stream,
                               void **, void **extra) {
  return attempt(hipErrorLaunchFailure, [&](Gpu &gpu) {
    const auto &[name, kernel] = *reinterpret_cast<NamedKernel *>(function);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): HIP's keys are small pointers.
    if (gridY * gridZ * threadsY * threadsZ != 1 || !extra ||
        extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER)
      fail("only launches of one dimension, with a buffer of arguments, are "
           "simulated");
    if (sharedBytes > unsigned(gpu.chip.sharedBytes))
      fail(name, " needs ", sharedBytes, " bytes of LDS, and ", gpu.chip.name,
           " has ", gpu.chip.sharedBytes);
    gpu.streams.enqueue(
        stream, [=, &gpu, &name, &kernel,
                 arguments = *static_cast<plan::LaunchArguments *>(
                     extra[1])]() mutable {
          try {
            gpu.workgroup.run(kernel, &arguments, groups, threads, sharedBytes);
          } catch (const Error &error) {
            fail(name, ", ", error.what());
          }
        });
  });
}

static void addKernels(hip::Driver &driver) {
  driver.hipModuleLoadData = [](hipModule_t *module, const void *image) {
    return attempt(hipErrorInvalidImage, [&](Gpu &gpu) {
      *module = reinterpret_cast<hipModule_t>(new HostModule(
          static_cast<const char *>(image), gpu.chip.name, gpu.workgroup));
    });
  };
  driver.hipModuleUnload = [](hipModule_t module) {
    delete reinterpret_cast<HostModule *>(module);
    return hipSuccess;
  };
  driver.hipModuleGetFunction = [](hipFunction_t *function, hipModule_t module,
                                   const char *name) {
    return attempt(hipErrorNotFound, [&](Gpu &) {
      std::map<std::string, HostKernel> &kernels =
          reinterpret_cast<HostModule *>(module)->kernels;
      if (!kernels.contains(name))
        fail("the module has no kernel '", name, "'");
      *function = reinterpret_cast<hipFunction_t>(&*kernels.find(name));
    });
  };
  driver.hipModuleLaunchKernel = launchKernel;
}

const hip::Simulator *slGetHipSimulator() {
  static const hip::Simulator table = [] {
    // Compiled kernels call libgcc to convert f16, so its symbols must be
    // global. A host such as Python may have loaded it with RTLD_LOCAL.
    dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    hip::Simulator simulator = {};
    addDevices(simulator.driver);
    addStreams(simulator.driver);
    addGraphs(simulator.driver);
    addMemory(simulator.driver);
    addKernels(simulator.driver);
    simulator.addGpu = [](const char *chip, uint64_t seed) {
      std::scoped_lock lock(getGpus().mutex);
      getGpus().byOrdinal.push_back(
          std::make_unique<Gpu>(*lookupChip(chip), seed));
      return int(getGpus().byOrdinal.size()) - 1;
    };
    simulator.removeGpu = [](int ordinal) {
      std::scoped_lock lock(getGpus().mutex);
      getGpus().byOrdinal[ordinal].reset();
    };
    simulator.enqueueOnHost = enqueueOnHost;
    return simulator;
  }();
  return &table;
}
