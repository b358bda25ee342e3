add_library(lithe_driver STATIC driver.cc overwrite_guard.cc plugin_embedding.cc)
target_link_libraries(lithe_driver
  PUBLIC lithe_serializer
  PRIVATE lithe_plugin_host lithe_standard ${CMAKE_DL_LIBS})
