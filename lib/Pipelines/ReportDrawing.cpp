//===- ReportDrawing.cpp - Routed IR as a Graphviz graph ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Report.h"

#include "KernelName.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/GraphWriter.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// A line of a node's label, and the node's colour.
struct Mark {
  std::string text;
  StringRef colour;
};

/// Draws the ops that compute. Those that only rename their operands, such as
/// a reshape or `sl.assemble`, pass their edges on.
class GraphDrawer {
public:
  GraphDrawer(const DenseMap<Operation *, Mark> &marks, raw_ostream &os)
      : marks(marks), os(os) {}

  void drawFunction(func::FuncOp function) {
    for (BlockArgument argument : function.getArguments())
      sources[argument].insert(
          addNode("argument " + std::to_string(argument.getArgNumber()),
                  argument.getType(), {"", "white"}));
    drawBlock(function.front());
    for (OpOperand &result : function.front().getTerminator()->getOpOperands())
      connect(result.get(),
              addNode("result " + std::to_string(result.getOperandNumber()), {},
                      {"", "white"}));
    // Edges are written last, since Graphviz pulls both ends of an edge into
    // the cluster that it is written in.
    for (auto [from, to] : edges.takeVector())
      os << "  n" << from << " -> n" << to << ";\n";
  }

private:
  using Nodes = llvm::SmallSetVector<int, 2>;

  static bool isTensor(Type type) { return isa<ShapedType, ScaledType>(type); }

  static std::string describeType(Type type) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    if (auto scaled = dyn_cast<ScaledType>(type)) {
      printDimensionList(stream, scaled.getShape());
      stream << " " << scaled.getFormat().toString();
    } else if (auto shaped = dyn_cast<ShapedType>(type)) {
      printDimensionList(stream, shaped.getShape());
      stream << " " << shaped.getElementType();
    }
    return text;
  }

  static void printDimensionList(raw_ostream &stream, ArrayRef<int64_t> shape) {
    llvm::interleave(
        shape, stream,
        [&](int64_t size) {
          ShapedType::isDynamic(size) ? stream << "?" : stream << size;
        },
        "x");
  }

  int addNode(const std::string &title, Type type, const Mark &mark) {
    std::string label = title;
    for (const std::string &line : {mark.text, type ? describeType(type) : ""})
      label += line.empty() ? "" : "\n" + line;
    os << "  n" << numNodes << " [label=\"" << llvm::DOT::EscapeString(label)
       << "\", fillcolor=\"" << mark.colour << "\"];\n";
    return numNodes++;
  }

  void connect(Value value, int node) {
    for (int source : sources.lookup(value))
      edges.insert({source, node});
  }

  /// Gives each of `values` the source nodes of every value in `from`.
  void forward(ValueRange from, ValueRange values) {
    Nodes all;
    for (Value value : from)
      all.set_union(sources.lookup(value));
    for (Value value : values)
      sources[value].set_union(all);
  }

  /// Pairs the last of `from` with the last of `values`, as a loop's counter
  /// and its condition come first.
  void forwardEach(ValueRange from, ValueRange values) {
    const size_t count = std::min(from.size(), values.size());
    for (auto [one, value] :
         llvm::zip_equal(from.take_back(count), values.take_back(count)))
      forward(one, value);
  }

  /// A loop, a branch or `sl.at_load` is a box around its ops.
  void drawCluster(Operation *op) {
    os << "  subgraph cluster" << numNodes++ << " {\n  label=\""
       << op->getName() << "\"; style=dashed;\n";
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        forwardEach(op->getOperands(), block.getArguments());
        drawBlock(block);
        forwardEach(block.getTerminator()->getOperands(), op->getResults());
      }
    os << "  }\n";
  }

  void drawOp(Operation *op) {
    std::string title = op->getName().getStringRef().str();
    if (auto parameter = dyn_cast<ParameterOp>(op))
      title = parameter.getName().str();
    const int node = addNode(title, op->getResult(0).getType(),
                             marks.lookup_or(op, Mark{"", "gray95"}));
    SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    for (Value value : used)
      connect(value, node);
    for (Value result : op->getResults())
      sources[result].insert(node);
  }

  void drawBlock(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (op.hasTrait<OpTrait::ConstantLike>() || isa<tensor::EmptyOp>(op) ||
          llvm::none_of(op.getResultTypes(), isTensor))
        continue;
      if (isa<AtLoadOp>(op) || op.getName().getDialectNamespace() == "scf")
        drawCluster(&op);
      else if (!marks.contains(&op) &&
               isa<AssembleOp, DisassembleOp, tensor::CastOp,
                   tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
        forward(op.getOperands(), op.getResults());
      else
        drawOp(&op);
    }
  }

  const DenseMap<Operation *, Mark> &marks;
  raw_ostream &os;
  /// The nodes that each value comes from.
  DenseMap<Value, Nodes> sources;
  SetVector<std::pair<int, int>> edges;
  int numNodes = 0;
};
} // namespace

std::string Report::draw() const {
  DenseMap<Operation *, Mark> marks;
  auto markDot = [&](auto dot) {
    marks[dot] = {getReportedKernel(dot).str() + " (" +
                      dot.getBackend().value_or("").str() + ")",
                  "lightblue"};
  };
  llvm::for_each(dots, markDot);
  llvm::for_each(raggedDots, markDot);
  for (const ScaleRelayout &relayout : relayouts)
    marks[relayout.op] = {std::string(relayout.isPerCall
                                          ? "relayout on each call: "
                                          : "relayout at load: ") +
                              std::to_string(relayout.bytes) + " bytes" +
                              (isa<RelayoutOp, ParameterOp>(relayout.op)
                                   ? "\n" + describeMove(relayout.op)
                                   : ""),
                          relayout.isPerCall ? "salmon" : "khaki"};

  std::string text;
  llvm::raw_string_ostream os(text);
  os << "digraph plan {\n  graph [fontname=\"sans-serif\", fontsize=11];\n"
        "  node [shape=box, style=\"filled,rounded\", fontname=\"sans-serif\", "
        "fontsize=11];\n";
  GraphDrawer drawer(marks, os);
  for (auto function : ModuleOp(root).getOps<func::FuncOp>())
    if (!function.isExternal())
      drawer.drawFunction(function);
  return text + "}\n";
}
