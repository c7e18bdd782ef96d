scaleloom_add_library(ScaleloomSupport
  CommandLine.cpp
  CpuQuota.cpp
  File.cpp
  Launcher.cpp
  Memory.cpp
  Numa.cpp
  SharedLibrary.cpp
  Spelling.cpp
  ThreadPool.cpp
  LINK Threads::Threads ${CMAKE_DL_LIBS})
scaleloom_optimize(ScaleloomSupport -O3)
target_compile_features(ScaleloomSupport INTERFACE cxx_std_20)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH root)
target_include_directories(ScaleloomSupport PUBLIC "$<BUILD_INTERFACE:${root};${root}/include>")
