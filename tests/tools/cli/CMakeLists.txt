# The compiler's own entry point, with its choice of targets handed to compile_lowered.cc.
add_executable(compile_lowered compile_lowered.cc ${PROJECT_SOURCE_DIR}/core/compiler/compiler.cc)
set_source_files_properties(${PROJECT_SOURCE_DIR}/core/compiler/compiler.cc
  PROPERTIES COMPILE_DEFINITIONS find_targets=find_lowered_targets)
target_link_libraries(compile_lowered PRIVATE lithe_compiler_core lithe_driver)
set_target_properties(compile_lowered PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(failing_compiler MODULE failing_compiler.cc)
target_link_libraries(failing_compiler PRIVATE lithe_base)
add_library(modify_on_read MODULE modify_on_read.c)
set_target_properties(failing_compiler modify_on_read PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
