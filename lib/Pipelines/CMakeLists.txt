scaleloom_add_mlir_library(ScaleloomPipelines
  Driver.cpp
  Pipelines.cpp
  Registration.cpp
  Report.cpp
  TextFaults.cpp
  LINK ScaleloomConversion ScaleloomImport ScaleloomPlanEmitter ScaleloomStableHLOStandIn)
