//===- PlanFile.cpp - The container around a plan -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "abi/PlanFile.h"
#include "support/Error.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <filesystem>

using namespace scaleloom;

namespace {
struct Header {
  std::array<char, 8> magic = {'S', 'L', 'P', 'L', 'A', 'N', '\r', '\n'};
  uint32_t version = plan::kFormatVersion;
  uint32_t reserved = 0;
  uint64_t size = 0;
  uint64_t hash = 0;
};
static_assert(sizeof(Header) == 32);
} // namespace

/// The oldest format version whose runtimes understand this command.
static uint32_t chooseVersion(const plan::CommandT &command) {
  const plan::LaunchT *launch = command.action.AsLaunch();
  auto hasOwnBox = [](const auto &map) {
    return map->box_rows != plan::TensorMapT().box_rows;
  };
  auto isPadded = [](const auto &map) { return map->code_bits != 8; };
  const plan::DotT *dot = command.action.AsDot();
  const plan::AttentionT *attention = command.action.AsAttention();
  const plan::CudnnMatmulT *matmul = command.action.AsCudnnMatmul();
  if (command.action.AsRoutine() || (dot && dot->groups) ||
      (matmul && matmul->offsets) ||
      (attention && (attention->sinks || attention->element)))
    return 5;
  if (isControl(command.action.type) ||
      (launch && std::ranges::any_of(launch->tensor_maps, isPadded)))
    return 4;
  if (command.action.AsPackFragments() ||
      (launch &&
       (launch->counts || std::ranges::any_of(launch->tensor_maps, hasOwnBox))))
    return 3;
  return command.attempt != 0 ? 2 : 1;
}

static uint32_t chooseVersion(const plan::PlanT &plan) {
  uint32_t version = plan.is_recurrent || plan.batch || plan.ranks > 1 ? 5
                     : plan.extents.empty()                            ? 1
                                                                       : 4;
  for (const plan::CommandListT *list : {plan.load.get(), plan.call.get()})
    if (list)
      for (const auto &command : list->commands)
        version = std::max(version, chooseVersion(*command));
  for (const auto &other : plan.alternatives)
    version = std::max(version, chooseVersion(*other));
  return version;
}

std::vector<uint8_t> plan::serialize(const PlanT &plan) {
  flatbuffers::FlatBufferBuilder builder;
  FinishPlanBuffer(builder, Plan::Pack(builder, &plan));
  Header header;
  header.version = chooseVersion(plan);
  header.size = builder.GetSize();
  header.hash = XXH3_64bits(builder.GetBufferPointer(), header.size);

  std::vector<uint8_t> bytes(sizeof header + header.size);
  std::memcpy(bytes.data(), &header, sizeof header);
  std::memcpy(&bytes[sizeof header], builder.GetBufferPointer(), header.size);
  return bytes;
}

std::vector<uint8_t>
plan::combine(std::span<const std::vector<uint8_t>> plans) {
  std::unique_ptr<PlanT> first = deserialize(plans.front());
  for (const std::vector<uint8_t> &other : plans.subspan(1))
    first->alternatives.push_back(deserialize(other));
  return serialize(*first);
}

std::unique_ptr<plan::PlanT> plan::deserialize(std::span<const uint8_t> bytes) {
  Header header;
  if (bytes.empty())
    fail("the plan is empty");
  if (std::memcmp(bytes.data(), header.magic.data(),
                  std::min(bytes.size(), header.magic.size())) != 0)
    fail("this is not a Scaleloom plan, or its header is damaged; sl-compile "
         "writes plans");
  if (bytes.size() < sizeof header)
    fail("the plan is truncated: it ends within its header");
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version > kFormatVersion)
    fail("the plan has format version ", header.version,
         ", newer than the version ", kFormatVersion,
         " that this runtime reads; upgrade the runtime, or compile again");
  if (header.version == 0 || header.reserved != 0)
    fail("the plan is damaged: its header is invalid");

  std::span<const uint8_t> body = bytes.subspan(sizeof header);
  if (body.size() != header.size)
    fail("the plan is ", body.size() < header.size ? "truncated" : "damaged",
         ": its header promises ", header.size, " bytes, and ", body.size(),
         " follow");
  if (XXH3_64bits(body.data(), body.size()) != header.hash)
    fail("the plan is damaged: its checksum does not match");
  if (body.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    fail("the plan is damaged: it is larger than any plan can be");
  flatbuffers::Verifier verifier(body.data(), body.size());
  if (!VerifyPlanBuffer(verifier))
    fail("the plan is damaged: its structure is invalid");
  return UnPackPlan(body.data());
}

std::string plan::getWeightsPath(const PlanT &plan, const std::string &folder) {
  if (!plan.weight_source)
    return "";
  return (std::filesystem::path(folder) / plan.weight_source->path)
      .lexically_normal();
}
