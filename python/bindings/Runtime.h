//===- Runtime.h - Plans and models, as Python holds them -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PYTHON_BINDINGS_RUNTIME_H
#define SCALELOOM_PYTHON_BINDINGS_RUNTIME_H

#include "Gpu.h"

namespace scaleloom::python {

// The handles are shared with XLA's executables, which may outlive Python's
// objects.

struct Plan {
  std::shared_ptr<SlPlan> handle;
};

struct Pool {
  explicit Pool(int threads)
      : handle(create<SlThreadPool>(slThreadPoolCreate, threads)) {}

  std::shared_ptr<SlThreadPool> handle;
};

/// Packed weights, which any number of sessions may share.
struct LoadedModel {
  const char *getKernels() const { return slModelGetKernels(handle.get()); }
  std::string takeWarning() {
    const char *warning = slModelTakeWarning(handle.get());
    return warning ? warning : "";
  }

  std::shared_ptr<SlModel> handle;
};

} // namespace scaleloom::python

#endif // SCALELOOM_PYTHON_BINDINGS_RUNTIME_H
