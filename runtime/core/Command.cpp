//===- Command.cpp - One step of a plan, ready to run ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Command.h"
#include "cpu/Conversions.h"
#include "cpu/Dot.h"
#include "cpu/Panel.h"
#include "support/Error.h"

using namespace scaleloom;

uint8_t *Frame::resolve(const plan::Buffer &buffer) const {
  switch (buffer.space()) {
  case plan::Space::Argument:
    return arguments[buffer.position()];
  case plan::Space::Result:
    return results[buffer.position()];
  case plan::Space::Constant:
    return constants + buffer.position();
  case plan::Space::Weights:
    return weights + buffer.position();
  case plan::Space::Arena:
    break;
  }
  return arena + buffer.position();
}

static void require(const std::optional<std::string> &fault) {
  if (fault)
    fail("the plan is invalid: ", *fault);
}

template <typename Enum> static Enum toEnum(uint8_t number, Enum last) {
  if (number > uint8_t(last))
    require("it names an unknown type, rule or kernel");
  return Enum(number);
}

static ElementType toElementType(uint8_t number) {
  return toEnum(number, ElementType::F64);
}

namespace {
/// A shape of any rank, as a batch of matrices.
struct MatrixShape {
  MatrixShape(std::span<const int64_t> shape, int64_t extent) {
    for (int64_t size : shape) {
      batch *= rows;
      rows = columns;
      columns = size == plan::kDynamic ? extent : size;
    }
  }

  int64_t batch = 1, rows = 1, columns = 1;
};

class Operand {
public:
  explicit Operand(const plan::OperandT &stored)
      : stored(stored), format{toElementType(stored.element), {}, stored.zero} {
    for (const plan::Level &level : stored.levels)
      format.levels.push_back(
          {toElementType(level.type()), level.rows(), level.columns()});
    if (stored.rounding)
      format.rounding = toElementType(*stored.rounding);
    if (!format.levels.empty())
      require(format.findFault());
    if (stored.buffers.empty() ||
        stored.buffers.size() > format.levels.size() + 1)
      require("an operand has the wrong number of buffers");

    std::string error;
    std::optional<Layout> parsed = Layout::parse(stored.scale_layout, error);
    if (!parsed)
      require(error);
    layout = parsed.value_or(Layout());
  }

  const Format &getFormat() const { return format; }

  cpu::ScaledMatrix getShape(int64_t extent) const {
    MatrixShape shape(stored.shape, extent);
    return {&format, &layout, shape.batch, shape.rows, shape.columns, nullptr};
  }
  cpu::ScaledMatrix bind(const Frame &frame) const {
    cpu::ScaledMatrix matrix = getShape(frame.extent);
    matrix.codes = frame.resolve(stored.buffers[0]);
    for (size_t index = 1; index < stored.buffers.size(); ++index)
      matrix.scales[index - 1] = frame.resolve(stored.buffers[index]);
    return matrix;
  }

private:
  const plan::OperandT &stored;
  Format format;
  Layout layout;
};

class Function {
public:
  Function(const plan::FunctionT &stored, const CodeLibrary &code)
      : buffers(stored.buffers), function(code.lookup(stored.symbol)) {
    if (buffers.size() > plan::kMaxTileBuffers)
      require("a generated function takes too many buffers");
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
    require(findQuantizeFault(output.getFormat(), rule));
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

class DotCommand final : public Command {
public:
  DotCommand(const plan::DotT &stored, const CodeLibrary &code)
      : kernel(toEnum(stored.kernel, DotKernel::Fma)),
        accumulator(toElementType(stored.accumulator)), lhs(*stored.lhs),
        rhs(*stored.rhs), epilogue(*stored.epilogue, code) {
    require(findKernelObstacle(kernel, lhs.getFormat(), rhs.getFormat(),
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
  fail("the plan is invalid: it holds an unknown command");
}
