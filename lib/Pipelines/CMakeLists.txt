scaleloom_add_mlir_library(ScaleloomPipelines
  Driver.cpp
  Pipelines.cpp
  Report.cpp
  LINK ScaleloomImport ScaleloomPlanEmitter ScaleloomStableHLOStandIn
       ScaleloomStableHLOToSL ScaleloomTransforms)
