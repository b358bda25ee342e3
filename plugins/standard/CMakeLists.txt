add_library(lithe_standard STATIC
  case_mapper.cc determinant.cc fourier.cc ngrams.cc random.cc selection.cc sorting.cc standard.cc
  string_cast.cc strings.cc)
target_link_libraries(lithe_standard PUBLIC lithe_schema)
# At -O2 alone, GCC vectorizes only loops whose trip counts it knows.
target_compile_options(lithe_standard PRIVATE -ftree-vectorize)

find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
add_library(lithe_regex MODULE regex.cc)
target_link_libraries(lithe_regex PRIVATE lithe_schema PkgConfig::re2 ${CMAKE_DL_LIBS})
set_target_properties(lithe_regex PROPERTIES PREFIX "" OUTPUT_NAME regex
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/lithe/plugins)
install(TARGETS lithe_regex LIBRARY DESTINATION lib/lithe/plugins COMPONENT runtime)
add_dependencies(lithe_standard lithe_regex)
