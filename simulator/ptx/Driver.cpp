//===- Driver.cpp - The driver's functions, on a simulated GPU ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Tables.h"
#include "ptx/TensorMap.h"
#include "support/Error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

using namespace scaleloom;
using namespace scaleloom::sim;

// The driver's API keeps these for each thread.
static thread_local std::vector<CUcontext> contexts;
static thread_local std::string lastError;

Context &sim::getCurrentGpu() {
  if (contexts.empty())
    fail("no context is current");
  return toGpu(contexts.back());
}

/// Calls `body(gpu)`, and turns what it throws into `status`.
static CUresult attempt(CUresult status, auto body) {
  try {
    Context &gpu = getCurrentGpu();
    std::scoped_lock lock(gpu.mutex);
    body(gpu);
    return CUDA_SUCCESS;
  } catch (const std::exception &error) {
    lastError = error.what();
    return status;
  }
}

static CUresult attempt(auto body) {
  return attempt(CUDA_ERROR_INVALID_VALUE, body);
}

static void addContexts(cuda::Driver &driver) {
  driver.cuCtxPushCurrent = [](CUcontext context) {
    contexts.push_back(context);
    return CUDA_SUCCESS;
  };
  driver.cuCtxPopCurrent = [](CUcontext *context) {
    return attempt([&](Context &gpu) {
      *context = toContext(gpu);
      contexts.pop_back();
    });
  };
  driver.cuGetErrorString = [](CUresult, const char **text) {
    *text = lastError.c_str();
    return CUDA_SUCCESS;
  };
}

/// Calls `work(gpu)` now, or whenever the graph that captures it is launched.
static CUresult enqueue(CUstream stream, auto work) {
  return attempt([&](Context &gpu) {
    gpu.streams.enqueue(stream, [&gpu, work] { work(gpu); });
  });
}

CUresult sim::enqueueOnHost(const HostWork &work,
                            std::span<const uint8_t> input,
                            std::span<uint8_t> output, CUstream stream) {
  return enqueue(stream, [=](Gpu &gpu) {
    gpu.finishLaunches();
    const uint8_t *source =
        gpu.memory.read(cuda::toAddress(input.data()), std::ssize(input));
    work(source,
         gpu.memory.write(cuda::toAddress(output.data()), std::ssize(output)));
  });
}

/// As `attempt`, but fails if `stream` is being captured.
static CUresult attemptLive(CUstream stream, auto body) {
  return attempt(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](Context &gpu) {
    gpu.streams.requireLive(stream);
    body();
  });
}

static void addStreams(cuda::Driver &driver) {
  driver.cuStreamCreate = [](CUstream *stream, unsigned) {
    // A stream has no state of its own, and needs only a unique address.
    return attempt([&](Gpu &) { giveHandle(stream, char()); });
  };
  driver.cuStreamDestroy = [](CUstream stream) {
    return attemptLive(stream, [&] { delete &fromHandle<char>(stream); });
  };
  driver.cuStreamSynchronize = [](CUstream stream) {
    return attemptLive(stream, [] { getCurrentGpu().finishLaunches(); });
  };
  driver.cuStreamWaitEvent = [](CUstream stream, CUevent, unsigned) {
    return attemptLive(stream, [] {});
  };
  driver.cuEventCreate = [](CUevent *event, unsigned) {
    return attempt([&](Gpu &) { giveHandle(event, sim::Event()); });
  };
  driver.cuEventDestroy = [](CUevent event) {
    return attempt([&](Gpu &) { delete &fromHandle<sim::Event>(event); });
  };
  driver.cuEventRecord = [](CUevent event, CUstream stream) {
    return attemptLive(stream, [&] { fromHandle<sim::Event>(event).record(); });
  };
  driver.cuEventSynchronize = [](CUevent) {
    return attempt([](Gpu &gpu) { gpu.finishLaunches(); });
  };
  driver.getElapsedTime = [](float *time, CUevent start, CUevent end) {
    return attempt(CUDA_ERROR_INVALID_HANDLE, [&](Gpu &) {
      *time = fromHandle<sim::Event>(end).getMillisecondsSince(
          fromHandle<sim::Event>(start));
    });
  };
}

static CUresult launchGraph(CUgraphExec executable, CUstream stream) {
  return attempt(CUDA_ERROR_LAUNCH_FAILED, [&](Context &gpu) {
    gpu.streams.requireLive(stream);
    ++gpu.graphLaunches;
    auto leave = [](Context *left) { left->isInGraph = false; };
    const std::unique_ptr<Context, decltype(leave)> scope(&gpu);
    gpu.isInGraph = true;
    for (const auto &work : fromHandle<sim::Graph>(executable))
      work();
  });
}

static void addGraphs(cuda::Driver &driver) {
  driver.cuStreamBeginCapture = [](CUstream stream, CUstreamCaptureMode) {
    return attempt([&](Context &gpu) { gpu.streams.beginCapture(stream); });
  };
  driver.cuStreamEndCapture = [](CUstream stream, CUgraph *graph) {
    return attempt([&](Context &gpu) {
      giveHandle(graph, gpu.streams.endCapture(stream));
    });
  };
  driver.cuStreamIsCapturing = [](CUstream stream,
                                  CUstreamCaptureStatus *status) {
    return attempt([&](Context &gpu) {
      *status = gpu.streams.isCapturing(stream)
                    ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                    : CU_STREAM_CAPTURE_STATUS_NONE;
    });
  };
  driver.cuGraphInstantiate = [](CUgraphExec *executable, CUgraph graph,
                                 unsigned long long) {
    return attempt(
        [&](Gpu &) { giveHandle(executable, fromHandle<sim::Graph>(graph)); });
  };
  driver.cuGraphDestroy = [](CUgraph graph) {
    return attempt([&](Gpu &) { delete &fromHandle<sim::Graph>(graph); });
  };
  driver.cuGraphExecDestroy = [](CUgraphExec executable) {
    return attempt([&](Gpu &) { delete &fromHandle<sim::Graph>(executable); });
  };
  driver.cuGraphLaunch = launchGraph;
}

static void addMemory(cuda::Driver &driver) {
  driver.cuMemAlloc = [](CUdeviceptr *address, size_t bytes) {
    return attempt(CUDA_ERROR_OUT_OF_MEMORY, [&](Gpu &gpu) {
      if (bytes == 0)
        fail("an allocation needs a size");
      *address = gpu.memory.allocate(int64_t(bytes));
    });
  };
  driver.cuMemFree = [](CUdeviceptr address) {
    return attempt([&](Gpu &gpu) {
      if (!gpu.memory.release(address))
        fail("the address starts no allocation");
    });
  };
  driver.cuPointerGetAttribute = [](void *value, CUpointer_attribute attribute,
                                    CUdeviceptr address) {
    return attempt([&](Gpu &gpu) {
      if (attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
          !gpu.memory.contains(address))
        fail("the address is in no allocation, or the attribute is not "
             "simulated");
      *static_cast<unsigned *>(value) = CU_MEMORYTYPE_DEVICE;
    });
  };
  driver.cuMemcpyHtoD = [](CUdeviceptr to, const void *from, size_t bytes) {
    return attempt([&](Gpu &gpu) {
      std::memcpy(gpu.memory.write(to, int64_t(bytes)), from, bytes);
    });
  };
  driver.cuMemcpyDtoH = [](void *to, CUdeviceptr from, size_t bytes) {
    return attempt([&](Gpu &gpu) {
      gpu.finishLaunches();
      std::memcpy(to, gpu.memory.peek(from, int64_t(bytes)), bytes);
    });
  };
  driver.cuMemcpyDtoDAsync = [](CUdeviceptr to, CUdeviceptr from, size_t bytes,
                                CUstream stream) {
    return enqueue(stream, [=](Gpu &gpu) {
      const uint8_t *source = gpu.memory.read(from, int64_t(bytes));
      std::memmove(gpu.memory.write(to, int64_t(bytes)), source, bytes);
    });
  };
  driver.cuMemsetD32Async = [](CUdeviceptr to, unsigned value, size_t count,
                               CUstream stream) {
    return enqueue(stream, [=](Gpu &gpu) {
      std::fill_n(reinterpret_cast<unsigned *>(
                      gpu.memory.write(to, int64_t(4 * count))),
                  count, value);
    });
  };
}

static Kernel &toKernel(CUfunction function) {
  return *reinterpret_cast<Kernel *>(function);
}

static bool isDependent(const CUlaunchConfig &config) {
  bool result = false;
  for (const CUlaunchAttribute &attribute :
       std::span(config.attrs, config.numAttrs)) {
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      fail("the launch attribute ", int(attribute.id), " is not simulated");
    result = attribute.value.programmaticStreamSerializationAllowed;
  }
  return result;
}

static void countLaunch(Context &gpu, const Launch &launch) {
  Context::LaunchCounts &counts = gpu.launchCounts[launch.kernel.text.name];
  counts.dependent += launch.isDependent;
  if (gpu.isInGraph &&
      std::exchange(counts.lastGraph, gpu.graphLaunches) != gpu.graphLaunches)
    ++counts.graphs;
}

std::string Context::getAllCounters() const {
  auto kernels = nlohmann::ordered_json::parse(getCounters());
  for (auto &kernel : kernels) {
    const auto found = launchCounts.find(kernel["kernel"].get<std::string>());
    const LaunchCounts counts =
        found == launchCounts.end() ? LaunchCounts() : found->second;
    kernel["graph_launches"] = counts.graphs;
    kernel["dependent_launches"] = counts.dependent;
  }
  return kernels.dump(2);
}

static CUresult launchWithAttributes(const CUlaunchConfig *config,
                                     CUfunction function, void **parameters,
                                     void **) {
  return attempt(CUDA_ERROR_LAUNCH_FAILED, [&](Context &gpu) {
    Launch launch = {toKernel(function),
                     {config->gridDimX, config->gridDimY, config->gridDimZ},
                     {config->blockDimX, config->blockDimY, config->blockDimZ},
                     config->sharedMemBytes,
                     {}};
    for (auto [offset, bytes] : launch.kernel.text.parameters) {
      launch.parameters.resize(offset + bytes);
      std::memcpy(launch.parameters.data() + offset, *parameters++, bytes);
    }
    launch.isDependent = isDependent(*config);
    gpu.streams.enqueue(config->hStream, [&gpu, launch] {
      gpu.run(launch);
      countLaunch(gpu, launch);
    });
  });
}

static CUresult launchKernel(CUfunction function, unsigned gridX,
                             unsigned gridY, unsigned gridZ, unsigned threadsX,
                             unsigned threadsY, unsigned threadsZ,
                             unsigned sharedBytes, CUstream stream,
                             void **parameters, void **extra) {
  const CUlaunchConfig config = {gridX,    gridY,    gridZ,       threadsX,
                                 threadsY, threadsZ, sharedBytes, stream,
                                 nullptr,  0};
  return launchWithAttributes(&config, function, parameters, extra);
}

static void addKernels(cuda::Driver &driver) {
  driver.cuModuleLoadData = [](CUmodule *module, const void *image) {
    return attempt(CUDA_ERROR_INVALID_PTX, [&](Gpu &gpu) {
      const std::string_view text = static_cast<const char *>(image);
      if (text.starts_with("\177ELF"))
        fail("the simulator runs PTX, and not a cubin");
      *module = reinterpret_cast<CUmodule>(&gpu.load(text));
    });
  };
  driver.cuModuleUnload = [](CUmodule module) {
    return attempt(
        [&](Gpu &gpu) { gpu.unload(*reinterpret_cast<Module *>(module)); });
  };
  driver.cuModuleGetFunction = [](CUfunction *function, CUmodule module,
                                  const char *name) {
    return attempt(CUDA_ERROR_NOT_FOUND, [&](Gpu &) {
      std::list<Kernel> &kernels = reinterpret_cast<Module *>(module)->kernels;
      auto found = std::ranges::find_if(kernels, [&](const Kernel &kernel) {
        return kernel.text.name == name;
      });
      if (found == kernels.end())
        fail("the module has no kernel '", name, "'");
      *function = reinterpret_cast<CUfunction>(&*found);
    });
  };
  driver.cuFuncSetAttribute = [](CUfunction function,
                                 CUfunction_attribute attribute, int value) {
    return attempt([&](Gpu &gpu) {
      if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        fail("the attribute is not simulated");
      gpu.checkSharedBytes(toKernel(function), value);
      toKernel(function).maxDynamicSharedBytes = value;
    });
  };
  driver.cuLaunchKernel = launchKernel;
  driver.cuLaunchKernelEx = launchWithAttributes;
}

static uint8_t getElementBits(CUtensorMapDataType type) {
  // By number, since headers before CUDA 12.8 lack the narrow types. In order:
  // UINT8, UINT16, UINT32, INT32, FLOAT16, FLOAT32, BFLOAT16, 16U4_ALIGN8B,
  // 16U4_ALIGN16B and 16U6_ALIGN16B.
  static const std::map<int, uint8_t> widths = {
      {0, 8},  {1, 16}, {2, 32}, {3, 32}, {6, 16},
      {7, 32}, {9, 16}, {13, 4}, {14, 4}, {15, 6}};
  auto found = widths.find(type);
  if (found == widths.end())
    fail("the element type is not simulated");
  return found->second;
}

static CUresult
encodeTensorMap(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
                void *address, const cuuint64_t *sizes,
                const cuuint64_t *strides, const cuuint32_t *box,
                const cuuint32_t *steps, CUtensorMapInterleave interleave,
                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                CUtensorMapFloatOOBfill fill) {
  return attempt([&](Gpu &) {
    if (rank < 1 || rank > TensorMap::kMaxRank || interleave || fill ||
        swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
      fail("the rank is not valid, or the interleaving, fill or swizzle is not "
           "simulated");
    TensorMap map = {reinterpret_cast<uint64_t>(address),
                     0,
                     {},
                     {},
                     {},
                     TensorMap::kMagic,
                     uint8_t(rank),
                     getElementBits(type),
                     uint8_t(swizzle ? 16 << swizzle : 0)};
    // 16U4_ALIGN16B and 16U6_ALIGN16B.
    map.isPadded = int(type) >= 14;
    if (map.isPadded &&
        (sizes[0] % 128 != 0 || box[0] != 128 || map.address % 32 != 0 ||
         std::any_of(strides, strides + rank - 1,
                     [](uint64_t stride) { return stride % 32 != 0; }) ||
         (map.swizzle != 0 && map.swizzle != 128)))
      fail("padded elements need rows and a box of multiples of 128, aligned "
           "to 32 bytes, and no narrow swizzle");
    for (cuuint32_t dim = 0; dim < rank; ++dim) {
      map.strides[dim] = dim > 0 ? strides[dim - 1] : 0;
      map.sizes[dim] = uint32_t(sizes[dim]);
      map.box[dim] = box[dim];
      if (sizes[dim] - 1 >= UINT32_MAX || map.strides[dim] % 16 != 0 ||
          map.strides[dim] >> 40 || box[dim] - 1 >= 256 || steps[dim] != 1)
        fail("dimension ", dim,
             " has a size, stride, box or step that TMA does not take");
    }
    const uint32_t rowBytes = box[0] * map.elementBits / 8;
    if (map.address % 16 != 0 ||
        reinterpret_cast<uintptr_t>(result) % 64 != 0 || rowBytes % 16 != 0 ||
        (map.swizzle && rowBytes > map.swizzle))
      fail("an address is not aligned, or a box's rows do not fit its swizzle");
    static_assert(sizeof map <= sizeof *result);
    std::memcpy(result, &map, sizeof map);
  });
}

const cuda::Driver &sim::getDriver() {
  static const cuda::Driver table = [] {
    cuda::Driver driver = {};
    addContexts(driver);
    addStreams(driver);
    addGraphs(driver);
    addMemory(driver);
    addKernels(driver);
    driver.cuTensorMapEncodeTiled = encodeTensorMap;
    driver.version = CUDA_VERSION;
    return driver;
  }();
  return table;
}
