//===- SimulatedNccl.h - NCCL's functions, carried by MPI -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_COLLECTIVES_SIMULATEDNCCL_H
#define SCALELOOM_RUNTIME_COLLECTIVES_SIMULATEDNCCL_H

#include "collectives/Nccl.h"

#include <mpi.h>

namespace scaleloom::collectives {

/// Returns a table of NCCL's functions that serves one communicator on a
/// simulated GPU, among the ranks of `group`. Its collectives are queued on the
/// stream, so that a graph captures them as it would real ones.
Nccl simulateNccl(MPI_Comm group, GpuDevice &device);

} // namespace scaleloom::collectives

#endif // SCALELOOM_RUNTIME_COLLECTIVES_SIMULATEDNCCL_H
