//===- CodeLibrary.cpp - A plan's generated code, loaded ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/CodeLibrary.h"
#include "support/Error.h"
#include "support/File.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace scaleloom;

#ifdef __x86_64__
static constexpr std::string_view kArchitecture = "x86_64";

static bool hasFeature(std::string_view name) {
  return (name == "avx2" && __builtin_cpu_supports("avx2")) ||
         (name == "fma" && __builtin_cpu_supports("fma")) ||
         (name == "f16c" && __builtin_cpu_supports("f16c"));
}
#else
#ifdef __aarch64__
static constexpr std::string_view kArchitecture = "aarch64";
#else
static constexpr std::string_view kArchitecture = "another architecture";
#endif

static bool hasFeature(std::string_view) { return false; }
#endif

CodeLibrary::CodeLibrary(const plan::PlanT &plan) {
  if (plan.architecture != kArchitecture)
    fail("the plan was compiled for ", plan.architecture, ", and this is ",
         kArchitecture);
  for (const std::string &feature : plan.cpu_features)
    if (!hasFeature(feature))
      fail("the plan was compiled for ", plan.target, ", but this processor ",
           "lacks ", feature, "; compile with --target=x86-64");
  if (plan.code.empty())
    return;

  // dlopen identifies a library by its path. We keep the descriptor open, or
  // another plan could get the same path, and with it this plan's code.
  descriptor = memfd_create("scaleloom-plan", MFD_CLOEXEC);
  bool isWritten = descriptor >= 0 && writeAll(descriptor, plan.code);
  if (isWritten)
    handle = dlopen(("/proc/self/fd/" + std::to_string(descriptor)).c_str(),
                    RTLD_NOW | RTLD_LOCAL);
  if (handle)
    return;
  std::string reason = isWritten ? dlerror() : std::strerror(errno);
  if (descriptor >= 0)
    close(descriptor);
  fail("cannot load the plan's code: ", reason);
}

CodeLibrary::~CodeLibrary() {
  if (handle) {
    dlclose(handle);
    close(descriptor);
  }
}

plan::TileFunction CodeLibrary::lookup(const std::string &symbol) const {
  void *address = handle ? dlsym(handle, symbol.c_str()) : nullptr;
  if (!address)
    fail("the plan is invalid: its code lacks '", symbol, "'");
  return reinterpret_cast<plan::TileFunction>(address);
}
