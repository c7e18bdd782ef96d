//===- Command.cpp - One step of a plan, ready to run ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Command.h"
#include "core/AttentionCommand.h"
#include "core/Device.h"
#include "core/DotCommand.h"
#include "core/GeneratedFunction.h"
#include "core/ParameterCommand.h"
#include "core/RankCommand.h"
#include "core/RoutineCommand.h"
#include "cpu/Conversions.h"
#include "cpu/Fragments.h"
#include "cpu/Panel.h"
#include "scaleloom/Layout/FragmentLayout.h"
#include "support/Error.h"

using namespace scaleloom;

namespace {
void copy(const cpu::ScaledMatrix &input, const cpu::ScaledMatrix &output,
          const cpu::Workspace &) {
  std::copy(input.codes, input.getCodes(input.getTotalRows()), output.codes);
}

/// A command that has one input, one output and no options.
template <auto Convert> class ConvertCommand final : public Command {
public:
  explicit ConvertCommand(const auto &stored)
      : input(*stored.input), output(*stored.output) {}

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    Convert(input.bind(frame), output.bind(frame), workspace);
  }

private:
  Operand input, output;
};

class LoopCommand final : public Command {
public:
  LoopCommand(const plan::LoopT &stored, const CodeLibrary &code)
      : stored(stored), function(*stored.function, code) {
    if (stored.sizes.empty())
      requireValidShape(stored.shape);
    if (std::ssize(stored.shape) > kMaxRank ||
        std::ssize(stored.sizes) >
            std::ranges::count(stored.shape, plan::kDynamic))
      requireValid("a loop has too many sizes");
    if (stored.tile_rows < 1 || stored.tile_columns < 1)
      requireValid("a loop has an empty tile");
    requireValidTile({{stored.tile_rows, stored.tile_columns}});
  }

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    std::array<int64_t, kMaxRank> shape;
    std::ranges::copy(stored.shape, shape.begin());
    for (int32_t size : stored.sizes)
      *std::ranges::find(shape, plan::kDynamic) = frame.sizes[size];
    const MatrixShape matrix({shape.data(), stored.shape.size()}, frame.extent);
    const int64_t rows = matrix.getTotalRows(),
                  across = divideCeil(matrix.columns, stored.tile_columns);
    cpu::Epilogue bound = function.bind(frame);
    workspace.pool.forEach(
        divideCeil(rows, stored.tile_rows) * across, [&](int64_t task, int) {
          int64_t row = task / across * stored.tile_rows,
                  column = task % across * stored.tile_columns;
          bound.function(bound.buffers, bound.extent, row,
                         std::min(rows, row + stored.tile_rows), column,
                         std::min(matrix.columns, column + stored.tile_columns),
                         nullptr, 0);
        });
  }

private:
  const plan::LoopT &stored;
  GeneratedFunction function;
};

class QuantizeCommand final : public Command {
public:
  explicit QuantizeCommand(const plan::QuantizeT &stored)
      : input(*stored.input), output(*stored.output),
        rule(toEnum(stored.rule, QuantizeRule::Xla)),
        global(stored.global.get()) {
    requireValid(findQuantizeFault(output.getFormat(), rule));
  }

  cpu::ScratchSize getScratchSize(int64_t maxExtent) const override {
    return cpu::getQuantizeScratchSize(input.getShape(maxExtent));
  }
  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::quantize(input.bind(frame), rule,
                  global ? frame.resolve(*global) : nullptr, output.bind(frame),
                  workspace);
  }

private:
  Operand input, output;
  QuantizeRule rule;
  const plan::Buffer *global;
};

class PackCommand final : public Command {
public:
  explicit PackCommand(const plan::PackPanelsT &stored)
      : input(*stored.input), output(*stored.output) {}

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::packPanels(input.bind(frame), frame.resolve(output), workspace.pool);
  }

private:
  Operand input;
  plan::Buffer output;
};

class PackFragmentsCommand final : public Command {
public:
  explicit PackFragmentsCommand(const plan::PackFragmentsT &stored)
      : input(*stored.input), output(*stored.output),
        mma(toEnum(stored.mma, MmaType::I8)) {
    requireValid(FragmentLayout::findFault(input.getFormat(), mma));
  }

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::packFragments(input.bind(frame), mma, frame.resolve(output),
                       workspace.pool);
  }

private:
  Operand input;
  plan::Buffer output;
  MmaType mma;
};

class UploadCommand final : public Command {
public:
  explicit UploadCommand(const plan::UploadT &stored)
      : input(*stored.input), output(*stored.output),
        refusesNegatives(stored.refuses_negatives) {}

  void run(const Frame &frame, const cpu::Workspace &) const override {
    cpu::ScaledMatrix matrix = input.bind(frame);
    ElementType type = matrix.format->element;
    int64_t count = matrix.getTotalRows() * matrix.columns;
    for (int64_t at = 0; refusesNegatives && at < count; ++at)
      if (float scale = getDecodeTable(type)[matrix.codes[at]]; scale < 0)
        fail(
            "a weight has the negative NVFP4 block scale ", scale,
            ", whose sign tensor cores would ignore; negate its codes instead");
    frame.device->upload(type, count, matrix.codes, frame.resolve(output));
  }

private:
  Operand input;
  plan::Buffer output;
  bool refusesNegatives;
};

class GatherCommand final : public Command {
public:
  explicit GatherCommand(const plan::GatherT &stored)
      : stored(stored), table(*stored.rows), indices(*stored.indices),
        output(*stored.output) {}

  void check(const Frame &frame) const override {
    if (indices.getBuffers()[0].space() == plan::Space::Argument)
      cpu::checkIndices(indices.bind(frame), table.getShape(0).rows,
                        stored.index_name);
  }
  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::gatherRows(table.bind(frame), stored.in_panels, indices.bind(frame),
                    stored.index_name, output.bind(frame), workspace);
  }

private:
  const plan::GatherT &stored;
  Operand table, indices, output;
};

} // namespace

std::unique_ptr<Command> Command::create(const plan::CommandT &command,
                                         const CodeLibrary &code) {
  const plan::ActionUnion &action = command.action;
  if (const auto *stored = action.AsCopy())
    return std::make_unique<ConvertCommand<copy>>(*stored);
  if (const auto *stored = action.AsDequantize())
    return std::make_unique<ConvertCommand<cpu::dequantize>>(*stored);
  if (const auto *stored = action.AsRelayout())
    return std::make_unique<ConvertCommand<cpu::relayoutScales>>(*stored);
  if (const auto *stored = action.AsLoop())
    return std::make_unique<LoopCommand>(*stored, code);
  if (const auto *stored = action.AsQuantize())
    return std::make_unique<QuantizeCommand>(*stored);
  if (const auto *stored = action.AsPackPanels())
    return std::make_unique<PackCommand>(*stored);
  if (const auto *stored = action.AsPackFragments())
    return std::make_unique<PackFragmentsCommand>(*stored);
  if (const auto *stored = action.AsDot())
    return createDotCommand(*stored, code);
  if (const auto *stored = action.AsAttention())
    return createAttentionCommand(*stored);
  if (const auto *stored = action.AsPositions())
    return createPositionsCommand(*stored);
  if (std::unique_ptr<Command> own = createRankCommand(action))
    return own;
  if (const auto *stored = action.AsRoutine())
    return createRoutineCommand(*stored);
  if (const auto *stored = action.AsLoadParameter())
    return createParameterCommand(*stored);
  if (const auto *stored = action.AsGather())
    return std::make_unique<GatherCommand>(*stored);
  if (const auto *stored = action.AsUpload())
    return std::make_unique<UploadCommand>(*stored);
  fail("the plan is invalid: it holds an unknown command");
}
