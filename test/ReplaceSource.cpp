//===- ReplaceSource.cpp - Gives a plan other device code -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "abi/PlanFile.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Tool.h"

using namespace scaleloom;

int main(int argc, char **argv) {
  return runTool("sl-replace-source", [&] {
    if (argc != 3)
      fail("expected a plan and a file of PTX or LLVM IR");
    std::unique_ptr<plan::PlanT> plan = plan::deserialize(readFile(argv[1]));
    const std::vector<uint8_t> text = readFile(argv[2]);
    plan->device_source.assign(text.begin(), text.end());
    plan->device_binary.clear();
    OutputFiles files;
    files.add(argv[1], plan::serialize(*plan));
    files.commit();
    return 0;
  });
}
