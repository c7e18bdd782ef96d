//===- Module.cpp - scaleloom._core ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "support/CommandLine.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <nanobind/stl/string_view.h>

// NOLINTNEXTLINE(readability-identifier-naming,performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  // Plans that `torch.compile` made may still be alive when Python exits. A
  // user can do nothing about that, so do not list them as leaks.
  nanobind::set_leak_warnings(false);
  nanobind::exception<scaleloom::Error> error(module, "Error",
                                              PyExc_RuntimeError);
  module.def("describe_unknown_flag", scaleloom::describeUnknownFlag);
  module.def("suggest", scaleloom::suggest);
  scaleloom::python::bindFiles(module);
  scaleloom::python::bindGpu(module);
  scaleloom::python::bindQuantizer(module);
  scaleloom::python::bindRuntime(module);
#ifdef SCALELOOM_HAS_XLA
  scaleloom::python::bindXla(module);
#endif
}
