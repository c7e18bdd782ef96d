//===- Ranks.cpp - One rank of a model that has several -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Ranks.h"
#include "core/Operand.h"
#include "weights/Fingerprint.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

using namespace scaleloom;

static_assert(int(Transfer::AllGather) == int(plan::Exchange::AllGather) &&
              int(Transfer::AllToAll) == int(plan::Exchange::AllToAll));

void scaleloom::requireRanks(int ranks, int processes) {
  if (ranks == processes)
    return;
  if (ranks == 1)
    fail("the plan is for one rank, but ", processes,
         " were started; compile it with --tp=", processes,
         ", or run it without mpirun");
  fail("the plan is for ", ranks, " ranks, but ", processes,
       processes == 1 ? " was" : " were", " started; run it under 'mpirun -n ",
       ranks, "'");
}

Ranks::Ranks(Job &job, const plan::PlanT &plan, const std::string &kernels)
    : job(job) {
  const std::vector<uint8_t> bytes = plan::serialize(plan);
  job.requireSame(std::to_string(hashBytes(bytes.data(), bytes.size())),
                  "another plan");
  requireRanks(plan.ranks, job.getSize());
  job.requireSame(kernels, "other kernels or another chip");
  // These variables change which messages the ranks exchange, so ranks that
  // disagreed on one would hang or misread each other.
  for (const char *name : {"SCALELOOM_COMPARE_WEIGHTS", "SCALELOOM_GRAPHS"}) {
    const char *value = std::getenv(name);
    job.requireSame(value ? value : "", std::string("another ") + name +
                                            " (pass it with 'mpirun -x')");
  }
}

/// Throws, naming the first weight that differs, unless all ranks pass the same
/// text. It has a line for each weight: the hash, a space and the name.
static void requireSameLines(Job &job, const std::string &own) {
  const std::vector<std::string> lists = job.exchange(own);
  for (size_t rank = 1; rank < lists.size(); ++rank) {
    if (lists[rank] == lists[0])
      continue;
    const std::string &longer =
        lists[rank].size() > lists[0].size() ? lists[rank] : lists[0];
    const size_t at =
        std::ranges::mismatch(lists[0], lists[rank]).in1 - lists[0].begin();
    const size_t name =
        longer.find(' ', at == 0 ? 0 : longer.rfind('\n', at - 1) + 1) + 1;
    throw JobError("rank " + std::to_string(rank) +
                   " has other weights than rank 0: they differ in " +
                   longer.substr(name, longer.find('\n', name) - name));
  }
}

void Ranks::requireSameWeights(const plan::PlanT &plan,
                               std::span<const SlTensor> tensors) const {
  std::string lines;
  for (size_t index = 0; index < plan.arguments.size(); ++index) {
    const plan::ParameterT &argument = *plan.arguments[index];
    if (!argument.is_weight)
      continue;
    const TensorSpec spec = {ElementType(argument.type), argument.shape};
    lines += std::to_string(hashBytes(tensors.front().data, spec.getBytes(0))) +
             " argument " + std::to_string(index) + "\n";
    tensors = tensors.subspan(1);
  }
  requireSameLines(job, lines);
}

void Ranks::requireSameWeights(const Checkpoint &checkpoint) const {
  // Ranks that have opened the same files need read nothing.
  const std::vector<std::string> files =
      job.exchange(identifyFiles(checkpoint));
  if (std::ranges::count(files, files[0]) == std::ssize(files))
    return;
  const char *mode = std::getenv("SCALELOOM_COMPARE_WEIGHTS");
  std::string lines;
  for (const auto &[name, hash] :
       fingerprintWeights(checkpoint, mode && std::string_view(mode) == "all"))
    lines += std::to_string(hash) + " '" + name + "'\n";
  requireSameLines(job, lines);
}

static bool isSum(const plan::CollectiveT &collective) {
  return collective.kind == plan::Exchange::AllReduce ||
         collective.kind == plan::Exchange::ReduceScatter;
}

static void checkCollective(const plan::CollectiveT &collective,
                            const std::vector<int32_t> &all) {
  using enum ElementType;
  const ElementType type = Operand(*collective.input).getFormat().element;
  if (collective.kind > plan::Exchange::MAX || collective.group_size < 1 ||
      all.size() % collective.group_size != 0 ||
      !std::ranges::is_permutation(collective.ranks, all) ||
      (isSum(collective) && type != F32 && type != F64 && type != I32 &&
       type != I64))
    requireValid("a collective has the wrong kind, type or ranks");
}

void Ranks::connect(const plan::PlanT &plan, GpuDevice *device) {
  std::vector<int32_t> all(job.getSize());
  std::iota(all.begin(), all.end(), 0);
  std::map<std::pair<std::vector<int32_t>, int>, Communicator *> known;
  for (const auto &command : plan.call->commands) {
    const plan::CollectiveT *collective = command->action.AsCollective();
    if (!collective)
      continue;
    checkCollective(*collective, all);
    Communicator *&shared = known[{collective->ranks, collective->group_size}];
    if (!shared)
      shared = communicators
                   .emplace_back(job.connect(collective->ranks,
                                             collective->group_size, device))
                   .get();
    users[collective] = shared;
  }
}

void Ranks::requireSameHash(uint64_t hash) const {
  if (!job.isSame(int64_t(hash)))
    fail("the ranks' calls differ in their inputs or their positions; every "
         "rank must make the same calls, in the same order, and sample from "
         "the same seed");
}

void Ranks::requireSameRun(const Frame &frame, size_t numCommands) const {
  uint64_t hash = numCommands;
  for (const std::span<const std::byte> part :
       {std::as_bytes(std::span(&frame.extent, 1)), std::as_bytes(frame.sizes),
        std::as_bytes(frame.segments)})
    hash = hashBytes(part.data(), part.size(), hash);
  requireSameHash(hash);
}

void Ranks::run(const plan::CollectiveT &collective, const Frame &frame,
                void *stream) const {
  const auto kind = Transfer::Kind(collective.kind);
  const auto type = ElementType(collective.input->element);
  const MatrixShape shape(collective.input->shape, frame.extent);
  int64_t count = shape.getTotalRows() * shape.columns;
  if (kind == Transfer::ReduceScatter || kind == Transfer::AllToAll)
    count /= collective.group_size;
  if (!isSum(collective))
    count = frame.device ? getDeviceBytes(type, count)
                         : count * getStorageBytes(type);
  if (count > 0)
    users.at(&collective)
        ->run({kind, isSum(collective) ? type : ElementType::U8, count,
               frame.resolve(collective.input->buffers[0]),
               frame.resolve(*collective.output)},
              stream);
}
