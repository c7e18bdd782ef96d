scaleloom_add_mlir_library(ScaleloomInterpreter
  Interpreter.cpp
  ScalarOps.cpp
  ScaledOps.cpp
  StructureOps.cpp
  TensorOps.cpp
  LINK ScaleloomDialect)
