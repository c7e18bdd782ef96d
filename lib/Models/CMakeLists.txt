scaleloom_add_mlir_library(ScaleloomImport
  LanguageModel.cpp
  LINK ScaleloomDialect)
