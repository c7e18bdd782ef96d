//===- ParameterCommand.cpp - Loading a plan's parameters -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/ParameterCommand.h"
#include "abi/PlanFile.h"
#include "core/Operand.h"
#include "support/Error.h"
#include "weights/Checkpoint.h"
#include "weights/ConfigRecord.h"
#include "weights/Load.h"

#include <filesystem>

using namespace scaleloom;

static void checkParameter(const Checkpoint &checkpoint,
                           const plan::LoadParameterT &stored) {
  const Weight &weight = checkpoint.get(stored.name);
  const Tensor &tensor = weight.get();
  Operand expected(*stored.output);
  // Ignore the signedness of plain integers, since a graph's are signless.
  Format format = tensor.getFormat();
  if (format.levels.empty() && !isFloat(format.element) &&
      !isFloat(expected.getFormat().element) &&
      getBitWidth(format.element) == getBitWidth(expected.getFormat().element))
    format.element = expected.getFormat().element;
  if (format != expected.getFormat() ||
      !std::ranges::equal(tensor.getShape(), stored.output->shape))
    fail("'", weight.file, "': '", weight.name, "' is ",
         tensor.getFormat().toString(), " ", formatShape(tensor.getShape()),
         ", but the plan was compiled for ", expected.getFormat().toString(),
         " ", formatShape(stored.output->shape));
}

std::shared_ptr<const Checkpoint> scaleloom::openWeights(const Program &program,
                                                         std::string_view path,
                                                         int rank) {
  const plan::WeightSourceT *source = program.stored->weight_source.get();
  if (!source) {
    if (!path.empty())
      fail("the plan has no parameters to read from '", path, "'");
    return nullptr;
  }
  std::string where(path);
  if (path.empty()) {
    where = plan::getWeightsPath(*program.stored, program.folder);
    if (std::error_code error; !std::filesystem::exists(where, error))
      fail("the plan's weights are not at '", where,
           "'; move them with it, or give their path with --weights");
  }
  ReadOptions options;
  if (!source->scale_layout.empty())
    options.setScaleLayout(source->scale_layout);
  if (!source->nibble_order.empty())
    options.setNibbleOrder(source->nibble_order);
  options.rank = source->rank;
  options.sharingRank = rank;
  auto checkpoint = std::make_shared<Checkpoint>(where, options);
  std::vector<std::string> names;
  for (const auto &command : program.stored->load->commands)
    if (const plan::LoadParameterT *parameter =
            command->action.AsLoadParameter()) {
      checkParameter(*checkpoint, *parameter);
      names.push_back(parameter->name);
    }
  if (std::optional<std::string> fault = checkpoint->findIgnoredOrder(names))
    fail("'", where, "' needs another plan: ", *fault);
  ConfigRecord record;
  for (const auto &setting : source->config)
    record[setting->name] = setting->value;
  checkConfig(*checkpoint, record);
  // Free the GGUF metadata, whose vocabulary alone can take tens of megabytes.
  checkpoint->gguf = nullptr;
  return checkpoint;
}

namespace {
class ParameterCommand final : public Command {
public:
  explicit ParameterCommand(const plan::LoadParameterT &stored)
      : stored(stored), output(*stored.output) {}

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    if (!frame.checkpoint)
      requireValid("it has a parameter and no checkpoint");
    const Weight &weight = frame.checkpoint->get(stored.name);
    try {
      if (stored.in_panels)
        loadPanels(weight.get(), output.bind(frame).codes, workspace.pool);
      else
        loadUnpacked(weight.get(), output.bind(frame), workspace.pool);
    } catch (const Error &error) {
      fail("'", weight.file, "': '", weight.name, "': ", error.what());
    }
  }

private:
  const plan::LoadParameterT &stored;
  Operand output;
};
} // namespace

std::unique_ptr<Command>
scaleloom::createParameterCommand(const plan::LoadParameterT &stored) {
  return std::make_unique<ParameterCommand>(stored);
}
