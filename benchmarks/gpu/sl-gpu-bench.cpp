//===- sl-gpu-bench.cpp - Our GPU dots beside NVIDIA's libraries ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bench.h"
#include "Contestants.h"

int main(int argc, char **argv) {
  return scaleloom::bench::runBench("sl-gpu-bench", argc, argv,
                                    scaleloom::bench::listCublasPeers);
}
