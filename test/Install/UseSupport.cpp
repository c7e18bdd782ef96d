//===- UseSupport.cpp - The headers that Support has always brought -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Layout.h"
#include "support/Npy.h"
#include "support/Signature.h"

int main() {
  std::string error;
  const int64_t shape[] = {2, 32};
  return !scaleloom::Layout::parse("row_major", error) ||
         scaleloom::formatShape(shape) != "[2, 32]" ||
         scaleloom::getNpyHeader(scaleloom::ElementType::F32, shape).empty();
}
