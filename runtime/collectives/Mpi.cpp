//===- Mpi.cpp - Open MPI, opened at run time -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "collectives/Mpi.h"
#include "support/SharedLibrary.h"

#include <array>

using namespace scaleloom;
using namespace scaleloom::collectives;

/// Open MPI's constants are addresses of its global variables. A program that
/// links the library has its own copies of those, which the library then uses
/// too, so we look in the program first.
template <typename Handle>
static Handle findConstant(const SharedLibrary &library, const char *symbol) {
  void *address = dlsym(RTLD_DEFAULT, symbol);
  if (!address)
    library.load(address, symbol);
  return static_cast<Handle>(address);
}

static SharedLibrary openMpi() {
  SharedLibrary library("libmpi.so.40");
  if (!library)
    fail("a plan for several ranks needs Open MPI 3 or later (",
         library.getError(), "); Debian has it as openmpi-bin");
  return library;
}

Mpi::Mpi() {
  const SharedLibrary library = openMpi();
#define SL_LOAD(function) library.load(function, #function);
  SL_MPI_FUNCTIONS(SL_LOAD)
#undef SL_LOAD
  byte = findConstant<MPI_Datatype>(library, "ompi_mpi_byte");
  float32 = findConstant<MPI_Datatype>(library, "ompi_mpi_float");
  float64 = findConstant<MPI_Datatype>(library, "ompi_mpi_double");
  int32 = findConstant<MPI_Datatype>(library, "ompi_mpi_int32_t");
  int64 = findConstant<MPI_Datatype>(library, "ompi_mpi_int64_t");
  sum = findConstant<MPI_Op>(library, "ompi_mpi_op_sum");
  maximum = findConstant<MPI_Op>(library, "ompi_mpi_op_max");
  world = findConstant<MPI_Comm>(library, "ompi_mpi_comm_world");
  errorsReturn =
      findConstant<MPI_Errhandler>(library, "ompi_mpi_errors_return");
}

/// Finalizes MPI only if the process succeeded. After a failure the other ranks
/// may be waiting in a collective, and MPI_Finalize would wait for them in
/// turn. When a rank exits without finalizing, mpirun ends the others.
static void finalizeOnSuccess(int status, void *) {
  Mpi &mpi = Mpi::get();
  int isFinalized = 0;
  mpi.MPI_Finalized(&isFinalized);
  const Watchdog::Wait wait(mpi.watchdog);
  if (status == 0 && !isFinalized)
    mpi.MPI_Finalize();
}

void Mpi::start() {
  // Keep this library loaded, since the watchdog's thread and the exit handler
  // would run its code after a dlclose.
  if (Dl_info own = {};
      dladdr(reinterpret_cast<void *>(&finalizeOnSuccess), &own))
    dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  watchdog.start();
  int isStarted = 0, level = 0;
  call(MPI_Initialized, &isStarted);
  if (!isStarted) {
    call(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    on_exit(finalizeOnSuccess, nullptr);
  }
  call(MPI_Comm_dup, world, &world);
  call(MPI_Comm_set_errhandler, world, errorsReturn);
}

Mpi &Mpi::get() {
  // Never destroyed: the watchdog's thread goes on to the process's end.
  static Mpi *const mpi = [] {
    auto *opened = new Mpi;
    opened->start();
    return opened;
  }();
  return *mpi;
}

void Mpi::check(int status) const {
  if (status == MPI_SUCCESS)
    return;
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("cannot reach the other ranks: ", text.data());
}

void Mpi::run(const Transfer &transfer, MPI_Comm group) {
  const auto [kind, element, size, input, output] = transfer;
  if (size > INT32_MAX)
    fail("a collective has ", size,
         " items for a rank, which is more than MPI counts");
  const int count = int(size);
  MPI_Datatype type = element == ElementType::F32   ? float32
                      : element == ElementType::F64 ? float64
                      : element == ElementType::I32 ? int32
                      : element == ElementType::I64 ? int64
                                                    : byte;
  switch (kind) {
  case Transfer::AllReduce:
    return call(MPI_Allreduce, input, output, count, type, sum, group);
  case Transfer::AllGather:
    return call(MPI_Allgather, input, count, type, output, count, type, group);
  case Transfer::ReduceScatter:
    return call(MPI_Reduce_scatter_block, input, output, count, type, sum,
                group);
  case Transfer::AllToAll:
    return call(MPI_Alltoall, input, count, type, output, count, type, group);
  }
}
