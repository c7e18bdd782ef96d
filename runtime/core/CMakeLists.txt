scaleloom_add_library(ScaleloomRuntimeCore
  AttentionCommand.cpp
  Batcher.cpp
  CallShapes.cpp
  CodeLibrary.cpp
  Command.cpp
  Context.cpp
  Device.cpp
  DotCommand.cpp
  GpuDevice.cpp
  GraphCache.cpp
  Job.cpp
  Model.cpp
  Operand.cpp
  ParameterCommand.cpp
  Program.cpp
  RankCommand.cpp
  Ranks.cpp
  ReplayQueue.cpp
  RoutineCommand.cpp
  Sequencer.cpp
  Sequences.cpp
  LINK ScaleloomWeights)
scaleloom_optimize(ScaleloomRuntimeCore -O3)
