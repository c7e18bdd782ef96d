//===- ApplyTuning.cpp - From a tuning file to pins -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Pipelines/Tuning.h"
#include "scaleloom/Target/Backend.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/MemoryBuffer.h"

#include <list>
#include <set>

namespace mlir::sl {
#define GEN_PASS_DEF_APPLYTUNING
#include "scaleloom/Pipelines/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;
namespace json = llvm::json;

namespace {
/// A variant that beat the default. It serves the calls with up to `m` rows,
/// and more than half as many.
struct TuningEntry {
  std::string describe() const {
    return llvm::formatv("entry {0} ({1} x {2}, m = {3}, n = {4}, k = {5})",
                         index, problem.activations, problem.weights, problem.m,
                         problem.n, problem.k);
  }

  std::string chip;
  DotProblem problem;
  DotChoice choice;
  double microseconds = 0;
  /// Empty in an entry that a person wrote.
  std::string fingerprint;
  bool isSimulated = false;
  size_t index = 0;
};

bool fromJSON(const json::Value &value, TuningEntry &entry, json::Path path) {
  json::ObjectMapper fields(value, path);
  if (!fields || !fields.map("chip", entry.chip) ||
      !fromJSON(value, entry.problem, path) ||
      !fields.map("kernel", entry.choice.kernel) ||
      !fields.mapOptional("tile", entry.choice.tile) ||
      !fields.mapOptional("splits", entry.choice.splits) ||
      !fields.mapOptional("us", entry.microseconds) ||
      !fields.mapOptional("kernels", entry.fingerprint) ||
      !fields.mapOptional("simulated", entry.isSimulated))
    return false;
  if (!llvm::isPowerOf2_64(entry.problem.m))
    return path.field("m").report("expected a power of two"), false;
  return true;
}
} // namespace

static llvm::Expected<std::vector<TuningEntry>> readTuning(StringRef path) {
  constexpr int64_t version = 1;
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return llvm::createStringError("cannot be read: " +
                                   buffer.getError().message());
  // LLVM's parser recurses, and a tuning file is four levels deep.
  int depth = 0;
  for (char letter : (*buffer)->getBuffer())
    if ((depth += (letter == '[' || letter == '{') -
                  (letter == ']' || letter == '}')) > 64)
      return llvm::createStringError("is no tuning file: it nests too deeply");
  llvm::Expected<json::Value> document = json::parse((*buffer)->getBuffer());
  if (!document)
    return llvm::createStringError("is not JSON: " +
                                   toString(document.takeError()));
  const json::Object *fields = document->getAsObject();
  const std::optional<int64_t> found =
      fields ? fields->getInteger("scaleloom_tuning") : std::nullopt;
  if (!found)
    return llvm::createStringError(
        "is no tuning file: it has no number 'scaleloom_tuning'");
  if (*found != version)
    return llvm::createStringError(llvm::formatv(
        "is of version {0}, and this release reads {1}", *found, version));

  std::vector<TuningEntry> entries;
  json::Path::Root root("file");
  if (!json::ObjectMapper(*document, root).map("entries", entries))
    return llvm::createStringError("is damaged: " + toString(root.getError()));
  for (auto [index, entry] : llvm::enumerate(entries))
    entry.index = index;
  llvm::sort(entries, [](const TuningEntry &a, const TuningEntry &b) {
    return std::tie(a.problem.m, a.microseconds, a.index) <
           std::tie(b.problem.m, b.microseconds, b.index);
  });
  return entries;
}

/// Returns the number of rows at which to check `entry` for `dot`, or 0 if the
/// entry does not apply to that dot.
static int64_t matchRows(const TuningEntry &entry, const TunableDot &dot) {
  DotProblem problem = dot.problem;
  const int64_t most = std::exchange(problem.m, entry.problem.m);
  if (problem != entry.problem || most <= problem.m / 2 ||
      problem.m < dot.leastRows || (!dot.isDynamic && most > problem.m))
    return 0;
  return std::min(most, problem.m);
}

static DictionaryAttr describeChoice(Builder builder, const TuningEntry &entry,
                                     const Trial &trial) {
  const DotChoice &choice = entry.choice;
  SmallVector<NamedAttribute> fields = {
      {"rows", builder.getI64IntegerAttr(entry.problem.m)},
      {SLDialect::kKernelAttr, builder.getStringAttr(choice.kernel)}};
  if (!choice.tile.empty())
    fields.emplace_back(SLDialect::kTileAttr,
                        builder.getI64ArrayAttr(choice.tile));
  if (choice.splits && trial.choice.splits)
    fields.emplace_back(SLDialect::kSplitsAttr,
                        builder.getI64IntegerAttr(choice.splits));
  return builder.getDictionaryAttr(fields);
}

namespace {
struct ApplyTuningPass : sl::impl::ApplyTuningBase<ApplyTuningPass> {
  using Base::Base;

  void runOnOperation() override;

private:
  InFlightDiagnostic warn() {
    return emitWarning(UnknownLoc::get(&getContext()), "'") << file << "' ";
  }
  /// Drops the entries of other chips.
  void keepOwnEntries(const Target &chip);
  /// Null, with the reason, if the entry is stale.
  const Trial *findTrial(const TuningEntry &entry, int64_t rows,
                         const Target &chip, std::string &reason);
  /// The trial that the entry names, or null if it is not for this dot.
  const Trial *findUsable(const TuningEntry &entry, const TunableDot &dot,
                          const Target &chip);

  std::vector<TuningEntry> entries;
  /// A cache of `listTrials`, which compiles a dot for each kernel.
  std::list<std::pair<DotProblem, Trials>> known;
  /// The indices of the entries that we have already warned about.
  DenseSet<size_t> staleEntries;
};
} // namespace

void ApplyTuningPass::keepOwnEntries(const Target &chip) {
  std::set<std::string> others;
  llvm::erase_if(entries, [&](const TuningEntry &entry) {
    const scaleloom::Chip *named = scaleloom::lookupChip(entry.chip);
    const bool isForeign = !named || StringRef(named->name) != chip.name;
    if (isForeign)
      others.insert(entry.chip);
    return isForeign;
  });
  if (entries.empty() && !others.empty())
    warn() << "was tuned for " << llvm::join(others, ", ")
           << ", and has nothing for " << chip.name;
  if (llvm::any_of(entries, std::mem_fn(&TuningEntry::isSimulated)))
    warn() << "has entries that were timed on the simulator, whose times mean "
              "nothing";
}

const Trial *ApplyTuningPass::findTrial(const TuningEntry &entry, int64_t rows,
                                        const Target &chip,
                                        std::string &reason) {
  DotProblem problem = entry.problem;
  problem.m = rows;
  auto found = llvm::find_if(
      known, [&](const auto &pair) { return pair.first == problem; });
  if (found == known.end()) {
    llvm::Expected<Trials> listed = listTrials(problem, chip);
    if (!listed) {
      reason = toString(listed.takeError());
      return nullptr;
    }
    found = known.emplace(found, problem, std::move(*listed));
  }
  const Trials &trials = found->second;
  const DotChoice &choice = entry.choice;
  if (!entry.fingerprint.empty() && entry.fingerprint != trials.fingerprint) {
    reason = "it was timed with other kernels than this release's";
    return nullptr;
  }
  for (const Trial &trial : trials.all)
    if (trial.choice.kernel == choice.kernel &&
        (choice.tile.empty() || trial.choice.tile == choice.tile) &&
        (!choice.splits ||
         std::max<int64_t>(trial.choice.splits, 1) == choice.splits))
      return &trial;
  reason = "this dot has no variant " + choice.kernel;
  if (!choice.tile.empty())
    reason += " with the tile " + llvm::interleaved_array(choice.tile).str();
  if (choice.splits)
    reason += " in " + std::to_string(choice.splits) + " splits";
  return nullptr;
}

const Trial *ApplyTuningPass::findUsable(const TuningEntry &entry,
                                         const TunableDot &dot,
                                         const Target &chip) {
  const int64_t rows = matchRows(entry, dot);
  const Kernel *named = lookupKernel(entry.choice.kernel, chip);
  if (!rows || (named && !backend.empty() && named->backend != backend) ||
      (named && !kernel.empty() && !named->isCalled(kernel)))
    return nullptr;
  std::string reason;
  const Trial *trial = findTrial(entry, rows, chip, reason);
  if (!trial) {
    if (staleEntries.insert(entry.index).second)
      warn() << "is stale in " << entry.describe()
             << ", which is left out: " << reason << "; tune again";
    return nullptr;
  }
  // Check the kernel against the real dot too. The trial had static rows and no
  // epilogue, and a library such as cuDNN may refuse a dot that differs in
  // those.
  std::optional<std::string> fault = named->findObstacle(dot.dot, chip);
  if (!fault && named->findDrawback &&
      getBackend(named->backend, &getContext()).mayBeUnavailable())
    if (auto drawback = named->findDrawback(dot.dot, chip);
        drawback != trial->drawback)
      fault = drawback;
  if (fault)
    emitRemark(dot.dot->getLoc(), "not using the tuned ")
        << entry.choice.kernel << " for up to " << entry.problem.m
        << " rows: " << *fault;
  return fault ? nullptr : trial;
}

void ApplyTuningPass::runOnOperation() {
  const Location nowhere = UnknownLoc::get(&getContext());
  llvm::Expected<Target> chip =
      lookupTarget(target, "", cudnnVersion, &getContext());
  if (!chip) {
    emitError(nowhere, toString(chip.takeError()));
    return signalPassFailure();
  }
  if (llvm::Error error = readTuning(file).moveInto(entries)) {
    emitError(nowhere, "'") << file << "' " << toString(std::move(error));
    return signalPassFailure();
  }
  keepOwnEntries(*chip);

  Builder builder(&getContext());
  for (TunableDot &dot : findTunableDots(getOperation())) {
    SmallVector<Attribute> choices;
    for (const TuningEntry &entry : entries)
      if (const Trial *trial = findUsable(entry, dot, *chip))
        choices.push_back(describeChoice(builder, entry, *trial));
    if (choices.empty())
      continue;
    if (!dot.isDynamic) {
      choices.truncate(1);
      for (StringRef pin : SLDialect::kPins)
        if (Attribute value = cast<DictionaryAttr>(choices[0]).get(pin))
          dot.dot->setAttr(pin, value);
    }
    dot.dot->setAttr(SLDialect::kTunedAttr, builder.getArrayAttr(choices));
  }
}
