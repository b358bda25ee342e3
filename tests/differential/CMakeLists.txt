add_executable(guarded_run guarded_run.cc ${PROJECT_SOURCE_DIR}/core/compiler/compiler.cc)
target_link_libraries(guarded_run PRIVATE lithe_compiler_core)
set_target_properties(guarded_run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
