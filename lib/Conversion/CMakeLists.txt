scaleloom_add_mlir_library(ScaleloomStableHLOToSL
  StableHLOToSL/Convolution.cpp
  StableHLOToSL/CustomCalls.cpp
  StableHLOToSL/DotGeneral.cpp
  StableHLOToSL/Elementwise.cpp
  StableHLOToSL/Indexing.cpp
  StableHLOToSL/Inline.cpp
  StableHLOToSL/Movement.cpp
  StableHLOToSL/Reductions.cpp
  StableHLOToSL/SourceOp.cpp
  StableHLOToSL/StableHLOToSL.cpp
  LINK ScaleloomDialect)
