scaleloom_add_mlir_library(ScaleloomInterpreter
  Interpreter.cpp
  ModelOps.cpp
  ScalarOps.cpp
  ScaledOps.cpp
  StructureOps.cpp
  TensorOps.cpp
  LINK ScaleloomDialect)
