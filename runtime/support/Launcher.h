//===- Launcher.h - What mpirun tells a process -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_LAUNCHER_H
#define SCALELOOM_RUNTIME_SUPPORT_LAUNCHER_H

namespace scaleloom {

/// This process's place among those that mpirun started. It is read from the
/// environment, so MPI need not be loaded. Without mpirun, it is rank 0 of 1.
struct Launcher {
  static Launcher read();

  /// How many processes were started together, and how many on this machine.
  int ranks = 1, localRanks = 1;
  /// This process's number among all of them, and among those on this machine.
  int rank = 0, localRank = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_LAUNCHER_H
