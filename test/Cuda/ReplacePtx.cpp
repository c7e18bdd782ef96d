//===- ReplacePtx.cpp - Gives a plan other device code --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "plan/PlanFile.h"
#include "support/Error.h"
#include "support/File.h"
#include "support/Tool.h"

using namespace scaleloom;

int main(int argc, char **argv) {
  return runTool("sl-replace-ptx", [&] {
    if (argc != 3)
      fail("expected a plan and a PTX file");
    std::unique_ptr<plan::PlanT> plan = plan::deserialize(readFile(argv[1]));
    const std::vector<uint8_t> ptx = readFile(argv[2]);
    plan->device_source.assign(ptx.begin(), ptx.end());
    plan->device_binary.clear();
    OutputFiles files;
    files.add(argv[1], plan::serialize(*plan));
    files.commit();
    return 0;
  });
}
