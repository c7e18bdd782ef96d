# Layout/ is added by the top level, as the runtime builds without the rest.
add_subdirectory(Conversion)
add_subdirectory(Dialect)
add_subdirectory(Import)
add_subdirectory(Interpreter)
add_subdirectory(Pipelines)
add_subdirectory(Target)
