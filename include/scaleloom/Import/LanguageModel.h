//===- LanguageModel.h - The path that release 0.1.0 installed --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_IMPORT_LANGUAGEMODEL_H
#define SCALELOOM_IMPORT_LANGUAGEMODEL_H

#include "scaleloom/Models/LanguageModel.h"

#endif // SCALELOOM_IMPORT_LANGUAGEMODEL_H
