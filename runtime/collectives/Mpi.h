//===- Mpi.h - Open MPI, opened at run time ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_COLLECTIVES_MPI_H
#define SCALELOOM_RUNTIME_COLLECTIVES_MPI_H

#include "collectives/Watchdog.h"
#include "core/Job.h"

#include <mpi.h>
#include <mutex>

// clang-format off
#define SL_MPI_FUNCTIONS(X)                                                    \
  X(MPI_Allgather) X(MPI_Allgatherv) X(MPI_Allreduce) X(MPI_Alltoall)          \
  X(MPI_Comm_dup) X(MPI_Comm_rank) X(MPI_Comm_set_errhandler) X(MPI_Comm_size) \
  X(MPI_Comm_split) X(MPI_Error_string) X(MPI_Finalize) X(MPI_Finalized)       \
  X(MPI_Init_thread) X(MPI_Initialized) X(MPI_Reduce_scatter_block)
// clang-format on

namespace scaleloom::collectives {

/// The functions and constants of Open MPI. It is opened with dlopen, so that
/// only a plan for several ranks needs it installed.
class Mpi {
public:
  /// Opens the library, and initializes MPI unless the host program already
  /// has.
  static Mpi &get();

  /// Calls one of the functions below, one thread at a time, with the watchdog
  /// timing the call. Throws if it fails.
  void call(auto function, auto... arguments) {
    const std::scoped_lock lock(mutex);
    const Watchdog::Wait wait(watchdog);
    check(function(arguments...));
  }

  /// Runs a collective on buffers in host memory.
  void run(const Transfer &transfer, MPI_Comm group);

#define SL_DECLARE(name) decltype(&::name) name; // NOLINT(*-macro-parentheses)
  // NOLINTNEXTLINE(readability-identifier-naming): MPI's own names.
  SL_MPI_FUNCTIONS(SL_DECLARE)
#undef SL_DECLARE

  /// A duplicate of MPI_COMM_WORLD, which keeps our messages apart from the
  /// host program's.
  MPI_Comm world;
  MPI_Datatype byte, float32, float64, int32, int64;
  MPI_Op sum, maximum;
  Watchdog watchdog;

private:
  Mpi();
  void start();
  void check(int status) const;

  MPI_Errhandler errorsReturn;
  std::mutex mutex;
};

} // namespace scaleloom::collectives

#endif // SCALELOOM_RUNTIME_COLLECTIVES_MPI_H
