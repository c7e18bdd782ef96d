//===- Targets.cpp - A fuzz target for each parser ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Usage: sl-fuzz --TARGET [libFuzzer's flags] [FILES or FOLDERS]
//
//===----------------------------------------------------------------------===//

#include "core/Program.h"
#include "cpu/RecordReader.h"
#include "scaleloom/Layout/Extent.h"
#include "scaleloom/Layout/Npy.h"
#include "scaleloom/Layout/RecordLayout.h"
#include "scaleloom/Pipelines/Driver.h"
#include "support/Error.h"
#include "support/File.h"
#include "weights/Checkpoint.h"
#include "weights/Load.h"
#ifdef SCALELOOM_HAS_CUDA
#include "ptx/Decoder.h"
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <filesystem>
#include <fstream>

using namespace scaleloom;
namespace fs = std::filesystem;
using Input = std::span<const uint8_t>;

namespace {
/// Some parsers take only files.
struct Folder {
  Folder() {
    if (!mkdtemp(path.data()))
      std::abort();
  }
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  std::string write(const char *name, Input bytes) const {
    std::string file = path + "/" + name;
    std::ofstream(file, std::ios::binary)
        .write(reinterpret_cast<const char *>(bytes.data()), std::ssize(bytes));
    return file;
  }

  std::string path = fs::temp_directory_path() / "sl-fuzz-XXXXXX";
};
} // namespace

static const Folder &getScratch() {
  static const Folder folder;
  return folder;
}

static std::string_view asText(Input input) {
  return {reinterpret_cast<const char *>(input.data()), input.size()};
}

/// Only a replay shows why an input was refused.
static llvm::raw_ostream &getRefusals() {
#ifdef SCALELOOM_FUZZ
  return llvm::nulls();
#else
  return llvm::errs();
#endif
}

static void fuzzStableHLO(Input input) {
  // MLIR's own parsers and verifiers crash on some malformed ops, and are not
  // ours to mend.
  for (const char *dialect :
       {"affine", "arith.", "linalg.", "math.", "scf.", "tensor.", "tosa."})
    if (llvm::StringRef(asText(input)).contains(dialect))
      return;
  mlir::sl::Driver driver(getRefusals());
  if (succeeded(
          driver.parse(llvm::MemoryBuffer::getMemBufferCopy(asText(input)))))
    (void)driver.import();
}

static void importModel(const std::string &path) {
  (void)mlir::sl::Driver(getRefusals()).open(path, {});
}

static void readWeights(const std::string &path) {
  const Checkpoint checkpoint(path);
  for (const auto &[name, weight] : checkpoint.weights) {
    const MatrixShape shape =
        weight.tensor ? weight.tensor->getMatrixShape() : MatrixShape({}, 0);
    if (!weight.tensor || shape.getTotalRows() * shape.columns == 0)
      continue;
    RowReader reader(*weight.tensor);
    reader.readValues(0);
    reader.readValues(shape.getTotalRows() - 1);
  }
  if (!checkpoint.gguf.is_null() || !checkpoint.config.empty())
    importModel(path);
}

static void fuzzSafetensors(Input input) {
  readWeights(getScratch().write("input.safetensors", input));
}

static void fuzzGguf(Input input) {
  readWeights(getScratch().write("input.gguf", input));
}

/// It is the config of a real model. Half of the inputs are its quantizer's,
/// too.
static void fuzzConfig(Input input) {
  const std::string &folder = getScratch().path;
  std::error_code exists;
  fs::create_symlink(SL_TESTS
                     "/EndToEnd/models/llama_modelopt_nvfp4/model.safetensors",
                     folder + "/model.safetensors", exists);
  getScratch().write("config.json", input);
  if (input.size() % 2)
    getScratch().write("hf_quant_config.json", input);
  else
    fs::remove(folder + "/hf_quant_config.json");
  importModel(folder);
}

static void fuzzNpy(Input input) {
  for (int type = 0; type < kNumElementTypes; ++type)
    for (const std::vector<int64_t> &shape :
         {std::vector<int64_t>(), {-1}, {-1, 32}, {2, 3}}) {
      try {
        ShapeChecker shapes(1 << 20);
        parseNpy(input, {ElementType(type), shape}, shapes);
      } catch (const Error &) { // NOLINT(bugprone-empty-catch): on to the next.
      }
    }
  std::vector<int64_t> shape;
  readFloats(getScratch().write("input.npy", input), shape);
}

/// A plan's native code is trusted, so it is replaced by some that is known.
/// The checksum is mended, or nothing would get past it.
static void fuzzPlan(Input input) {
  static const auto known =
      plan::deserialize(readFile(SL_TESTS "/Released/0.1.0/llama.slp"));
  constexpr size_t headerBytes = 32;
  std::vector<uint8_t> bytes(input.begin(), input.end());
  if (bytes.size() > headerBytes) {
    storeCode(bytes.data(), 2, 8, bytes.size() - headerBytes);
    storeCode(bytes.data(), 3, 8,
              XXH3_64bits(&bytes[headerBytes], bytes.size() - headerBytes));
  }
  std::unique_ptr<plan::PlanT> stored = plan::deserialize(bytes);
  stored->code = known->code;
  stored->alternatives.clear();
  const Program program(std::move(stored), ".");
}

#ifdef SCALELOOM_HAS_CUDA
static void fuzzPtx(Input input) {
  sim::GlobalMemory memory;
  sim::ModuleText text(asText(input), memory);
  const Chip *chip = lookupChip(text.target);
  for (sim::KernelText &kernel : text.kernels)
    decodeKernel(std::move(kernel), chip ? *chip : *lookupChip("sm_100a"));
}
#endif

/// A format, and on the next line a layout of it.
static void fuzzLayout(Input input) {
  const std::string_view text = asText(input);
  const size_t split = std::min(text.find('\n'), text.size());
  std::string error;
  const std::optional<Format> format =
      Format::parse(text.substr(0, split), error);
  const RecordLayout layout =
      parseRecordLayout(text.substr(std::min(split + 1, text.size())));
  constexpr int64_t rows = 19, columns = 256;
  const int64_t bytes = getRecordBytes(layout, rows, columns);
  if (!format || bytes > 1 << 22)
    return;
  std::vector<uint8_t> packed(bytes), out(5 * columns * sizeof(float));
  RowBytes row = {out.data()};
  for (size_t level = 0; level < row.scales.size(); ++level)
    row.scales[level] = &out[(level + 1) * columns * sizeof(float)];
  const RecordReader reader(*format, layout, rows, columns);
  reader.readRow(packed.data(), rows - 1, row);
  if (reader.hasBias())
    reader.readBias(packed.data(), rows - 1);
}

/// A formula that parses must read back from its own text, and evaluate.
static void fuzzExtent(Input input) {
  ExtentCondition::parse(asText(input));
  const std::optional<Extent> extent = Extent::parse(asText(input));
  if (!extent)
    return;
  ExtentValues values;
  for (const std::string &name : extent->getNames()) {
    values[name] = 1 + uint8_t(name.back()) % 7;
    extent->solve(name);
  }
  extent->getRange(values);
  extent->evaluate(values);
  if (const std::optional<Extent> again = Extent::parse(extent->toString());
      again && again->getNames() != extent->getNames())
    std::abort();
}

static void fuzzTuning(Input input) {
  mlir::sl::Driver driver(getRefusals());
  const mlir::sl::PipelineOptions options = {
      .weightArgs = {1, 2},
      .target = "sm_120a",
      .tuning = getScratch().write("tuning.json", input)};
  if (succeeded(
          driver.parseFile(SL_TESTS "/../examples/swizzle_elision/layer.mlir")))
    (void)driver.runPipeline(options);
}

static void (*target)(Input);

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  const std::map<std::string_view, void (*)(Input)> targets = {
      {"--config", fuzzConfig},
      {"--extent", fuzzExtent},
      {"--gguf", fuzzGguf},
      {"--layout", fuzzLayout},
      {"--npy", fuzzNpy},
      {"--plan", fuzzPlan},
#ifdef SCALELOOM_HAS_CUDA
      {"--ptx", fuzzPtx},
#endif
      {"--safetensors", fuzzSafetensors},
      {"--stablehlo", fuzzStableHLO},
      {"--tuning", fuzzTuning}};
  for (const char *argument : std::span(*argv, *argc))
    if (auto found = targets.find(argument); found != targets.end())
      target = found->second;
  if (target)
    return 0;
  std::fputs("sl-fuzz: name a target, as in --gguf\n", stderr);
  std::exit(1);
}

/// Refusing the input is right. Any other exception is a finding.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    target({data, size});
  } catch (const Error &error) {
    getRefusals() << error.what() << "\n";
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)

#ifndef SCALELOOM_FUZZ
/// Without libFuzzer, it replays the files that it is given.
int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape)
  LLVMFuzzerInitialize(&argc, &argv);
  for (const char *path : std::span(argv, argc).subspan(2)) {
    const std::vector<uint8_t> bytes = readFile(path);
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
#endif
