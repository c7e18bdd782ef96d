//===- Model.cpp - Loaded weights, and contexts that run them -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Model.h"
#include "core/Context.h"
#include "core/GpuDevice.h"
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

static std::shared_ptr<Device> checkDevice(const Program &program,
                                           std::shared_ptr<Device> device) {
  std::string_view kind = program.getDeviceKind(),
                   given = device ? device->getKind() : "cpu";
  if (given != kind)
    fail("the plan was compiled for ", program.stored->target,
         ", which needs a ", kind, " device and not a ", given, " one");
  return device;
}

static std::shared_ptr<const Program>
selectProgram(std::shared_ptr<const Program> first, const Device *device) {
  if (!device || first->stored->target == device->getTarget())
    return first;
  std::string targets = first->stored->target;
  for (const std::shared_ptr<const Program> &other : first->alternatives) {
    if (other->stored->target == device->getTarget())
      return other;
    targets += ", " + other->stored->target;
  }
  fail("the plan was compiled for ", targets, ", but the GPU, ",
       device->getName(), ", is ", device->getTarget(),
       "; compile for that target");
}

Model::Model(const std::shared_ptr<const Program> &given,
             std::span<const SlTensor> tensors, const Options &options)
    : device(checkDevice(*given, options.device)),
      program(selectProgram(given, device.get())),
      ranks(options.job ? std::make_unique<Ranks>(
                              *options.job, *given->stored,
                              device ? program->stored->target
                                     : selectKernels(options.kernels).name)
                        : nullptr),
      kernels(selectKernels(options.kernels)),
      executable(device ? device->load(*program->stored) : nullptr),
      weights(program->stored->weights_bytes, device) {
  std::shared_ptr<const Checkpoint> checkpoint = openWeights(
      *program, options.weightsPath, ranks ? ranks->job.getRank() : 0);
  if (ranks && checkpoint)
    ranks->requireSameWeights(*checkpoint);
  for (const std::unique_ptr<Command> &command : program->call.commands)
    if (command)
      command->placeWeights(weights.data(), *options.pool);
  Context(*this, Context::Phase::Load, options.pool)
      .run(tensors, {}, checkpoint.get());
  if (!ranks)
    return;
  // Compare the tensors only now that loading has checked their shapes.
  ranks->requireSameWeights(*program->stored, tensors);
  ranks->connect(*program->stored, static_cast<GpuDevice *>(device.get()));
}
