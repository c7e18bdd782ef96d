//===- Bindings.h - The parts of scaleloom._core ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PYTHON_BINDINGS_BINDINGS_H
#define SCALELOOM_PYTHON_BINDINGS_BINDINGS_H

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace scaleloom::python {

void bindFiles(nanobind::module_ &module);
void bindGpu(nanobind::module_ &module);
void bindQuantizer(nanobind::module_ &module);
void bindRuntime(nanobind::module_ &module);
void bindXla(nanobind::module_ &module);

} // namespace scaleloom::python

#endif // SCALELOOM_PYTHON_BINDINGS_BINDINGS_H
