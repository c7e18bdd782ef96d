//===- sl-weights.cpp - Inspects, checks and converts checkpoints ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Locate.h"
#include "scaleloom/Layout/RecordLayout.h"
#include "support/CommandLine.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Spelling.h"
#include "support/Tool.h"
#include "weight_tools/Tools.h"

#include <charconv>
#include <iostream>

using namespace scaleloom;

static constexpr const char *kSynopsis =
    R"(sl-weights <COMMAND> <PATH> [options]

PATH is a safetensors or GGUF file, a Hugging Face folder, or a name there:
owner/model, or owner/model/file.gguf.

SUBCOMMANDS:

  inspect PATH [--json]
      Each weight's format, shape, layout and global scale, and the evidence
  lint PATH [--tp=N]
      Faults (exit status 1), and what is valid but breaks other engines
  dequantize PATH --tensor=NAME -o Y.npy
      One weight as float32
  quantize PATH --format=F -o OUT [--exclude=GLOB] [--include=GLOB] [--rule=R]
      The checkpoint with its linear layers quantized
  pack PATH --target=T -o OUT [--tp=N]
      The same values, in the layout that the target's kernels read
  diagnose PATH --tensor=NAME --input=X.npy --output=WRONG.npy [--tolerance=E]
      The mistake that reproduces another engine's output for that input
  layout --format=F --shape=N,K [--layout=L] [--element=R,C] [--json|--svg]
  layout PATH --tensor=NAME [--layout=L] [--element=R,C] [--json|--svg]
  layout --layout=RECORDS --shape=N,K [--element=R,C] [--json|--svg]
      A buffer's size and an element's offset in bytes, or a drawing)";

static constexpr Flag kFlags[] = {
    {"element", "R,C", "The element whose offsets to print, or to mark"},
    {"exclude", "GLOB", "Weights to keep as they are; may be repeated"},
    {"format", "F",
     "To quantize to: nvfp4, mxfp4, mxfp6_e2m3, mxfp6_e3m2, mxfp8, q4_0, q8_0 "
     "or int8"},
    {"include", "GLOB", "Further weights to quantize; may be repeated"},
    {"input", "FILE", "The activations that the other engine was given"},
    {"json", nullptr, "Print JSON"},
    {"layout", "L",
     "row_major, swizzled_128x4, swizzled_32x8, panels, fragments, "
     "fragments_i8, a list of fields, or a name such as qsi4cxp8x8"},
    {"nibble-order", "O",
     "The order of a checkpoint's 4-bit codes: low_first (default) or "
     "high_first"},
    {"o", "OUT", "A new folder, or a file that ends with .safetensors or .npy"},
    {"output", "FILE", "What the other engine computed"},
    {"rank", "R", "One rank of a checkpoint that was packed with --tp"},
    {"rule", "R",
     "search, which tries several scales for each block; or for MX, floor or "
     "round_up"},
    {"scale-layout", "L",
     "The layout of a checkpoint's scales, where shapes cannot tell: "
     "row_major, swizzled_128x4 or swizzled_32x8"},
    {"shape", "N,K", "The matrix's shape"},
    {"svg", "[FIELD]",
     "Print a drawing of a field's offsets; by default the scales', or else "
     "the codes'"},
    {"target", "T", "The chip, as for sl-compile"},
    {"tensor", "NAME", "One weight of the checkpoint"},
    {"threads", "N", "By default, one for each available core"},
    {"tolerance", "E",
     "The relative error that counts as reproduced; by default 0.02"},
    {"tp", "N", "The ranks that share the model"}};

static int report(const std::vector<std::string> &messages,
                  const char *severity) {
  for (const std::string &message : messages)
    std::cerr << "sl-weights: " << severity << ": " << message << "\n";
  return messages.empty() ? 0 : 1;
}

namespace {
class Arguments : public CommandLine {
public:
  using CommandLine::CommandLine;

  /// Parses a list of numbers that are separated by commas or by `x`.
  std::vector<int64_t> takeNumbers(const std::string &name, int64_t least) {
    std::string text = take(name).value_or("");
    std::vector<int64_t> numbers;
    for (const char *at = text.data(), *end = at + text.size(); at < end;
         ++at) {
      auto [next, status] = std::from_chars(at, end, numbers.emplace_back());
      at = next;
      if (status != std::errc() || numbers.back() < least ||
          numbers.back() > kMaxExtent ||
          (at != end && *at != ',' && *at != 'x'))
        fail(spellFlag(name), " takes whole numbers from ", least,
             " to 2^30, not '", text, "'");
    }
    return numbers;
  }

  /// Opens the checkpoint. Call it after taking the command's own flags, since
  /// it refuses any that are left.
  Checkpoint open(bool allowsAdapter = false) {
    ReadOptions options;
    options.allowsAdapter = allowsAdapter;
    if (auto layout = take("scale-layout"))
      options.setScaleLayout(*layout);
    if (auto order = take("nibble-order"))
      options.setNibbleOrder(*order);
    options.rank = takeCount("rank", 0);
    std::string path = takePositional("a PATH");
    finish();
    Checkpoint checkpoint(weights::locate(path), options);
    report(checkpoint.warnings, "warning");
    return checkpoint;
  }
};
} // namespace

static void runLayout(Arguments &arguments) {
  const bool asJson = arguments.take("json").has_value();
  const std::optional<std::string> drawnField = arguments.take("svg"),
                                   name = arguments.take("tensor");
  if (asJson && drawnField)
    fail("choose one of --json and --svg");
  const std::vector<int64_t> element = arguments.takeNumbers("element", 0);
  std::optional<std::string> layout = arguments.take("layout");
  std::vector<int64_t> shape;
  // Stays empty for a record layout, which names its own types.
  std::optional<Format> format;
  if (name) {
    const Tensor tensor =
        arguments.open(/*allowsAdapter=*/true).get(*name).get();
    const std::string own = tensor.getStorage().getLayoutName();
    if (!layout && own != "panels" && own != "row_major" &&
        own != "swizzled_128x4" && own != "swizzled_32x8")
      fail("'", *name, "' is stored as ", own,
           "; choose one of our layouts with --layout");
    if (!layout && !weights::isStoredAsQueried(tensor))
      report({"the file orders or pads '" + *name +
              "' in its own way; these figures are for our " + own},
             "warning");
    layout = layout.value_or(own);
    shape.assign(tensor.getShape().begin(), tensor.getShape().end());
    format = tensor.getFormat();
  } else {
    shape = arguments.takeNumbers("shape", 1);
    std::string error;
    if (!layout || !RecordLayout::isRecordText(*layout))
      format = Format::parse(arguments.require("format"), error);
    arguments.finish();
    if (!error.empty())
      fail(error);
  }

  auto query =
      [&, text = layout.value_or("row_major")](std::span<const int64_t> at) {
        return format ? weights::queryLayout(*format, shape, text, at)
                      : weights::queryRecords(text, shape, at);
      };
  const Json facts = query(element);
  if (drawnField)
    weights::drawLayout(query, shape, *drawnField, element, std::cout);
  else if (asJson)
    std::cout << dump(facts, 2) << "\n";
  else
    for (const auto &item : facts.items())
      std::cout << item.key() << ": " << item.value() << "\n";
}

static int run(Arguments &arguments) {
  const std::string command = arguments.takePositional("a command");
  ThreadPool pool(command == "inspect"
                      ? 1
                      : int(arguments.takeCount("threads").value_or(0)));
  if (command == "inspect") {
    bool asJson = arguments.take("json").has_value();
    return report(weights::inspect(arguments.open(/*allowsAdapter=*/true),
                                   asJson, std::cout),
                  "error");
  }
  if (command == "lint") {
    int64_t ranks = arguments.takeCount("tp").value_or(1);
    weights::Findings findings =
        weights::lint(arguments.open(/*allowsAdapter=*/true), ranks, pool);
    report(findings.warnings, "warning");
    std::cout << (findings.faults.empty() ? "ok" : "not ok") << "\n";
    return report(findings.faults, "error");
  }
  if (command == "dequantize") {
    std::string name = arguments.require("tensor"),
                path = arguments.require("o");
    Checkpoint checkpoint = arguments.open();
    checkDistinctFiles(checkpoint.getAllFiles(), {&path, 1});
    if (int64_t count = weights::dequantize(checkpoint.get(name), path, pool))
      report({"'" + name + "' has " + std::to_string(count) +
              " NaN values; lint says where"},
             "warning");
  } else if (command == "quantize") {
    weights::QuantizeOptions options = {
        arguments.require("format"), arguments.take("rule").value_or(""),
        arguments.takeAll("include"), arguments.takeAll("exclude")};
    std::string path = arguments.require("o");
    weights::quantize(arguments.open(), options, path, pool, std::cout);
  } else if (command == "pack") {
    std::string target = arguments.require("target"),
                path = arguments.require("o");
    const int64_t ranks = arguments.takeCount("tp").value_or(1);
    Checkpoint checkpoint = arguments.open();
    weights::pack(checkpoint, target, ranks, path, pool, std::cout);
  } else if (command == "diagnose") {
    weights::DiagnoseOptions options = {arguments.require("tensor"),
                                        arguments.require("input"),
                                        arguments.require("output")};
    if (auto text = arguments.take("tolerance")) {
      char *end = nullptr;
      options.tolerance = std::strtod(text->c_str(), &end);
      if (*end || !(options.tolerance > 0))
        fail("--tolerance takes a positive number, not '", *text, "'");
    }
    weights::diagnose(arguments.open(), options, pool, std::cout);
  } else if (command == "layout") {
    runLayout(arguments);
  } else {
    fail("unknown command '", command, "'; see --help",
         suggest(command, {"dequantize", "diagnose", "inspect", "layout",
                           "lint", "pack", "quantize"}));
  }
  return 0;
}

int main(int argc, char **argv) {
  return runTool("sl-weights", [&] {
    const Usage usage = {"Inspects, checks and converts checkpoints", kSynopsis,
                         kFlags};
    Arguments arguments(usage, argc, argv);
    if (!arguments.takeLast("help"))
      return run(arguments);
    std::cout << usage.getHelp();
    return 0;
  });
}
