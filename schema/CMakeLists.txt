add_library(lithe_plugin INTERFACE)
target_sources(lithe_plugin INTERFACE FILE_SET HEADERS BASE_DIRS include FILES
  include/lithe/plugin.h include/lithe/plugin.hpp include/lithe/plugin/call.hpp
  include/lithe/plugin/node.hpp include/lithe/plugin/shapes.hpp include/lithe/plugin/tensor.hpp)
target_compile_features(lithe_plugin INTERFACE cxx_std_20)
add_library(lithe::plugin ALIAS lithe_plugin)

add_library(lithe_schema INTERFACE)
target_include_directories(lithe_schema INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(lithe_schema INTERFACE lithe::plugin)
