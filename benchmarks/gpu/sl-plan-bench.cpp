//===- sl-plan-bench.cpp - Times plans on any device, with no peer --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bench.h"

int main(int argc, char **argv) {
  return scaleloom::bench::runBench("sl-plan-bench", argc, argv, nullptr);
}
