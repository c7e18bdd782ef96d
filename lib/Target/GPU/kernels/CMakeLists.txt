# The kernels become one module of bitcode, by the clang of the LLVM that will read it.
# clang-tidy and clangd read compile_flags.txt too.

find_program(SCALELOOM_KERNEL_CLANG clang++ PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_program(SCALELOOM_LLVM_LINK llvm-link PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

file(GLOB headers CONFIGURE_DEPENDS *.h)
list(APPEND headers
  ${PROJECT_SOURCE_DIR}/include/scaleloom/Layout/Enums.h
  ${PROJECT_SOURCE_DIR}/runtime/plan/Launch.h)

foreach(name Attention DecodedMmaDot Math Movement NaiveDot Quantize SmallMDot Tcgen05Dot WarpMmaDot)
  set(part ${CMAKE_CURRENT_BINARY_DIR}/${name}.bc)
  # LLVM's passes wait until a kernel is specialised.
  add_custom_command(
    OUTPUT ${part}
    COMMAND ${SCALELOOM_KERNEL_CLANG} @compile_flags.txt -O2 -Xclang -disable-llvm-passes
            -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp -o ${part}
    DEPENDS ${name}.cpp compile_flags.txt ${headers}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  list(APPEND parts ${part})
endforeach()

set(kernel_bitcode ${CMAKE_CURRENT_BINARY_DIR}/kernels.bc)
add_custom_command(
  OUTPUT ${kernel_bitcode}
  COMMAND ${SCALELOOM_LLVM_LINK} ${parts} -o ${kernel_bitcode}
  DEPENDS ${parts})
add_custom_target(ScaleloomKernelBitcode DEPENDS ${kernel_bitcode})
set(kernel_bitcode ${kernel_bitcode} PARENT_SCOPE)
