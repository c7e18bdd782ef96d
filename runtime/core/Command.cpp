//===- Command.cpp - One step of a plan, ready to run ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Command.h"
#include "core/Device.h"
#include "core/Operand.h"
#include "core/ParameterCommand.h"
#include "cpu/Conversions.h"
#include "cpu/Dot.h"
#include "cpu/Panel.h"
#include "support/Error.h"

using namespace scaleloom;

namespace {
class Function {
public:
  Function(const plan::FunctionT &stored, const CodeLibrary &code)
      : buffers(stored.buffers), function(code.lookup(stored.symbol)) {
    if (buffers.size() > plan::kMaxTileBuffers)
      requireValid("a generated function takes too many buffers");
  }

  cpu::Epilogue bind(const Frame &frame) const {
    for (size_t index = 0; index < buffers.size(); ++index)
      frame.pointers[index] = frame.resolve(buffers[index]);
    return {function, frame.pointers.data(), frame.extent};
  }

private:
  std::span<const plan::Buffer> buffers;
  plan::TileFunction function;
};

void copy(const cpu::ScaledMatrix &input, const cpu::ScaledMatrix &output,
          const cpu::Workspace &) {
  std::copy(input.codes, input.getCodes(input.getTotalRows()), output.codes);
}

/// A command with one input, one output and nothing else to say.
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
      : shape(stored.shape), function(*stored.function, code) {}

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    MatrixShape matrix(shape, frame.extent);
    cpu::Epilogue bound = function.bind(frame);
    workspace.forEachRowRange(matrix.batch * matrix.rows, matrix.columns,
                              [&](int64_t begin, int64_t end, int) {
                                bound.function(bound.buffers, bound.extent,
                                               begin, end, 0, matrix.columns,
                                               nullptr, 0);
                              });
  }

private:
  std::span<const int64_t> shape;
  Function function;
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

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::gatherRows(table.bind(frame), stored.in_panels, indices.bind(frame),
                    stored.index_name, output.bind(frame), workspace);
  }

private:
  const plan::GatherT &stored;
  Operand table, indices, output;
};

class DotCommand final : public Command {
public:
  DotCommand(const plan::DotT &stored, const CodeLibrary &code)
      : kernel(toEnum(stored.kernel, DotKernel::Fma)),
        accumulator(toElementType(stored.accumulator)), lhs(*stored.lhs),
        rhs(*stored.rhs), epilogue(*stored.epilogue, code) {
    requireValid(findKernelObstacle(kernel, lhs.getFormat(), rhs.getFormat(),
                                    accumulator));
  }

  cpu::ScratchSize getScratchSize(int64_t maxExtent) const override {
    return cpu::getScratchSize(
        getDot(lhs.getShape(maxExtent), rhs.getShape(maxExtent), {}));
  }
  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::runDot(getDot(lhs.bind(frame), rhs.bind(frame), epilogue.bind(frame)),
                workspace);
  }

private:
  cpu::Dot getDot(const cpu::ScaledMatrix &left, const cpu::ScaledMatrix &right,
                  cpu::Epilogue bound) const {
    return {kernel,
            accumulator,
            left,
            {right.format, right.batch, right.rows, right.codes},
            bound};
  }

  DotKernel kernel;
  ElementType accumulator;
  Operand lhs, rhs;
  Function epilogue;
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
  if (const auto *stored = action.AsDot())
    return std::make_unique<DotCommand>(*stored, code);
  if (const auto *stored = action.AsLoadParameter())
    return createParameterCommand(*stored);
  if (const auto *stored = action.AsGather())
    return std::make_unique<GatherCommand>(*stored);
  if (const auto *stored = action.AsUpload())
    return std::make_unique<UploadCommand>(*stored);
  fail("the plan is invalid: it holds an unknown command");
}
