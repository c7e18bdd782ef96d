scaleloom_add_simulator_module(ScaleloomHipSimulator
  Handoffs.cpp
  HipDriver.cpp
  HostKernel.cpp
  KernelRewriter.cpp
  Workgroup.cpp
  LINK LLVM ScaleloomHipHeaders ScaleloomSimulatorCommon)
target_include_directories(ScaleloomHipSimulator SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
