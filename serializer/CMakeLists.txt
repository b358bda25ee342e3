find_package(PkgConfig REQUIRED)
pkg_check_modules(serializer_packages REQUIRED IMPORTED_TARGET libzstd libxxhash nettle hogweed)
find_program(FLATC flatc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/schema/program_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/schema ${PROJECT_SOURCE_DIR}/schema/program.fbs
  DEPENDS ${PROJECT_SOURCE_DIR}/schema/program.fbs)

add_library(lithe_serializer STATIC
  ${generated}/schema/program_generated.h chunk_decoder.cc chunk_encoder.cc hashes.cc header.cc
  keys.cc mapped_weights.cc program_decoder.cc program_encoder.cc reader.cc segment_reader.cc
  sigbus_guard.cc stripes.cc trust.cc weight_layout.cc writer.cc)
target_include_directories(lithe_serializer SYSTEM PRIVATE ${generated})
target_link_libraries(lithe_serializer PUBLIC lithe_base PRIVATE PkgConfig::serializer_packages)
