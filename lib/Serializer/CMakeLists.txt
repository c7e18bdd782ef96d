scaleloom_add_mlir_library(ScaleloomSerializer
  Actions.cpp
  ControlWriter.cpp
  PlanPrinter.cpp
  PlanWriter.cpp
  Serializer.cpp
  LINK ScaleloomCodeGen)
