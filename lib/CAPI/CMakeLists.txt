scaleloom_add_mlir_library(ScaleloomCAPI
  Dialects.cpp
  Pipelines.cpp
  LINK ScaleloomPipelines)
