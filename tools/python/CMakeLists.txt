find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(options NB_DOMAIN lithe NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK)
nanobind_add_module(_runtime ${options}
  native/arrays.cc native/retained_file.cc native/runtime_module.cc native/values.cc)
target_link_libraries(_runtime PRIVATE lithe::runtime lithe_base Python::NumPy)
nanobind_add_module(_compiler ${options} native/compiler_module.cc)
target_link_libraries(_compiler PRIVATE lithe_driver)

# The package directory is an installation prefix, with the extension modules in its lib/. In the
# build tree it consists of symbolic links, so edits apply to BUILD/python without a rebuild.
set(package ${PROJECT_BINARY_DIR}/python/lithe)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS lithe/*.py lithe/py.typed)
foreach(path ${sources} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_target(lithe_python)
add_dependencies(lithe_python _runtime _compiler)
if(TARGET lithe_compiler)
  add_dependencies(lithe_python lithe_compiler)
endif()

if(SKBUILD)
  set_target_properties(_runtime _compiler PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _runtime _compiler LIBRARY DESTINATION lib)
  install(FILES lithe_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
