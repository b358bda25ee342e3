# What a program needs to use assembly.h.
add_library(test_kernels MODULE kernels.c)
target_link_libraries(test_kernels PRIVATE lithe::plugin)
set_target_properties(test_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(lithe_assembly INTERFACE)
target_link_libraries(lithe_assembly INTERFACE lithe_vm)
target_compile_definitions(lithe_assembly INTERFACE LITHE_TEST_KERNELS="$<TARGET_FILE:test_kernels>")
add_dependencies(lithe_assembly test_kernels)

lithe_test(vm_test SOURCES api_test.cc interpreter_test.cc modified_file_test.cc
           LIBRARIES lithe_assembly)
target_link_options(vm_test PRIVATE LINKER:--wrap=_Znwm,--wrap=aligned_alloc,--wrap=mmap)
target_compile_definitions(vm_test PRIVATE LITHE_INSTRUCTIONS_PAGE="${PROJECT_SOURCE_DIR}/docs/instructions.md")
