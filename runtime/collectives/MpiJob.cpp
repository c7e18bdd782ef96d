//===- MpiJob.cpp - The ranks that mpirun has started ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "collectives/MpiJob.h"
#include "collectives/Mpi.h"
#include "collectives/Nccl.h"
#include "collectives/SimulatedNccl.h"
#include "core/GpuDevice.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::collectives;

namespace {

class MpiCommunicator final : public Communicator {
public:
  explicit MpiCommunicator(MPI_Comm group) : group(group) {}

  void run(const Transfer &transfer, void *) override {
    Mpi::get().run(transfer, group);
  }

private:
  MPI_Comm group;
};

class MpiJob final : public Job {
public:
  MpiJob() {
    mpi.call(mpi.MPI_Comm_rank, mpi.world, &rank);
    mpi.call(mpi.MPI_Comm_size, mpi.world, &size);
  }

  int getRank() const override { return rank; }
  int getSize() const override { return size; }

  bool isSame(int64_t number) override {
    // max(~x) is ~min(x), so one reduction gives the largest and the smallest.
    std::array<int64_t, 2> own = {number, ~number}, most = {};
    mpi.call(mpi.MPI_Allreduce, own.data(), most.data(), 2, mpi.int64,
             mpi.maximum, mpi.world);
    return most[0] == ~most[1];
  }

  std::unique_ptr<Communicator> connect(const std::vector<int32_t> &order,
                                        int count, GpuDevice *device) override {
    const auto place = int(std::ranges::find(order, rank) - order.begin());
    const std::span members =
        std::span(order).subspan(size_t(place - place % count), count);
    if (device && !device->isSimulated())
      return connectNccl(Nccl::open(device->getKind()), *this, members,
                         *device);
    // Groups are cached and never freed, since MPI_Comm_free is a collective,
    // and ranks may not destroy their models at the same point.
    MPI_Comm &group = groups[{order, count}];
    if (!group)
      mpi.call(mpi.MPI_Comm_split, mpi.world, members.front(), place, &group);
    if (device)
      return connectNccl(simulateNccl(group, *device), *this, members, *device);
    return std::make_unique<MpiCommunicator>(group);
  }

  void watch(const std::function<void()> &wait) override {
    const Watchdog::Wait scope(mpi.watchdog);
    wait();
  }

private:
  std::vector<std::string> gatherTexts(const std::string &text) override {
    const auto length = int(text.size());
    std::vector<int> lengths(size), starts(size + 1);
    mpi.call(mpi.MPI_Allgather, &length, 1, mpi.int32, lengths.data(), 1,
             mpi.int32, mpi.world);
    if (std::reduce(lengths.begin(), lengths.end(), int64_t(0)) > INT32_MAX)
      throw JobError("the ranks have more to compare than MPI counts");
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    std::string all(starts.back(), '\0');
    mpi.call(mpi.MPI_Allgatherv, text.data(), length, mpi.byte, all.data(),
             lengths.data(), starts.data(), mpi.byte, mpi.world);
    std::vector<std::string> texts(size);
    for (int other = 0; other < size; ++other)
      texts[other] = all.substr(starts[other], lengths[other]);
    return texts;
  }

  Mpi &mpi = Mpi::get();
  int rank = 0, size = 0;
  std::map<std::pair<std::vector<int32_t>, int>, MPI_Comm> groups;
};

} // namespace

Job &collectives::joinJob() {
  // Never destroyed, since the host program's static variables may hold models
  // that still use it at exit.
  static auto *const job = new MpiJob;
  return *job;
}
