find_package(Boost 1.74 REQUIRED CONFIG)

add_library(lithe_plugin_host STATIC
  architecture.cc discovery.cc library.cc loader_lock.cc operator.cc)
target_compile_definitions(lithe_plugin_host PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(lithe_plugin_host PUBLIC lithe_base PRIVATE Boost::headers ${CMAKE_DL_LIBS})
