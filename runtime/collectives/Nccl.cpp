//===- Nccl.cpp - Collectives on GPUs -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "collectives/Nccl.h"
#include "core/GpuDevice.h"
#include "support/SharedLibrary.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::collectives;

template <typename Signature>
static void loadFunction(const SharedLibrary &library,
                         std::function<Signature> &function, const char *name) {
  Signature *address = nullptr;
  library.load(address, name);
  function = address;
}

Nccl Nccl::open(std::string_view kind) {
  const bool isCuda = kind == "cuda";
  const SharedLibrary library(isCuda ? "libnccl.so.2" : "librccl.so.1");
  if (!library)
    fail("a plan for several GPUs needs ", isCuda ? "NCCL" : "RCCL", " (",
         library.getError(), "); put it on LD_LIBRARY_PATH");
  Nccl nccl;
#define SL_LOAD(name, signature) loadFunction(library, nccl.name, #name);
  SL_NCCL_FUNCTIONS(SL_LOAD)
#undef SL_LOAD
  return nccl;
}

void Nccl::check(Result status, const char *action) const {
  if (status != Result::Success)
    fail("cannot ", action, ": ", ncclGetErrorString(status), " (error ",
         int(status), "); NCCL_DEBUG=WARN shows more");
}

static Nccl::Type getNcclType(ElementType type) {
  return type == ElementType::F32   ? Nccl::Type::F32
         : type == ElementType::F64 ? Nccl::Type::F64
         : type == ElementType::I32 ? Nccl::Type::I32
         : type == ElementType::I64 ? Nccl::Type::I64
                                    : Nccl::Type::U8;
}

namespace {
class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(Nccl library, Job &job, std::span<const int32_t> members,
                   GpuDevice &device)
      : nccl(std::move(library)), job(job), device(device),
        size(int(members.size())) {
    const auto rank =
        int(std::ranges::find(members, job.getRank()) - members.begin());
    // The group's first rank makes its id, and MPI carries that to the others.
    Nccl::UniqueId id = {};
    if (rank == 0)
      device.whileCurrent([&] {
        nccl.check(nccl.ncclGetUniqueId(&id), "start a group of GPUs");
      });
    job.exchange({id.data(), id.size()})[members.front()].copy(id.data(),
                                                               id.size());
    waitOnDevice([&] {
      const Nccl::Result status = nccl.ncclCommInitRank(&comm, size, id, rank);
      // Print the error here: the other ranks may block in ncclCommInitRank
      // until the job ends, so we could never exchange it with them.
      if (status != Nccl::Result::Success)
        std::fprintf(stderr, "scaleloom: rank %d cannot connect its GPU: %s\n",
                     job.getRank(), nccl.ncclGetErrorString(status));
      nccl.check(status, "connect the GPUs");
    });
  }

  NcclCommunicator(const NcclCommunicator &) = delete;
  NcclCommunicator &operator=(const NcclCommunicator &) = delete;
  /// ncclCommDestroy waits for work in flight, which after an error may never
  /// finish. So while an exception unwinds, we abort instead.
  ~NcclCommunicator() override {
    try {
      waitOnDevice([&] {
        (std::uncaught_exceptions() > 0 ? nccl.ncclCommAbort
                                        : nccl.ncclCommDestroy)(comm);
      });
    } catch (...) { // NOLINT(bugprone-empty-catch): the driver has shut down.
    }
  }

  void run(const Transfer &transfer, void *stream) override {
    // With only two pointers captured, std::function does not allocate.
    const std::pair call(&transfer, stream);
    // NCCL connects lazily, so even queueing may block on the other ranks.
    waitOnDevice([this, &call] {
      nccl.check(enqueue(*call.first, call.second), "queue a collective");
    });
  }

private:
  void waitOnDevice(const std::function<void()> &body) {
    job.watch([this, &body] { device.whileCurrent(body); });
  }

  Nccl::Result enqueue(const Transfer &transfer, void *stream) const {
    const auto [kind, element, count, input, output] = transfer;
    const Nccl::Type type = getNcclType(element);
    if (kind == Transfer::AllReduce)
      return nccl.ncclAllReduce(input, output, count, type, Nccl::Op::Sum, comm,
                                stream);
    if (kind == Transfer::ReduceScatter)
      return nccl.ncclReduceScatter(input, output, count, type, Nccl::Op::Sum,
                                    comm, stream);
    if (kind == Transfer::AllGather)
      return nccl.ncclAllGather(input, output, count, type, comm, stream);

    // Few NCCL releases have an all-to-all, so it is a group of sends and
    // receives. The group must be ended even after an error.
    nccl.check(nccl.ncclGroupStart(), "queue a collective");
    Nccl::Result status = Nccl::Result::Success;
    for (int peer = 0; peer < size && status == Nccl::Result::Success; ++peer) {
      const int64_t offset = peer * transfer.getPartBytes();
      status = nccl.ncclSend(input + offset, count, type, peer, comm, stream);
      if (status == Nccl::Result::Success)
        status =
            nccl.ncclRecv(output + offset, count, type, peer, comm, stream);
    }
    const Nccl::Result ended = nccl.ncclGroupEnd();
    return status == Nccl::Result::Success ? ended : status;
  }

  const Nccl nccl;
  Job &job;
  GpuDevice &device;
  const int size;
  Nccl::Comm comm = nullptr;
};
} // namespace

std::unique_ptr<Communicator>
collectives::connectNccl(Nccl nccl, Job &job, std::span<const int32_t> members,
                         GpuDevice &device) {
  return std::make_unique<NcclCommunicator>(std::move(nccl), job, members,
                                            device);
}
