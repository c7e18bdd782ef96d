scaleloom_add_mlir_library(ScaleloomStableHLOToSL
  StableHLOToSL/CustomCalls.cpp
  StableHLOToSL/DotGeneral.cpp
  StableHLOToSL/Elementwise.cpp
  StableHLOToSL/Inline.cpp
  StableHLOToSL/Movement.cpp
  StableHLOToSL/SourceOp.cpp
  StableHLOToSL/StableHLOToSL.cpp
  LINK ScaleloomDialect)
