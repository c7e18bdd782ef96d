scaleloom_add_library(ScaleloomRuntimeCore
  AttentionCommand.cpp
  CodeLibrary.cpp
  Command.cpp
  Context.cpp
  Device.cpp
  DotCommand.cpp
  GpuDevice.cpp
  Model.cpp
  Operand.cpp
  ParameterCommand.cpp
  Program.cpp
  LINK ScaleloomWeights)
scaleloom_optimize(ScaleloomRuntimeCore -O3)
