scaleloom_add_mlir_library(ScaleloomImport
  LanguageModel.cpp
  ModelConfig.cpp
  LINK ScaleloomDialect)
