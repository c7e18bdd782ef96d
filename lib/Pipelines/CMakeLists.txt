scaleloom_add_mlir_library(ScaleloomPlanEmitter
  Lowering.cpp
  LINK ScaleloomConversion ScaleloomSerializer)

scaleloom_add_mlir_library(ScaleloomPipelines
  ApplyTuning.cpp
  Driver.cpp
  LoweredReport.cpp
  NormalizeText.cpp
  Pipelines.cpp
  RankReport.cpp
  Registration.cpp
  Report.cpp
  ReportDrawing.cpp
  TextFaults.cpp
  Trials.cpp
  LINK ScaleloomConversion ScaleloomImport ScaleloomPlanEmitter ScaleloomStableHLOStandIn)
