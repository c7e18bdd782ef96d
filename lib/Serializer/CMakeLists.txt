scaleloom_add_mlir_library(ScaleloomSerializer
  Actions.cpp
  PlanPrinter.cpp
  PlanWriter.cpp
  Serializer.cpp
  LINK ScaleloomCodeGen)
