# Each directory adds its sources to this library. Tests link it directly; programs open the shared one.
add_library(lithe_compiler_core STATIC constant_evaluator.cc)
target_link_libraries(lithe_compiler_core PUBLIC lithe_base lithe_plugin_host)

add_subdirectory(codegen)
add_subdirectory(emit)
add_subdirectory(ir)
add_subdirectory(lowering)
add_subdirectory(onnx)
add_subdirectory(ops)
add_subdirectory(passes)
add_subdirectory(target)
add_subdirectory(text)

add_library(lithe_compiler MODULE compiler.cc)
target_link_libraries(lithe_compiler PRIVATE lithe_compiler_core)
target_link_options(lithe_compiler PRIVATE -Wl,--no-undefined -Wl,--exclude-libs,ALL)
install(TARGETS lithe_compiler LIBRARY DESTINATION lib)
