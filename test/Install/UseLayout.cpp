//===- UseLayout.cpp - The layout library, with no LLVM -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Layout.h"

int main() {
  std::string error;
  const auto layout = scaleloom::Layout::parse("swizzled_128x4", error);
  return !layout || layout->getPaddedExtent(scaleloom::Axis::Row, 129) != 256;
}
