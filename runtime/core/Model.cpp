//===- Model.cpp - Loaded weights, and contexts that run them -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Model.h"
#include "core/FloatEnvironment.h"
#include "core/ParameterCommand.h"
#include "support/Error.h"

using namespace scaleloom;

static const cpu::KernelSet &selectKernels(std::string_view name) {
  std::string available;
  for (const cpu::KernelSet *set : cpu::getAvailableKernels()) {
    if (name.empty() || name == set->name)
      return *set;
    available += (available.empty() ? "" : ", ") + std::string(set->name);
  }
  fail("there are no '", name,
       "' kernels for this processor; it can run: ", available);
}

static std::shared_ptr<Device> selectDevice(const Program &program,
                                            std::shared_ptr<Device> given) {
  std::string_view kind = program.getDeviceKind();
  if (given && given->getKind() != kind)
    fail("the plan was compiled for ", program.stored->target,
         ", which needs a ", kind, " device and not a ", given->getKind(),
         " one");
  return given || kind == "cpu" ? std::move(given) : Device::open(kind, 0);
}

Model::Model(std::shared_ptr<const Program> given,
             std::span<const SlTensor> tensors, const Options &options)
    : program(std::move(given)), kernels(selectKernels(options.kernels)),
      device(selectDevice(*program, options.device)),
      executable(device ? device->load(*program->stored) : nullptr),
      weights(program->stored->weights_bytes, device) {
  std::shared_ptr<const Checkpoint> checkpoint =
      openWeights(*program, options.weightsPath);
  Context(*this, Context::Phase::Load, options.pool)
      .run(tensors, {}, checkpoint.get());
}

Context::Context(const Model &model, Phase phase,
                 std::shared_ptr<ThreadPool> pool)
    : model(model), program(*model.program),
      list(phase == Phase::Load ? program.load : program.call),
      pool(std::move(pool)), arguments(program.arguments.size()),
      results(phase == Phase::Load ? 0 : program.results.size()),
      pointers(plan::kMaxTileBuffers), arena(list.arenaBytes),
      scratch(list.scratch.getTotal(this->pool->getNumThreads())) {
  if (phase == Phase::Call && model.executable) {
    arena = Memory(model.executable->getArenaBytes(), model.device);
    queue = model.executable->createQueue();
  }
  for (size_t index = 0; index < arguments.size(); ++index)
    if (program.isWeight(index) == (phase == Phase::Load))
      positions.push_back(index);
}

static uint8_t *checkTensor(const char *role, size_t index,
                            const TensorSpec &spec, const SlTensor &tensor,
                            ShapeChecker &shapes) {
  try {
    if (int(tensor.type) != int(spec.type))
      fail("must have element type ", getName(spec.type));
    if (tensor.rank > 0 && !tensor.shape)
      fail("has no shape");
    shapes.check(spec.shape, {tensor.shape, tensor.rank});
    if (!tensor.data && spec.getBytes(shapes.getExtent()) > 0)
      fail("has no data");
    if (reinterpret_cast<uintptr_t>(tensor.data) % getStorageBytes(spec.type))
      fail("is not aligned for ", getName(spec.type));
  } catch (const Error &error) {
    fail(role, " ", index, " ", error.what());
  }
  return static_cast<uint8_t *>(tensor.data);
}

void Context::bind(std::span<const SlTensor> inputs,
                   std::span<const SlTensor> outputs, ShapeChecker &shapes) {
  if (inputs.size() != positions.size())
    fail("the plan takes ", positions.size(),
         &list == &program.load ? " weights" : " inputs beside its weights",
         ", but got ", inputs.size());
  if (outputs.size() != results.size())
    fail("the plan has ", results.size(), " results, but got ", outputs.size(),
         " outputs");
  for (size_t index = 0; index < inputs.size(); ++index) {
    size_t position = positions[index];
    arguments[position] =
        checkTensor("argument", position, program.arguments[position],
                    inputs[index], shapes);
  }
  for (size_t index = 0; index < outputs.size(); ++index)
    results[index] = checkTensor("result", index, program.results[index],
                                 outputs[index], shapes);
}

int64_t Context::getBytes(const TensorSpec &spec, int64_t extent) const {
  int64_t bytes = spec.getBytes(extent);
  return queue ? getDeviceBytes(spec.type, bytes / getStorageBytes(spec.type))
               : bytes;
}

void Context::checkDevicePointers(int64_t extent) const {
  auto check = [&](const char *role, size_t index, const TensorSpec &spec,
                   const uint8_t *data) {
    if (getBytes(spec, extent) == 0)
      return;
    if (const char *fault = model.device->findPointerFault(data))
      fail(role, " ", index, " ", fault);
  };
  for (size_t position : positions)
    check("argument", position, program.arguments[position],
          arguments[position]);
  for (size_t index = 0; index < results.size(); ++index)
    check("result", index, program.results[index], results[index]);
}

void Context::prepare(int64_t extent) {
  if (extent < 0 || extent > program.stored->max_extent)
    fail("the dynamic extent must be from 0 to ", program.stored->max_extent,
         ", not ", extent);
  if (queue)
    queue->prepare(extent);
}

void Context::checkOverlap(int64_t extent) const {
  for (size_t index = 0; index < results.size(); ++index) {
    auto begin = reinterpret_cast<uintptr_t>(results[index]);
    uintptr_t end = begin + getBytes(program.results[index], extent);
    auto overlaps = [&](const uint8_t *data, const TensorSpec &spec) {
      auto other = reinterpret_cast<uintptr_t>(data);
      return std::max(begin, other) <
             std::min<uintptr_t>(end, other + getBytes(spec, extent));
    };
    for (size_t position : positions)
      if (overlaps(arguments[position], program.arguments[position]))
        fail("result ", index, " overlaps argument ", position);
    for (size_t earlier = 0; earlier < index; ++earlier)
      if (overlaps(results[earlier], program.results[earlier]))
        fail("result ", index, " overlaps result ", earlier);
  }
}

void Context::run(std::span<const SlTensor> inputs,
                  std::span<const SlTensor> outputs,
                  const Checkpoint *checkpoint) {
  ShapeChecker shapes(program.stored->max_extent);
  bind(inputs, outputs, shapes);
  checkOverlap(shapes.getExtent());

  FloatEnvironment environment;
  Frame frame = {.arguments = arguments,
                 .results = results,
                 .constants = program.stored->constants.data(),
                 .weights = model.weights.data(),
                 .arena = arena.data(),
                 .extent = shapes.getExtent(),
                 .pointers = pointers,
                 .device = model.device.get(),
                 .checkpoint = checkpoint};
  if (queue) {
    checkDevicePointers(frame.extent);
    return queue->run(frame);
  }
  cpu::Workspace workspace = {*pool, model.kernels, list.scratch,
                              scratch.data()};
  for (const std::unique_ptr<Command> &command : list.commands)
    command->run(frame, workspace);
}
