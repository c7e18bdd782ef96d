//===- Runtime.cpp - The runtime's C API ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "abi/PlanFile.h"
#include "capi/CAPISupport.h"
#include "capi/Devices.h"
#include "capi/Handles.h"
#include "core/Context.h"
#include "core/GpuDevice.h"
#include "support/File.h"
#include "support/Launcher.h"

using namespace scaleloom;
using namespace scaleloom::capi;

static_assert(int(SL_IQ4) + 1 == kNumElementTypes &&
              int(SL_E2M1) == int(ElementType::E2M1));
static_assert(SL_DYNAMIC == TensorSpec::kDynamic);

struct SlPlan {
  std::shared_ptr<const Program> program;
};
struct SlModel {
  std::shared_ptr<const Model> model;
};
struct SlContext {
  std::shared_ptr<const Model> model;
  Context context;
};

struct SlDevice {
  std::shared_ptr<Device> device;
  std::string counters = {};
};
struct SlBuffer {
  std::shared_ptr<Device> device;
  TensorSpec spec;
  Memory memory;
};

static std::shared_ptr<ThreadPool> getPool(const SlThreadPool *pool) {
  return pool ? pool->pool : std::make_shared<ThreadPool>(1);
}

/// By default a GPU plan gets the first device of its kind. If it has several
/// ranks, each gets the device of its local rank.
static std::shared_ptr<Device> getDevice(const SlDevice *given,
                                         const Program &program) {
  if (given)
    return given->device;
  const std::string_view kind = program.getDeviceKind();
  return kind == "cpu"
             ? nullptr
             : openDevice(kind,
                          program.stored->ranks > 1 ? slGetLocalRank() : 0);
}

static SlTensor describe(const TensorSpec &spec) {
  return {SlElementType(spec.type), spec.shape.size(), spec.shape.data(),
          nullptr};
}

const char *slErrorGetMessage(const SlError *error) {
  return error ? error->message.c_str() : "";
}

void slErrorDestroy(SlError *error) {
  if (error != getOutOfMemory())
    delete error;
}

SlError *slPlanOpenFile(const char *path, SlPlan **plan) {
  return guard([&] {
    SlPlan *&result = reset(plan, "plan");
    std::vector<uint8_t> bytes = readFile(&require(path, "path"));
    try {
      result = new SlPlan{std::make_shared<Program>(bytes, getFolder(path))};
    } catch (const Error &error) {
      fail("'", path, "': ", error.what());
    }
  });
}

SlError *slPlanOpenMemory(const void *bytes, size_t size, SlPlan **plan) {
  return guard([&] {
    SlPlan *&result = reset(plan, "plan");
    auto given = toSpan(static_cast<const uint8_t *>(bytes), size, "bytes");
    std::vector<uint8_t> aligned(given.begin(), given.end());
    result = new SlPlan{std::make_shared<Program>(aligned)};
  });
}

void slPlanDestroy(SlPlan *plan) { delete plan; }

std::string scaleloom::getWeightsPath(const SlPlan *plan) {
  return plan::getWeightsPath(*plan->program->stored, plan->program->folder);
}

std::shared_ptr<GpuDevice> scaleloom::getGpuDevice(const SlDevice *device) {
  return std::static_pointer_cast<GpuDevice>(device->device);
}

size_t slPlanGetNumArguments(const SlPlan *plan) {
  return plan->program->arguments.size();
}

size_t slPlanGetNumResults(const SlPlan *plan) {
  return plan->program->results.size();
}

SlTensor slPlanGetArgument(const SlPlan *plan, size_t index) {
  return describe(plan->program->arguments[index]);
}

SlTensor slPlanGetResult(const SlPlan *plan, size_t index) {
  return describe(plan->program->results[index]);
}

bool slPlanIsWeight(const SlPlan *plan, size_t index) {
  return plan->program->isWeight(index);
}

int64_t slPlanGetMaxExtent(const SlPlan *plan) {
  return plan->program->getMaxExtent();
}

size_t slPlanGetNumExtents(const SlPlan *plan) {
  return plan->program->stored->extents.size();
}

const char *slPlanGetExtentName(const SlPlan *plan, size_t index) {
  return plan->program->stored->extents[index]->name.c_str();
}

int64_t slPlanGetExtentBound(const SlPlan *plan, size_t index) {
  return plan->program->stored->extents[index]->bound;
}

SlError *slPlanGetResultShapes(const SlPlan *plan, const SlTensor *inputs,
                               size_t numInputs, int64_t *const *shapes) {
  return guard([&] {
    const Program &program = *require(plan, "plan").program;
    CallShapes call(program, /*isAtLoad=*/false);
    call.setInputs(toSpan(inputs, numInputs, "inputs"));
    for (size_t index = 0; index < program.results.size(); ++index)
      if (!program.results[index].shape.empty())
        call.getResultShape(
            index, &require((&require(shapes, "shapes"))[index], "shapes[i]"));
  });
}

int64_t slPlanGetMaxContext(const SlPlan *plan) {
  return plan->program->stored->max_context;
}

int64_t slPlanGetMaxSequences(const SlPlan *plan) {
  const plan::BatchT *batch = plan->program->stored->batch.get();
  return batch ? batch->sequences : 0;
}

int slPlanGetNumRanks(const SlPlan *plan) {
  return plan->program->stored->ranks;
}

int slGetLocalRank() { return Launcher::read().localRank; }

int slModelGetRank(const SlModel *model) {
  const Ranks *ranks = model->model->ranks.get();
  return ranks ? ranks->job.getRank() : 0;
}

SlMemoryUse slPlanGetMemoryUse(const SlPlan *plan) {
  const plan::PlanT &stored = *plan->program->stored;
  return {size_t(stored.weights_bytes), size_t(stored.call->arena_bytes),
          size_t(stored.state_bytes)};
}

const char *slPlanGetDeviceKind(const SlPlan *plan) {
  return plan->program->getDeviceKind();
}

size_t slPlanGetNumTargets(const SlPlan *plan) {
  return plan->program->alternatives.size() + 1;
}

const char *slPlanGetTarget(const SlPlan *plan, size_t index) {
  return (index == 0 ? plan->program : plan->program->alternatives[index - 1])
      ->stored->target.c_str();
}

SlError *slThreadPoolCreate(int threads, SlThreadPool **pool) {
  return guard([&] {
    SlThreadPool *&result = reset(pool, "pool");
    result = new SlThreadPool{std::make_shared<ThreadPool>(threads)};
  });
}

int slThreadPoolGetNumThreads(const SlThreadPool *pool) {
  return pool ? pool->pool->getNumThreads() : 1;
}

void slThreadPoolDestroy(SlThreadPool *pool) { delete pool; }

SlError *slModelLoad(const SlPlan *plan, const SlTensor *weights,
                     size_t numWeights, SlThreadPool *pool, const char *kernels,
                     SlModel **model) {
  SlLoadOptions options = {sizeof options, pool, kernels, nullptr, nullptr};
  return slModelLoadWithOptions(plan, weights, numWeights, &options, model);
}

SlError *slModelLoadWithOptions(const SlPlan *plan, const SlTensor *weights,
                                size_t numWeights, const SlLoadOptions *options,
                                SlModel **model) {
  return guard([&] {
    SlModel *&result = reset(model, "model");
    const SlLoadOptions &given =
        requireSized(options, "options", "SlLoadOptions");
    const auto &program = require(plan, "plan").program;
    const auto tensors = toSpan(weights, numWeights, "weights");
    const int ranks = program->stored->ranks;
    Job *job = ranks > 1 ? &joinJob(ranks) : nullptr;
    std::shared_ptr<const Model> loaded;
    auto load = [&] {
      loaded = std::make_shared<Model>(
          program, tensors,
          Model::Options{getPool(given.pool),
                         given.kernels ? given.kernels : "",
                         getDevice(given.device, *program),
                         given.weightsPath ? given.weightsPath : "", job});
    };
    job ? job->runTogether(load) : load();
    result = new SlModel{loaded};
  });
}

const char *slModelGetKernels(const SlModel *model) {
  return model->model->kernels.name;
}

size_t slModelGetWeightBytes(const SlModel *model) {
  return model->model->program->stored->weights_bytes;
}

const char *slModelTakeWarning(SlModel *model) {
  const Executable *executable = model->model->executable.get();
  return executable ? executable->takeWarning() : nullptr;
}

void slModelDestroy(SlModel *model) { delete model; }

SlError *slContextCreate(const SlModel *model, SlThreadPool *pool,
                         SlContext **context) {
  return guard([&] {
    SlContext *&result = reset(context, "context");
    std::shared_ptr<const Model> shared = require(model, "model").model;
    result = new SlContext{
        shared, Context(*shared, Context::Phase::Call, getPool(pool))};
  });
}

SlError *slContextRun(SlContext *context, const SlTensor *inputs,
                      size_t numInputs, const SlTensor *outputs,
                      size_t numOutputs) {
  return guard([&] {
    require(context, "context")
        .context.run(toSpan(inputs, numInputs, "inputs"),
                     toSpan(outputs, numOutputs, "outputs"));
  });
}

SlError *slContextFeed(SlContext *context, const SlTensor *inputs,
                       size_t numInputs) {
  return guard([&] {
    require(context, "context")
        .context.feed(toSpan(inputs, numInputs, "inputs"));
  });
}

int64_t slContextGetPosition(const SlContext *context) {
  return context->context.getPosition();
}

SlError *slContextRewind(SlContext *context, int64_t position) {
  return guard([&] { require(context, "context").context.rewind(position); });
}

SlError *slContextAdvance(SlContext *context, const SlSequenceStep *steps,
                          size_t numSteps, const SlTensor *logits) {
  return guard([&] {
    require(context, "context")
        .context.advance(toSpan(steps, numSteps, "steps"), logits);
  });
}

static Sequences &getSequences(const SlContext *context) {
  return require(context, "context").context.getSequences();
}

SlError *slSequenceGetPosition(const SlContext *context, int64_t sequence,
                               int64_t *position) {
  return guard([&] {
    require(position, "position") = getSequences(context).getPosition(sequence);
  });
}

SlError *slSequenceRewind(SlContext *context, int64_t sequence,
                          int64_t position) {
  return guard([&] { getSequences(context).rewind(sequence, position); });
}

SlError *slSequenceFork(SlContext *context, int64_t source, int64_t target) {
  return guard([&] { getSequences(context).fork(source, target); });
}

SlError *slContextGetFreeTokens(const SlContext *context, int64_t *tokens) {
  return guard([&] {
    require(tokens, "tokens") = getSequences(context).getFreeTokens();
  });
}

SlError *slContextSetProfiler(SlContext *context, SlProfiler profiler,
                              void *user) {
  return guard(
      [&] { require(context, "context").context.setProfiler(profiler, user); });
}

void slContextInterrupt(SlContext *context) {
  if (context)
    context->context.getInterrupts().raise();
}

SlError *slContextSetInterruptPoll(SlContext *context, SlInterruptPoll poll,
                                   void *user) {
  return guard([&] {
    require(context, "context").context.getInterrupts().setPoll(poll, user);
  });
}

void slContextDestroy(SlContext *context) { delete context; }

SlError *slDeviceOpen(const char *kind, int index, SlDevice **device) {
  return guard([&] {
    SlDevice *&result = reset(device, "device");
    result = new SlDevice{openDevice(&require(kind, "kind"), index)};
  });
}

SlError *slAddCudnnFolder(const char *folder) {
  return guard([&] { addCudnnFolder(&require(folder, "folder")); });
}

SlError *slSimulatorOpen(const char *target, uint64_t seed, SlDevice **device) {
  return guard([&] {
    SlDevice *&result = reset(device, "device");
    result = new SlDevice{openSimulator(&require(target, "target"), seed)};
  });
}

SlError *slSimulatorGetCounters(SlDevice *device, const char **json) {
  return guard([&] {
    const char *&result = reset(json, "json");
    std::optional<std::string> counters =
        require(device, "device").device->getCounters();
    if (!counters)
      fail("only the simulator of NVIDIA's chips has counters");
    result = (device->counters = *counters).c_str();
  });
}

const char *slDeviceGetName(const SlDevice *device) {
  return device->device->getName().c_str();
}

void slDeviceDestroy(SlDevice *device) { delete device; }

SlError *slContextSetStream(SlContext *context, void *stream) {
  return guard([&] {
    Queue *queue = require(context, "context").context.getQueue();
    if (!queue)
      fail("a CPU plan has no stream");
    queue->setStream(stream);
  });
}

SlError *slContextPrepare(SlContext *context, int64_t extent) {
  return guard([&] { require(context, "context").context.prepare(extent); });
}

SlError *slContextWait(SlContext *context) {
  return guard([&] { require(context, "context").context.wait(); });
}

/// Checks a caller's tensor, and counts its elements.
static std::pair<TensorSpec, int64_t> readHostTensor(const SlTensor *pointer) {
  const SlTensor &host = require(pointer, "host");
  if (unsigned(host.type) >= unsigned(kNumElementTypes))
    fail("'host' has an unknown element type");
  std::span<const int64_t> shape = toSpan(host.shape, host.rank, "host->shape");
  int64_t count = 1;
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count >> 56)
      fail("'host' has the invalid shape ", formatShape(shape));
  if (count > 0 && !host.data)
    fail("'host' has no data");
  return {{ElementType(host.type), {shape.begin(), shape.end()}}, count};
}

SlError *slBufferUpload(SlDevice *device, const SlTensor *host,
                        SlBuffer **buffer) {
  return guard([&] {
    SlBuffer *&result = reset(buffer, "buffer");
    std::shared_ptr<Device> gpu = require(device, "device").device;
    auto [spec, count] = readHostTensor(host);
    Memory memory(getDeviceBytes(spec.type, count), gpu);
    gpu->upload(spec.type, count, static_cast<const uint8_t *>(host->data),
                memory.data());
    result = new SlBuffer{gpu, spec, std::move(memory)};
  });
}

SlError *slBufferDownload(const SlBuffer *buffer, const SlTensor *host) {
  return guard([&] {
    const SlBuffer &source = require(buffer, "buffer");
    auto [spec, count] = readHostTensor(host);
    if (spec.type != source.spec.type || spec.shape != source.spec.shape)
      fail("'host' must have element type ", getName(source.spec.type),
           " and shape ", formatShape(source.spec.shape));
    source.device->download(spec.type, count, source.memory.data(),
                            static_cast<uint8_t *>(host->data));
  });
}

SlTensor slBufferGetTensor(const SlBuffer *buffer) {
  SlTensor tensor = describe(buffer->spec);
  tensor.data = buffer->memory.data();
  return tensor;
}

void slBufferDestroy(SlBuffer *buffer) { delete buffer; }
