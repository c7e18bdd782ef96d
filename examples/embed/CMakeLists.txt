# A separate project: a toy compiler that has Scaleloom's passes inside it, and a
# program that it compiles.
cmake_minimum_required(VERSION 3.25)
project(Toy LANGUAGES C CXX)

find_package(Scaleloom REQUIRED COMPONENTS Compiler Runtime)

add_executable(toyc toyc.cpp)
target_link_libraries(toyc PRIVATE Scaleloom::Compiler)

add_custom_command(
  OUTPUT model.o
  COMMAND toyc ${PROJECT_SOURCE_DIR}/model.mlir > model.ll
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/clang -O2 -fPIC -Wno-override-module -c model.ll -o model.o
  DEPENDS toyc model.mlir)
add_executable(toy-model main.c model.o)
target_link_libraries(toy-model PRIVATE Scaleloom::Runtime m)
