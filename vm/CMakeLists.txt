add_library(lithe_vm STATIC
  c_api.cc context_pool.cc disassembler.cc execution_context.cc heap.cc integers.cc interpreter.cc
  kernel_library.cc model.cc object.cc operator_call.cc program.cc run_context.cc signature.cc
  type_text.cc value.cc verifier.cc)
target_include_directories(lithe_vm PUBLIC include)
set_source_files_properties(c_api.cc PROPERTIES
  COMPILE_DEFINITIONS LITHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(lithe_vm PUBLIC lithe_plugin_host lithe_serializer lithe_standard)

# liblithe.so: the C API and its dependencies. It is never unloaded, since its workers never exit.
add_library(lithe_runtime SHARED $<TARGET_OBJECTS:lithe_vm>)
add_library(lithe::runtime ALIAS lithe_runtime)
set_target_properties(lithe_runtime PROPERTIES OUTPUT_NAME lithe EXPORT_NAME runtime SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_sources(lithe_runtime INTERFACE FILE_SET HEADERS BASE_DIRS include FILES
  include/lithe/lithe.h include/lithe/lithe.hpp)
target_link_libraries(lithe_runtime INTERFACE lithe_plugin PRIVATE lithe_vm)
target_link_options(lithe_runtime PRIVATE LINKER:-z,nodelete LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The layout is fixed, as plugins are found in lib/lithe/plugins relative to the runtime.
set_target_properties(lithe_plugin PROPERTIES EXPORT_NAME plugin)
install(TARGETS lithe_runtime lithe_plugin EXPORT lithe
        LIBRARY DESTINATION lib COMPONENT runtime
        FILE_SET HEADERS DESTINATION include COMPONENT runtime INCLUDES DESTINATION include)
install(EXPORT lithe NAMESPACE lithe:: FILE lithe-config.cmake DESTINATION lib/cmake/lithe
        COMPONENT runtime)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(lithe-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(lithe.pc.in lithe.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lithe-config-version.cmake DESTINATION lib/cmake/lithe
        COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lithe.pc DESTINATION lib/pkgconfig COMPONENT runtime)
