//===- SimulatedNccl.cpp - NCCL's functions, carried by MPI ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "collectives/SimulatedNccl.h"
#include "collectives/Mpi.h"
#include "core/GpuDevice.h"

#include <algorithm>
#include <random>

using namespace scaleloom;
using namespace scaleloom::collectives;
using Result = Nccl::Result;

namespace {
/// Stands in for one NCCL communicator. It refuses the calls that NCCL's manual
/// forbids, and those that it does not simulate.
class NcclSimulator {
public:
  NcclSimulator(MPI_Comm group, GpuDevice &device)
      : group(group), device(device) {
    mpi.call(mpi.MPI_Comm_size, group, &size);
  }

  /// ncclCommInitRank. All ranks must pass the same id, and each its own rank.
  Result start(Nccl::Comm *comm, int count, Nccl::UniqueId id, int rank) {
    int own = 0;
    mpi.call(mpi.MPI_Comm_rank, group, &own);
    std::vector<Nccl::UniqueId> ids(size);
    mpi.call(mpi.MPI_Allgather, id.data(), int(id.size()), mpi.byte, ids.data(),
             int(id.size()), mpi.byte, group);
    *comm = this;
    return count == size && rank == own && id != Nccl::UniqueId() &&
                   std::ranges::count(ids, id) == size
               ? Result::Success
               : Result::InvalidArgument;
  }

  Result run(Transfer::Kind kind, const void *input, void *output, size_t count,
             Nccl::Type type, Nccl::Comm comm, void *stream) {
    if (comm != this || isInGroup)
      return Result::InvalidUsage;
    const Transfer transfer = {kind, getElement(type), int64_t(count),
                               static_cast<const uint8_t *>(input),
                               static_cast<uint8_t *>(output)};
    device.simulate(
        [transfer, group = group](const uint8_t *from, uint8_t *to) {
          Mpi::get().run(
              {transfer.kind, transfer.type, transfer.count, from, to}, group);
        },
        {transfer.input, size_t(transfer.getInputBytes(size))},
        {transfer.output, size_t(transfer.getOutputBytes(size))}, stream);
    return Result::Success;
  }

  Result startGroup() {
    messages = {};
    return std::exchange(isInGroup, true) ? Result::InvalidUsage
                                          : Result::Success;
  }

  /// ncclSend and ncclRecv. They must be in a group, since a lone send would
  /// block the GPU before the matching receive is queued.
  Result post(bool isSend, const void *address, size_t count, Nccl::Type type,
              int peer, Nccl::Comm comm, void *stream) {
    if (!isInGroup || peer != std::ssize(messages[isSend]))
      return Result::InvalidUsage;
    messages[isSend].push_back(
        {static_cast<const uint8_t *>(address), count, type, comm, stream});
    return Result::Success;
  }

  /// ncclGroupEnd. The only group that is simulated is an all-to-all: equal,
  /// adjacent parts of one buffer, with one part for each peer in order.
  Result endGroup() {
    const auto &[receives, sends] = messages;
    if (!std::exchange(isInGroup, false) || std::ssize(sends) != size ||
        std::ssize(receives) != size)
      return Result::InvalidUsage;
    Message expected = sends.front();
    for (const std::vector<Message> &side : messages) {
      expected.address = side.front().address;
      for (const Message &message : side) {
        if (message != expected)
          return Result::InvalidUsage;
        expected.address +=
            expected.count * getStorageBytes(getElement(expected.type));
      }
    }
    return run(Transfer::AllToAll, sends.front().address,
               const_cast<uint8_t *>(receives.front().address), expected.count,
               expected.type, expected.comm, expected.stream);
  }

private:
  struct Message {
    bool operator==(const Message &) const = default;

    const uint8_t *address;
    size_t count;
    Nccl::Type type;
    Nccl::Comm comm;
    void *stream;
  };

  static ElementType getElement(Nccl::Type type) {
    return type == Nccl::Type::F32   ? ElementType::F32
           : type == Nccl::Type::F64 ? ElementType::F64
           : type == Nccl::Type::I32 ? ElementType::I32
           : type == Nccl::Type::I64 ? ElementType::I64
                                     : ElementType::U8;
  }

  Mpi &mpi = Mpi::get();
  MPI_Comm group;
  GpuDevice &device;
  int size = 0;
  bool isInGroup = false;
  /// The receives, and then the sends.
  std::array<std::vector<Message>, 2> messages;
};
} // namespace

Nccl collectives::simulateNccl(MPI_Comm group, GpuDevice &device) {
  const auto simulator = std::make_shared<NcclSimulator>(group, device);
  auto sum = [simulator](Transfer::Kind kind) {
    return [=](const void *input, void *output, size_t count, Nccl::Type type,
               Nccl::Op op, Nccl::Comm comm, void *stream) {
      return op == Nccl::Op::Sum ? simulator->run(kind, input, output, count,
                                                  type, comm, stream)
                                 : Result::InvalidArgument;
    };
  };
  Nccl nccl;
  nccl.ncclGetUniqueId = [](Nccl::UniqueId *id) {
    std::random_device random;
    std::ranges::generate(*id, [&] { return char(random()); });
    return Result::Success;
  };
  nccl.ncclCommInitRank = std::bind_front(&NcclSimulator::start, simulator);
  nccl.ncclCommDestroy =
      nccl.ncclCommAbort = [](Nccl::Comm) { return Result::Success; };
  nccl.ncclGetErrorString = [](Result) {
    return "the simulator refuses that call";
  };
  nccl.ncclAllReduce = sum(Transfer::AllReduce);
  nccl.ncclReduceScatter = sum(Transfer::ReduceScatter);
  nccl.ncclAllGather =
      std::bind_front(&NcclSimulator::run, simulator, Transfer::AllGather);
  nccl.ncclSend = std::bind_front(&NcclSimulator::post, simulator, true);
  nccl.ncclRecv = std::bind_front(&NcclSimulator::post, simulator, false);
  nccl.ncclGroupStart = std::bind_front(&NcclSimulator::startGroup, simulator);
  nccl.ncclGroupEnd = std::bind_front(&NcclSimulator::endGroup, simulator);
  return nccl;
}
